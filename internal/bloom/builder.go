package bloom

import "math"

const (
	// chunkSize is how many hashes a builder keeps in one allocation. A single
	// growing slice would need over twice the memory each time it moved.
	chunkSize = 4096
	// A new filter has room for one more key for every headroom that it holds.
	headroom = 64
)

// Builder collects hashes, at eight bytes each, until their number is known.
// The zero value is ready. It is not safe for concurrent use.
type Builder struct {
	chunks [][]uint64
	count  int
}

// Add adds hash to the filter that will be built.
func (b *Builder) Add(hash uint64) {
	if b.count%chunkSize == 0 {
		b.chunks = append(b.chunks, make([]uint64, 0, chunkSize))
	}
	last := &b.chunks[len(b.chunks)-1]
	*last = append(*last, hash)
	b.count++
}

// Len returns the number of calls of Add.
func (b *Builder) Len() int { return b.count }

// Build returns a filter of the hashes added so far, with the false-positive
// rate between [MinRate] and [MaxRate] that is nearest to rate.
func (b *Builder) Build(rate float64) *Filter {
	if math.IsNaN(rate) {
		rate = MinRate
	}
	rate = min(max(rate, MinRate), MaxRate)
	base := newLayer(b.count+b.count/headroom, rate*baseShare)
	for _, chunk := range b.chunks {
		base.fill(chunk)
	}
	return newFilter(rate, base)
}
