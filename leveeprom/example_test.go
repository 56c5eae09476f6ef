package leveeprom_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/levee/levee"
	"github.com/levee/levee/leveeprom"
)

func ExampleNewCollector() {
	client, err := levee.Open(levee.Options{Namespace: "shop"})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	mux := http.NewServeMux()

	registry := prometheus.NewRegistry()
	registry.MustRegister(leveeprom.NewCollector(client))
	mux.Handle("/metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))

	if err := client.Invalidate(context.Background(), levee.Tag("prices")); err != nil {
		log.Fatal(err)
	}
	scrape := httptest.NewRecorder()
	mux.ServeHTTP(scrape, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for line := range strings.Lines(scrape.Body.String()) {
		if strings.HasPrefix(line, "levee_invalidations_total") {
			fmt.Print(line)
		}
	}
	// Output: levee_invalidations_total{fleet="shop"} 1
}
