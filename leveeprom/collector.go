// Package leveeprom exports a Levee client's counts to Prometheus.
//
// Beside it are example alert rules, alerts.yml, and a Grafana dashboard, grafana.json.
// The metrics are listed in docs/monitoring.md.
package leveeprom

import (
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/levee/levee"
	"github.com/levee/levee/internal/metrics"
)

// NewCollector returns a collector of client and all its caches, those added later included.
// A scrape reads [levee.Client.Stats] once, and does no I/O.
//
// Every series has the client's namespace in the label "fleet", so clients with different namespaces
// can share a registry. Tell others apart with [prometheus.WrapRegistererWith].
func NewCollector(client *levee.Client) prometheus.Collector {
	c := &collector{client: client}
	fleet := prometheus.Labels{metrics.FleetLabel: client.Stats().Namespace}
	for _, m := range metrics.All {
		c.families = append(c.families, family{m, prometheus.NewDesc(name(m), m.Help, m.Labels, fleet)})
	}
	return c
}

var unitSuffixes = map[metrics.Unit]string{metrics.Seconds: "_seconds", metrics.Bytes: "_bytes", metrics.Ratio: "_ratio"}

func name(m metrics.Metric) string {
	name := strings.ReplaceAll(m.Name, ".", "_") + unitSuffixes[m.Unit]
	if m.Kind == metrics.Counter {
		name += "_total"
	}
	return name
}

type collector struct {
	client   *levee.Client
	families []family
}

func (c *collector) Describe(descs chan<- *prometheus.Desc) {
	for _, f := range c.families {
		descs <- f.desc
	}
}

func (c *collector) Collect(series chan<- prometheus.Metric) {
	stats := c.client.Stats()
	for _, f := range c.families {
		for _, sample := range f.Read(&stats) {
			series <- f.series(sample)
		}
	}
}

type family struct {
	metrics.Metric
	desc *prometheus.Desc
}

func (f family) series(s metrics.Sample) prometheus.Metric {
	switch f.Kind {
	case metrics.Counter:
		return prometheus.MustNewConstMetric(f.desc, prometheus.CounterValue, s.Value, s.Labels...)
	case metrics.Gauge:
		return prometheus.MustNewConstMetric(f.desc, prometheus.GaugeValue, s.Value, s.Labels...)
	}
	buckets := make(map[float64]uint64, len(s.Latency.Buckets))
	for bound, count := range s.Latency.Buckets {
		buckets[bound.Seconds()] = count
	}
	return prometheus.MustNewConstHistogram(f.desc, s.Latency.Count, s.Latency.Sum.Seconds(), buckets, s.Labels...)
}
