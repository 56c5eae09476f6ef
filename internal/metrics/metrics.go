// Package metrics lists what the exporters publish, so that Prometheus and OpenTelemetry see the same.
package metrics

import "github.com/levee/levee"

// Kind is how a metric's value moves.
type Kind int

// The kinds of metric.
const (
	Counter Kind = iota
	Gauge
	Histogram
)

// Unit is what a metric measures, as a UCUM code. A plain count has none.
type Unit string

// The units in use.
const (
	Seconds Unit = "s"
	Bytes   Unit = "By"
	Ratio   Unit = "1"
)

// FleetLabel is on every series, and holds the client's namespace. It is not called "namespace"
// because scrapers on Kubernetes add a label of that name.
const FleetLabel = "fleet"

// A Metric is one family of series.
type Metric struct {
	Name   string // with dots, and without a unit
	Kind   Kind
	Unit   Unit
	Help   string
	Labels []string // other than FleetLabel
	Read   func(*levee.Stats) []Sample
}

// A Sample is the state of one series.
type Sample struct {
	Labels  []string // a value for each of the metric's labels
	Value   float64  // of a counter or gauge
	Latency levee.Latency
}

type number interface {
	int | int64 | uint64 | float64
}

func ofClient[N number](m Metric, value func(*levee.Stats) N) Metric {
	m.Read = func(s *levee.Stats) []Sample { return []Sample{{Value: float64(value(s))}} }
	return m
}

// eachCache puts the cache's label before those that read gives.
func eachCache(m Metric, read func(*levee.CacheStats) []Sample) Metric {
	m.Labels = append([]string{"cache"}, m.Labels...)
	m.Read = func(s *levee.Stats) (samples []Sample) {
		for i := range s.Caches {
			for _, sample := range read(&s.Caches[i]) {
				sample.Labels = append([]string{s.Caches[i].Name}, sample.Labels...)
				samples = append(samples, sample)
			}
		}
		return samples
	}
	return m
}

func ofCache[N number](m Metric, value func(*levee.CacheStats) N) Metric {
	return eachCache(m, func(c *levee.CacheStats) []Sample { return []Sample{{Value: float64(value(c))}} })
}

func ofFilter[N number](m Metric, value func(*levee.FilterStats) N) Metric {
	return eachCache(m, func(c *levee.CacheStats) []Sample {
		if c.Filter == nil {
			return nil
		}
		return []Sample{{Value: float64(value(c.Filter))}}
	})
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
