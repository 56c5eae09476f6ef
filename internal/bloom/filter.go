// Package bloom is a Bloom filter over well-mixed 64-bit hashes that grows as
// keys are added.
//
// A filter is a stack of layers, and has a key if any layer has it. Keys go
// into the newest layer; when that is full, a larger one with a lower
// false-positive rate is put on top. The layers' rates form a geometric series,
// so their sum stays under twice the filter's setting however far it grows.
//
// Bits are only ever set and layers only ever appended, which is why readers
// need no lock.
package bloom

import (
	"math"
	"slices"
	"sync"
	"sync/atomic"
)

// The supported false-positive rates. Below MinRate, keeping a key's bits in
// one cache line costs over 1.3 times the memory of a classic filter.
const (
	MinRate = 1e-5
	MaxRate = 0.1
)

const (
	// The first layer gets baseShare of the rate and the second growthShare.
	// Each further one gets tightening times that of the one before.
	baseShare   = 0.8
	growthShare = 0.12
	tightening  = 0.8
	// minLayerRate bounds the cost of a key in a very tall stack.
	minLayerRate = 1e-9
	// minCapacity gives a layer enough blocks for their loads to average out.
	minCapacity = 1000
)

// Filter is a set of hashes that may report ones it was never given. It is safe
// for concurrent use. Make one with a [Builder] or [Decode].
type Filter struct {
	rate   float64
	layers atomic.Pointer[[]*layer] // oldest first; replaced, never changed

	mu sync.Mutex // serializes Add, and guards the layers' key counts
}

// Stats describes a filter.
type Stats struct {
	Keys     int     // not counting those that it seemed to have when they were added
	Capacity int     // keys that fit before the next layer is added
	Bytes    int     // of the layers' bits
	Layers   int     // cache lines read for an absent key
	Rate     float64 // estimated false-positive rate now
}

func newFilter(rate float64, layers ...*layer) *Filter {
	f := &Filter{rate: rate}
	f.layers.Store(&layers)
	return f
}

// Has reports whether hash may have been added. It takes no lock, and is true
// for every hash whose Add has returned.
func (f *Filter) Has(hash uint64) bool {
	for _, l := range *f.layers.Load() {
		if l.has(hash) {
			return true
		}
	}
	return false
}

// Add adds hash. One that the filter already has uses no capacity.
func (f *Filter) Add(hash uint64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.Has(hash) {
		return
	}
	layers := *f.layers.Load()
	top := layers[len(layers)-1]
	if top.keys >= top.capacity {
		top = f.grow(layers)
	}
	top.add(hash)
}

// grow adds a layer. The first is small, since most tables gain only a few rows
// between rebuilds; later ones double the capacity, to keep the stack short.
func (f *Filter) grow(layers []*layer) *layer {
	capacity := 0
	for _, l := range layers {
		capacity += l.capacity
	}
	if len(layers) == 1 {
		capacity /= 4
	}
	rate := f.rate * growthShare * math.Pow(tightening, float64(len(layers)-1))
	top := newLayer(capacity, max(rate, minLayerRate))
	grown := append(slices.Clip(layers), top)
	f.layers.Store(&grown)
	return top
}

// Stats returns the filter's current figures.
func (f *Filter) Stats() Stats {
	var s Stats
	for _, l := range f.snapshot() {
		s.Keys += l.keys
		s.Capacity += l.capacity
		s.Bytes += len(l.blocks) * blockBytes
		s.Layers++
		s.Rate += (1 - s.Rate) * falsePositiveRate(float64(l.keys)/float64(len(l.blocks)), l.probes)
	}
	return s
}

// snapshot copies the layers' counts. Their blocks are shared with the filter.
func (f *Filter) snapshot() []layer {
	f.mu.Lock()
	defer f.mu.Unlock()
	var layers []layer
	for _, l := range *f.layers.Load() {
		layers = append(layers, *l)
	}
	return layers
}
