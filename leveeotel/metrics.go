package leveeotel

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/levee/levee"
	"github.com/levee/levee/internal/metrics"
)

// RegisterMetrics reports the counts of client and all its caches, those added later included, until the
// registration is undone. Each collection reads [levee.Client.Stats] once, so reads cost no more for it.
//
// Every point has the client's namespace in the attribute "fleet", and then extra. Clients that share
// both a namespace and a provider need extra attributes that tell them apart.
func RegisterMetrics(client *levee.Client, provider metric.MeterProvider, extra ...attribute.KeyValue) (metric.Registration, error) {
	set := instruments{meter: provider.Meter(scope)}
	recorders := make([]recorder, len(metrics.All))
	for i, m := range metrics.All {
		recorders[i] = set.add(m)
	}
	if set.err != nil {
		return nil, fmt.Errorf("levee: creating instruments: %w", set.err)
	}

	common := append([]attribute.KeyValue{attribute.String(metrics.FleetLabel, client.Stats().Namespace)}, extra...)
	registration, err := set.meter.RegisterCallback(func(_ context.Context, observer metric.Observer) error {
		stats := client.Stats()
		for i, m := range metrics.All {
			for _, sample := range m.Read(&stats) {
				attributes := slices.Clone(common)
				for j, label := range m.Labels {
					attributes = append(attributes, attribute.String(label, sample.Labels[j]))
				}
				recorders[i](observer, sample, metric.WithAttributes(attributes...))
			}
		}
		return nil
	}, set.all...)
	if err != nil {
		return nil, fmt.Errorf("levee: registering metrics: %w", err)
	}
	return registration, nil
}

// A recorder observes one series of a metric.
type recorder func(metric.Observer, metrics.Sample, metric.ObserveOption)

type instruments struct {
	meter metric.Meter
	all   []metric.Observable
	err   error
}

func (s *instruments) add(m metrics.Metric) recorder {
	var instrument metric.Float64Observable
	switch m.Kind {
	case metrics.Histogram:
		return s.histogram(m)
	case metrics.Counter:
		instrument = s.counter(m.Name, m.Unit, m.Help)
	case metrics.Gauge:
		instrument = s.keep(s.meter.Float64ObservableGauge(m.Name, metric.WithUnit(string(m.Unit)), metric.WithDescription(m.Help)))
	}
	return func(o metric.Observer, sample metrics.Sample, attributes metric.ObserveOption) {
		o.ObserveFloat64(instrument, sample.Value, attributes)
	}
}

// histogram uses three counters, as Prometheus does, since OpenTelemetry can't observe a histogram kept elsewhere.
func (s *instruments) histogram(m metrics.Metric) recorder {
	count := s.counter(m.Name+".count", "", m.Help+" Their number.")
	sum := s.counter(m.Name+".sum", m.Unit, m.Help+" Their total.")
	bucket := s.counter(m.Name+".bucket", "", m.Help+" The number that took at most le seconds.")
	return func(o metric.Observer, sample metrics.Sample, attributes metric.ObserveOption) {
		upTo := func(bound string, n uint64) {
			o.ObserveFloat64(bucket, float64(n), attributes, metric.WithAttributes(attribute.String("le", bound)))
		}
		o.ObserveFloat64(count, float64(sample.Latency.Count), attributes)
		o.ObserveFloat64(sum, sample.Latency.Sum.Seconds(), attributes)
		for bound, n := range sample.Latency.Buckets {
			upTo(strconv.FormatFloat(bound.Seconds(), 'f', -1, 64), n)
		}
		upTo("+Inf", sample.Latency.Count)
	}
}

func (s *instruments) counter(name string, unit metrics.Unit, help string) metric.Float64Observable {
	return s.keep(s.meter.Float64ObservableCounter(name, metric.WithUnit(string(unit)), metric.WithDescription(help)))
}

func (s *instruments) keep(instrument metric.Float64Observable, err error) metric.Float64Observable {
	s.all, s.err = append(s.all, instrument), errors.Join(s.err, err)
	return instrument
}
