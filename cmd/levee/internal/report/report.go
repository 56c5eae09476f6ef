// Package report draws the results of a drill: as an HTML page, or as one SVG chart.
package report

import (
	"embed"
	"fmt"
	"html/template"
	"io"

	"github.com/dustin/go-humanize"

	"github.com/levee/levee/cmd/levee/internal/drill"
)

var (
	//go:embed *.tmpl
	files embed.FS

	templates = template.Must(template.New("").Funcs(template.FuncMap{
		"count": count, "plot": newPlot, "sheet": newSheet,
		"rows": func(c drill.Comparison) []Row { return append(ReadRows(c), WriteRows(c)...) },
	}).ParseFS(files, "*.tmpl"))
)

// HTML writes a page that loads nothing else.
func HTML(w io.Writer, results drill.Results) error {
	return templates.ExecuteTemplate(w, "page.tmpl", results)
}

// SVG writes the charts of all scenarios as one image.
func SVG(w io.Writer, results drill.Results) error {
	return templates.ExecuteTemplate(w, "sheet.tmpl", results)
}

// A Row is one figure of a scenario, for both sides.
type Row struct{ Name, Column, Plain, Levee string }

func newRow(c drill.Comparison, name, column string, figure func(drill.Outcome) string) Row {
	return Row{name, column, figure(c.Plain), figure(c.Levee)}
}

// ReadRows returns the figures that every scenario has.
func ReadRows(c drill.Comparison) []Row {
	return []Row{
		newRow(c, "Database queries", "QUERIES", func(o drill.Outcome) string { return count(o.Queries) }),
		newRow(c, "At the peak, a second", "PEAK/S", func(o drill.Outcome) string { return count(o.Peak) }),
		newRow(c, "Keys in those queries", "KEYS", func(o drill.Outcome) string { return count(o.KeysQueried) }),
		newRow(c, "Failed reads", "FAILED", func(o drill.Outcome) string { return count(o.Reads.Failed) }),
		newRow(c, "Stale reads", "STALE", func(o drill.Outcome) string { return count(o.StaleReads) }),
		newRow(c, "Read p50", "P50", func(o drill.Outcome) string { return latency(o.Reads.P50) }),
		newRow(c, "Read p99", "P99", func(o drill.Outcome) string { return latency(o.Reads.P99) }),
	}
}

// WriteRows returns the figures of a scenario's writes, if it has any.
func WriteRows(c drill.Comparison) []Row {
	if c.Plain.Writes.Count == 0 {
		return nil
	}
	return []Row{
		newRow(c, "Write p50", "", func(o drill.Outcome) string { return latency(o.Writes.P50) }),
		newRow(c, "Write p99", "", func(o drill.Outcome) string { return latency(o.Writes.P99) }),
	}
}

func count(n int) string { return humanize.Comma(int64(n)) }

func latency(m drill.Millis) string {
	if m < 100 {
		return fmt.Sprintf("%.1f ms", m)
	}
	return fmt.Sprintf("%.0f ms", m)
}
