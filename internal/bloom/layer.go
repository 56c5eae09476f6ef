package bloom

import (
	"math"
	"math/bits"
	"sync/atomic"
)

const (
	blockBytes = 64
	blockBits  = 8 * blockBytes

	// A key sets between minProbes and maxProbes bits in a layer.
	minProbes = 4
	maxProbes = 32

	// stride is the multiplier that takes a key from one of its bits to the
	// next: 2^64 divided by the golden ratio.
	stride = 0x9e3779b97f4a7c15
)

// A block is one cache line. All of a key's bits in a layer are in one block.
type block [blockBytes / 8]uint64

// position picks a word of a block, and a bit in it, with the top bits of x.
func position(x uint64) (word, bit uint64) { return x >> 61, x >> 55 & 63 }

// shifted returns a number whose lowest bit is the bit that x picks.
func (b *block) shifted(x uint64) uint64 {
	word, bit := position(x)
	return atomic.LoadUint64(&b[word]) >> bit
}

// A layer is a blocked Bloom filter of fixed size.
type layer struct {
	blocks   []block
	probes   int
	capacity int
	keys     int
}

// newLayer returns a layer that has the given rate when it holds capacity keys.
func newLayer(capacity int, rate float64) *layer {
	capacity = max(capacity, minCapacity)
	// A classic filter does best with log2(1/rate) bits a key. Here some blocks
	// are fuller than others, which favours slightly fewer.
	probes := max(minProbes, int(math.Round(-0.87*math.Log2(rate))))
	low, high := 0.0, float64(blockBits) // keys a block
	for range 20 {
		if load := (low + high) / 2; falsePositiveRate(load, probes) <= rate {
			low = load
		} else {
			high = load
		}
	}
	blocks := int(math.Ceil(float64(capacity) / low))
	return &layer{blocks: make([]block, blocks), probes: probes, capacity: capacity}
}

// falsePositiveRate averages the rate of one block over the Poisson-distributed
// number of keys in it, whose mean is load.
func falsePositiveRate(load float64, probes int) float64 {
	keyMissesBit := math.Pow(1-1.0/blockBits, float64(probes))
	rate, chance, unset := 0.0, math.Exp(-load), 1.0
	for keys := 1.0; keys < 2*load+50; keys++ {
		chance *= load / keys
		unset *= keyMissesBit
		rate += chance * math.Pow(1-unset, float64(probes))
	}
	return rate
}

func (l *layer) blockOf(hash uint64) *block {
	i, _ := bits.Mul64(hash, uint64(len(l.blocks)))
	return &l.blocks[i]
}

func (l *layer) has(hash uint64) bool {
	b := l.blockOf(hash)
	// About half the bits are set, so a branch on each would be a coin toss.
	// One branch on the first four nearly always goes the same way.
	x1 := hash * stride
	x2 := x1 * stride
	x3 := x2 * stride
	x := x3 * stride
	all := b.shifted(x1) & b.shifted(x2) & b.shifted(x3) & b.shifted(x) & 1
	if all == 0 {
		return false
	}
	for range l.probes - minProbes {
		x *= stride
		all &= b.shifted(x)
	}
	return all != 0
}

// add sets hash's bits while others may be reading them.
func (l *layer) add(hash uint64) {
	b := l.blockOf(hash)
	for range l.probes {
		hash *= stride
		word, bit := position(hash)
		atomic.OrUint64(&b[word], 1<<bit)
	}
	l.keys++
}

// fill is add for a layer that nobody else can see yet. Without atomic writes,
// the cache misses of successive keys overlap.
func (l *layer) fill(hashes []uint64) {
	for _, hash := range hashes {
		b := l.blockOf(hash)
		for range l.probes {
			hash *= stride
			word, bit := position(hash)
			b[word] |= 1 << bit
		}
	}
	l.keys += len(hashes)
}
