package leveeotel_test

import (
	"context"
	"fmt"
	"log"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/levee/levee"
	"github.com/levee/levee/leveeotel"
)

func Example() {
	// A service has its own providers, or takes otel.GetTracerProvider() and otel.GetMeterProvider().
	spans := tracetest.NewInMemoryExporter()
	tracerProvider := sdktrace.NewTracerProvider(sdktrace.WithSyncer(spans))
	meterProvider := sdkmetric.NewMeterProvider()

	client, err := levee.Open(levee.Options{Tracer: leveeotel.NewTracer(tracerProvider)})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	registration, err := leveeotel.RegisterMetrics(client, meterProvider)
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = registration.Unregister() }()

	if err := client.Invalidate(context.Background(), levee.Tag("prices")); err != nil {
		log.Fatal(err)
	}
	fmt.Println(spans.GetSpans()[0].Name)
	// Output: levee.invalidate
}
