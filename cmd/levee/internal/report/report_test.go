package report

import (
	"encoding/xml"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/levee/levee/cmd/levee/internal/drill"
)

var results = drill.Results{
	QueryCost: 5,
	Warnings:  []string{"<script>alert(1)</script>"},
	Scenarios: []drill.Comparison{{
		Title: "Fish & chips", Length: 2000, Event: drill.Event{Label: "flood", From: 1000, To: 2000},
		Plain: drill.Outcome{Queries: 1234, Peak: 40, Load: []int{0, 40}},
		Levee: drill.Outcome{Queries: 7, Peak: 10, Load: []int{10, 0}},
	}, {
		Title: "No queries", Length: 1000, Plain: drill.Outcome{Load: []int{0}}, Levee: drill.Outcome{Load: []int{0}},
	}},
}

func TestPlotPutsBothSidesOnOneScale(t *testing.T) {
	p := newPlot(results.Scenarios[0])
	assert.Equal(t, "M42 148V148H176V16H310V148", p.Plain)
	assert.Equal(t, "M42 148V115H176V148H310V148", p.Levee)
	assert.Equal(t, &band{176, 134, "flood"}, p.Band)
}

func TestPageIsSelfContained(t *testing.T) {
	var page strings.Builder
	require.NoError(t, HTML(&page, results))
	assert.Contains(t, page.String(), "<td>1,234</td><td>7</td>")
	assert.Contains(t, page.String(), "simulated cost of 5 ms")
	assert.NotRegexp(t, `<script|https?:|src=|url\(|@import|NaN|ZgotmplZ`, page.String())
}

func TestImageIsWellFormed(t *testing.T) {
	var image strings.Builder
	require.NoError(t, SVG(&image, results))
	var parsed struct {
		Texts []string `xml:"g>text"`
	}
	require.NoError(t, xml.Unmarshal([]byte(image.String()), &parsed))
	assert.Subset(t, parsed.Texts, []string{"Fish & chips", "No queries", "SQLite, plus a simulated 5 ms a query"})
}
