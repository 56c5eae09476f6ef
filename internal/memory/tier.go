// Package memory is the tier in process memory: decoded values under their typed keys.
package memory

import (
	"math"
	"sync"

	"github.com/maypok86/otter/v2"

	"github.com/levee/levee/internal/clock"
)

// An Item is a value or a "not found". Only its atomic fields change once it is shared.
type Item[V any] struct {
	Checked   clock.Time    // when the read or load that brought it began
	Fresh     clock.Time    // the end of its TTL
	Expires   clock.Instant // when it may no longer be served, even as stale; clock.Never once it has left the tier
	RefreshAt clock.Instant // from when a read sets off a refresh
	Guard     Guard
	Found     bool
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

// A Tier holds items up to a size. A nil *Tier holds nothing.
// The caller keeps Put and Drop of one text from running at once.
type Tier[K comparable, V any] struct {
	items *otter.Cache[K, *Item[V]]

	// An invalidation names a key by its text, and a text can't be turned back into a K.
	// Two keys that differ but have one text are one entry, and only one of them is held.
	mu     sync.Mutex // taken inside otter's locks, never around them
	byText map[string]held[K, V]
}

type held[K comparable, V any] struct {
	key  K
	item *Item[V]
}

// New returns a tier of the given size, or nil if that is not positive. It runs its upkeep through spawn.
func New[K comparable, V any](bytes int64, spawn func(func())) *Tier[K, V] {
	if bytes <= 0 {
		return nil
	}
	t := &Tier[K, V]{byText: make(map[string]held[K, V])}
	t.items = otter.Must(&otter.Options[K, *Item[V]]{
		MaximumWeight:    uint64(bytes),
		Weigher:          func(_ K, it *Item[V]) uint32 { return uint32(min(it.Bytes, math.MaxInt32)) },
		OnAtomicDeletion: t.unlist,
		Executor:         spawn,
	})
	return t
}

// unlist runs while readers can still find the item. From here on Drop can't, so it must end here.
func (t *Tier[K, V]) unlist(e otter.DeletionEvent[K, *Item[V]]) {
	e.Value.Expires.Store(clock.Never)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byText[e.Value.Text].item == e.Value {
		delete(t.byText, e.Value.Text)
	}
}

// Get returns the item held for key, usable or not, or nil.
func (t *Tier[K, V]) Get(key K) *Item[V] {
	if t == nil {
		return nil
	}
	it, _ := t.items.GetIfPresent(key)
	return it
}

// Peek returns the item held for the key with the given text, or nil, without counting that as a use.
func (t *Tier[K, V]) Peek(text string) *Item[V] {
	if t == nil {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.byText[text].item
}

// Put holds it for key.
func (t *Tier[K, V]) Put(key K, it *Item[V]) {
	if t == nil {
		return
	}
	t.mu.Lock()
	old, replaces := t.byText[it.Text]
	t.byText[it.Text] = held[K, V]{key, it}
	t.mu.Unlock()
	if replaces && old.key != key {
		t.items.Invalidate(old.key)
	}
	t.items.Set(key, it)
}

// Drop forgets the key that has the given text.
func (t *Tier[K, V]) Drop(text string) {
	if t == nil {
		return
	}
	t.mu.Lock()
	old, ok := t.byText[text]
	t.mu.Unlock()
	if ok {
		t.items.Invalidate(old.key)
	}
}

// Clear frees the items. One that is put meanwhile may survive, so it is no way to invalidate: use the guards.
func (t *Tier[K, V]) Clear() {
	if t != nil {
		t.items.InvalidateAll()
	}
}

// Size returns how many items are held, and their bytes.
func (t *Tier[K, V]) Size() (items int, bytes int64) {
	if t == nil {
		return 0, 0
	}
	return t.items.EstimatedSize(), int64(t.items.WeightedSize())
}
