package leveeotel_test

import (
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/levee/levee"
	"github.com/levee/levee/leveeotel"
)

// collect returns each point as "kind name[unit]{attributes} value".
func collect(t *testing.T, reader sdkmetric.Reader) (lines []string) {
	var collected metricdata.ResourceMetrics
	require.NoError(t, reader.Collect(t.Context(), &collected))
	add := func(kind string, m metricdata.Metrics, points []metricdata.DataPoint[float64]) {
		for _, p := range points {
			lines = append(lines, fmt.Sprintf("%s %s[%s]{%s} %v", kind, m.Name, m.Unit, p.Attributes.Encoded(attribute.DefaultEncoder()), p.Value))
		}
	}
	for _, scope := range collected.ScopeMetrics {
		for _, m := range scope.Metrics {
			switch data := m.Data.(type) {
			case metricdata.Sum[float64]:
				assert.True(t, data.IsMonotonic, m.Name)
				add("counter", m, data.DataPoints)
			case metricdata.Gauge[float64]:
				add("gauge", m, data.DataPoints)
			}
		}
	}
	return lines
}

func TestMetricsCountWhatHappenedAndNameNoKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader := sdkmetric.NewManualReader()
		client := open(t, levee.Options{})
		registration, err := leveeotel.RegisterMetrics(client, sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)))
		require.NoError(t, err)
		cache := addCache(t, client)
		for _, key := range []string{"private", "private", "private", "broken"} {
			_, _ = cache.Get(t.Context(), key)
		}

		collect(t, reader) // collecting again must not count twice
		lines := collect(t, reader)
		assert.Subset(t, lines, []string{
			"counter levee.reads[]{cache=shop,fleet=levee,tier=memory} 2",
			"counter levee.reads[]{cache=shop,fleet=levee,tier=database} 1",
			"counter levee.failed_reads[]{cache=shop,fleet=levee} 1",
			"counter levee.query.duration.count[]{cache=shop,fleet=levee} 2",
			"counter levee.query.duration.sum[s]{cache=shop,fleet=levee} 0.006",
			"counter levee.query.duration.bucket[]{cache=shop,fleet=levee,le=0.0025} 0",
			"counter levee.query.duration.bucket[]{cache=shop,fleet=levee,le=0.005} 2",
			"counter levee.query.duration.bucket[]{cache=shop,fleet=levee,le=+Inf} 2",
			"gauge levee.memory.limit[By]{cache=shop,fleet=levee} 6.7108864e+07",
			"gauge levee.state[]{fleet=levee,state=alone} 1",
		})
		assert.NotContains(t, fmt.Sprint(lines), "private")
		assert.NotContains(t, fmt.Sprint(lines), "levee.filter.", "the cache has no filter")

		require.NoError(t, registration.Unregister())
		assert.Empty(t, collect(t, reader))
	})
}

func TestClientsShareAProvider(t *testing.T) {
	reader := sdkmetric.NewManualReader()
	provider := sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))
	register := func(options levee.Options, extra ...attribute.KeyValue) {
		_, err := leveeotel.RegisterMetrics(open(t, options), provider, extra...)
		require.NoError(t, err)
	}
	register(levee.Options{Namespace: "a", MaxLoads: 1})
	register(levee.Options{Namespace: "b", MaxLoads: 2})
	register(levee.Options{Namespace: "b", MaxLoads: 3}, attribute.String("db", "replica"))
	assert.Subset(t, collect(t, reader), []string{
		"gauge levee.gate.max_queries[]{fleet=a} 1",
		"gauge levee.gate.max_queries[]{fleet=b} 2",
		"gauge levee.gate.max_queries[]{db=replica,fleet=b} 3",
	})
}
