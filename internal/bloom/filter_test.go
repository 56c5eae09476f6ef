package bloom

import (
	"fmt"
	"math"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/zeebo/xxh3"
	"pgregory.net/rapid"
)

const defaultRate = 0.001

// hashOf hashes an id as a cache does. Tests add no negative ids.
func hashOf(id int) uint64 {
	var text [20]byte
	return xxh3.Hash(strconv.AppendInt(text[:0], int64(id), 10))
}

func build(keys int, rate float64) *Filter {
	var b Builder
	for id := range keys {
		b.Add(hashOf(id))
	}
	return b.Build(rate)
}

func addRange(f *Filter, from, to int) {
	for id := from; id < to; id++ {
		f.Add(hashOf(id))
	}
}

// found counts the ids in a range that f has.
func found(f *Filter, from, to int) (n int) {
	for id := from; id < to; id++ {
		if f.Has(hashOf(id)) {
			n++
		}
	}
	return n
}

// measuredRate probes enough absent ids to expect so many false positives.
func measuredRate(f *Filter, expected int) float64 {
	probes := int(float64(expected) / f.rate)
	return float64(found(f, -probes, 0)) / float64(probes)
}

func classicBytes(keys int, rate float64) float64 {
	return float64(keys) * -math.Log(rate) / (math.Ln2 * math.Ln2) / 8
}

func TestFreshFilter(t *testing.T) {
	for _, c := range []struct {
		keys int
		rate float64
	}{{1_000_000, defaultRate}, {1000, defaultRate}, {50_000, MaxRate}, {50_000, 0.01}} {
		t.Run(fmt.Sprint(c.keys, " keys at ", c.rate), func(t *testing.T) {
			f := build(c.keys, c.rate)
			stats, rate := f.Stats(), measuredRate(f, 300)
			t.Logf("rate %.2fx the setting", rate/c.rate)
			assert.Equal(t, c.keys, found(f, 0, c.keys))
			assert.Equal(t, c.keys, stats.Keys)
			assert.LessOrEqual(t, rate, 1.5*c.rate)
			assert.InEpsilon(t, rate, stats.Rate, 0.3)
		})
	}
}

func TestMemoryAtEveryRate(t *testing.T) {
	const keys = 10_000
	for _, rate := range []float64{MaxRate, 0.03, 0.01, defaultRate, 1e-4, MinRate} {
		assert.LessOrEqual(t, float64(build(keys, rate).Stats().Bytes), 1.3*classicBytes(keys, rate), "rate %v", rate)
	}
}

func TestGrowth(t *testing.T) {
	for _, c := range []struct {
		from, to int
		rate     float64
	}{{1000, 100_000, defaultRate}, {0, 100_000, defaultRate}, {1000, 100_000, MaxRate}} {
		t.Run(fmt.Sprint(c.from, " to ", c.to, " at ", c.rate), func(t *testing.T) {
			f := build(c.from, c.rate)
			addRange(f, c.from, c.to)
			stats, rate := f.Stats(), measuredRate(f, 200)
			t.Logf("rate %.2fx the setting, %d layers", rate/c.rate, stats.Layers)
			assert.Equal(t, c.to, found(f, 0, c.to))
			assert.LessOrEqual(t, rate, 2*c.rate)
			assert.InEpsilon(t, rate, stats.Rate, 0.3)
		})
	}
}

func TestAddsAfterBuildCostLittle(t *testing.T) {
	f := build(50_000, defaultRate)
	built := f.Stats()
	addRange(f, 0, 50_000)
	assert.Equal(t, built, f.Stats(), "keys that it has")
	addRange(f, 50_000, 50_500)
	assert.Equal(t, built.Bytes, f.Stats().Bytes, "1% more keys")
	addRange(f, 50_500, 60_000)
	assert.Less(t, float64(f.Stats().Bytes), 1.4*float64(built.Bytes), "20% more keys")
}

func TestEmptyFilter(t *testing.T) {
	f := build(0, defaultRate)
	assert.Zero(t, found(f, 0, 1000))
	assert.Zero(t, f.Stats().Rate)
}

func TestUnsupportedRatesAreClamped(t *testing.T) {
	for rate, want := range map[float64]float64{-1: MinRate, 0: MinRate, math.NaN(): MinRate, 1: MaxRate} {
		assert.Equal(t, build(10, want).Stats(), build(10, rate).Stats())
	}
}

func TestHasDoesNotAllocate(t *testing.T) {
	f := build(100, defaultRate)
	assert.Zero(t, testing.AllocsPerRun(100, func() { f.Has(42) }))
}

func TestNoKeyIsEverLost(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		hashes := rapid.SliceOf(rapid.Uint64()).Draw(t, "hashes")
		built := rapid.IntRange(0, len(hashes)).Draw(t, "built")
		others := rapid.IntRange(0, 2500).Draw(t, "others")
		var b Builder
		for _, hash := range hashes[:built] {
			b.Add(hash)
		}
		require.Equal(t, built, b.Len())
		f := roundTrip(t, b.Build(rapid.Float64Range(MinRate, MaxRate).Draw(t, "rate")))
		addRange(f, 0, others)
		for _, hash := range hashes[built:] {
			f.Add(hash)
		}
		f = roundTrip(t, f)
		require.Equal(t, others, found(f, 0, others))
		for _, hash := range hashes {
			require.True(t, f.Has(hash))
		}
	})
}

func TestReadsAndSnapshotsBesideAdds(t *testing.T) {
	const writers, each = 3, 8000
	f := build(0, defaultRate)
	var added [writers]atomic.Int64
	var wg sync.WaitGroup
	defer wg.Wait()
	for w := range writers {
		wg.Go(func() {
			for i := range each {
				f.Add(hashOf(w*each + i))
				added[w].Add(1)
			}
		})
	}
	for w := 0; w < writers; {
		n := int(added[w].Load())
		require.Equal(t, n, found(roundTrip(t, f), w*each, w*each+n))
		require.Equal(t, n, found(f, w*each, w*each+n))
		if n == each {
			w++
		}
	}
}
