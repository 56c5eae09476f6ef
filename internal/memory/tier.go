// Package memory is the tier in process memory: decoded values under their typed keys.
package memory

import (
	"sync/atomic"

	"github.com/puzpuzpuz/xsync/v4"

	"github.com/levee/levee/internal/clock"
)

// An Item is a value or a "not found". Only its atomic fields change once it is shared.
type Item[V any] struct {
	Checked   clock.Time    // when the read or load that brought it began
	Fresh     clock.Time    // the end of its TTL
	Expires   clock.Instant // when it may no longer be served, even as stale; clock.Never once it has left the tier
	RefreshAt clock.Instant // from when a read sets off a refresh
	Guard     Guard
	reported  atomic.Uint32 // see Tier.credit
	Found     bool
	Depth     uint8 // how many levels of caches went into it
	Unsettled bool  // it may be from a replica that lagged
	Value     V

	Loaded  clock.Time // when its load began, on whichever instance
	Text    string     // its key's
	Payload string     // its value, encoded
	Bytes   int        // its share of the heap
}

// Usable reports whether the item may be served now, given the horizon of the instance's trust.
func (it *Item[V]) Usable(now, horizon clock.Time) bool {
	return now < it.Expires.Load() && it.Checked >= horizon && it.Guard.Valid()
}

const (
	maxCredit       = 15 // otter counts no further
	creditsPerChurn = 64 // granted while the tier's whole size is put into it
)

// A Tier holds items up to a size. A nil *Tier holds nothing.
// The caller keeps Put and Drop of one text from running at once.
//
// Readers find an item by its key. An invalidation names it by its text, which can't be turned back into
// a key, so otter, which decides what to keep, holds it under that. Keys that share a text are one entry.
type Tier[K comparable, V any] struct {
	byKey  *xsync.Map[K, *Item[V]]
	byText policy

	// Telling otter of a hit costs several times the lookup, and it learns nothing from the millionth.
	// So an item reports a hit only while it has credit, which all items earn as new ones push in.
	credit         atomic.Uint32
	bytesPerCredit int64
	_              [64]byte // keeps writers of put off the readers' cache line
	put            atomic.Int64
}

type held[K comparable, V any] struct {
	tier *Tier[K, V]
	key  K
	item *Item[V]
}

// New returns a tier of the given size, or nil if that is not positive. It runs its upkeep through spawn.
func New[K comparable, V any](bytes int64, spawn func(func())) *Tier[K, V] {
	if bytes <= 0 {
		return nil
	}
	return &Tier[K, V]{
		byKey:          xsync.NewMap[K, *Item[V]](),
		byText:         newPolicy(bytes, spawn),
		bytesPerCredit: max(1, bytes/creditsPerChurn),
	}
}

func (h *held[K, V]) bytes() int { return h.item.Bytes }

func (h *held[K, V]) unlist() {
	h.item.Expires.Store(clock.Never)
	h.tier.byKey.Compute(h.key, func(listed *Item[V], _ bool) (*Item[V], xsync.ComputeOp) {
		if listed == h.item {
			return nil, xsync.DeleteOp
		}
		return nil, xsync.CancelOp
	})
}

// Get returns the item held for key, usable or not, or nil.
func (t *Tier[K, V]) Get(key K) *Item[V] {
	if t == nil {
		return nil
	}
	it, ok := t.byKey.Load(key)
	if !ok {
		return nil
	}
	if credit := t.credit.Load(); it.reported.Load() != credit {
		it.reported.Store(credit - min(credit-it.reported.Load(), maxCredit) + 1)
		t.byText.GetIfPresent(it.Text)
	}
	return it
}

// Peek returns the item held for the key with the given text, or nil.
func (t *Tier[K, V]) Peek(text string) *Item[V] {
	if t == nil {
		return nil
	}
	found, _ := t.byText.GetIfPresent(text)
	if h, ok := found.(*held[K, V]); ok {
		return h.item
	}
	return nil
}

// Put holds it for key.
func (t *Tier[K, V]) Put(key K, it *Item[V]) {
	if t == nil {
		return
	}
	t.credit.Store(uint32(t.put.Add(int64(it.Bytes)) / t.bytesPerCredit))
	it.reported.Store(t.credit.Load() - maxCredit)
	t.byKey.Store(key, it) // first, so that its eviction finds it
	t.byText.Set(it.Text, &held[K, V]{t, key, it})
}

// Drop forgets the key that has the given text.
func (t *Tier[K, V]) Drop(text string) {
	if t != nil {
		t.byText.Invalidate(text)
	}
}

// Clear frees the items. One that is put meanwhile may survive, so it is no way to invalidate: use the guards.
func (t *Tier[K, V]) Clear() {
	if t != nil {
		t.byText.InvalidateAll()
	}
}

// Size returns how many items are held, and their bytes.
func (t *Tier[K, V]) Size() (items int, bytes int64) {
	if t == nil {
		return 0, 0
	}
	return t.byText.EstimatedSize(), int64(t.byText.WeightedSize())
}
