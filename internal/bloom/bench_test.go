package bloom

import (
	"fmt"
	"testing"
)

// BenchmarkFill times a build followed by Adds, and reports the false-positive
// rate as a multiple of the setting and the size as one of a classic filter's.
func BenchmarkFill(b *testing.B) {
	for _, c := range []struct {
		built, total int
		rate         float64
	}{
		{1e6, 1e6, defaultRate},
		{1e7, 1e7, defaultRate},
		{1e6, 1e6, MinRate},
		{1e6, 1e6, MaxRate},
		{1e5, 1e7, defaultRate},
		{0, 1e6, defaultRate},
		{1e4, 1e6, MinRate},
	} {
		b.Run(fmt.Sprintf("built=%d/total=%d/rate=%v", c.built, c.total, c.rate), func(b *testing.B) {
			var f *Filter
			for b.Loop() {
				f = build(c.built, c.rate)
				addRange(f, c.built, c.total)
			}
			b.ReportMetric(measuredRate(f, 1000)/c.rate, "x-rate")
			b.ReportMetric(float64(f.Stats().Bytes)/classicBytes(c.total, c.rate), "x-memory")
			b.ReportMetric(float64(f.Stats().Layers), "layers")
		})
	}
}

// BenchmarkAbsent includes formatting and hashing the key.
func BenchmarkAbsent(b *testing.B) {
	for _, keys := range []int{1e6, 1e7} {
		b.Run(fmt.Sprint("keys=", keys), func(b *testing.B) {
			f := build(keys, defaultRate)
			for id := keys; b.Loop(); id++ {
				f.Has(hashOf(id))
			}
		})
	}
}
