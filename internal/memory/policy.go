package memory

import (
	"math"

	"github.com/maypok86/otter/v2"
)

// A policy decides which items stay. It is an interface with no type parameters because otter would
// otherwise be compiled again for each cache's types, in each package that mentions them.
type policy interface {
	Set(text string, h holding) (holding, bool)
	GetIfPresent(text string) (holding, bool)
	Invalidate(text string) (holding, bool)
	InvalidateAll()
	EstimatedSize() int
	WeightedSize() uint64
}

// A holding is an item in a tier.
type holding interface {
	bytes() int
	// unlist runs under the policy's lock of the text, so Drop can't return while readers can still find the item.
	unlist()
}

//go:noinline
func newPolicy(bytes int64, spawn func(func())) policy {
	return otter.Must(&otter.Options[string, holding]{
		MaximumWeight:    uint64(bytes),
		Weigher:          func(_ string, h holding) uint32 { return uint32(min(h.bytes(), math.MaxInt32)) },
		OnAtomicDeletion: func(e otter.DeletionEvent[string, holding]) { e.Value.unlist() },
		Executor:         spawn,
	})
}
