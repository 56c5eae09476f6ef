package main

import (
	"context"
	"fmt"
	"io"
	"math"
	"os"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
)

func printList(out io.Writer, scenarios []scenario) {
	for _, s := range scenarios {
		var names []string
		for _, e := range s.entrants {
			names = append(names, e.name)
		}
		fmt.Fprintf(out, "%-28s %s\n", s.name, strings.Join(names, "; "))
	}
}

var contenderModules = regexp.MustCompile(`rueidis|go-redis|go-zero|sturdyc|/bloom|/otter`)

func printHeading(ctx context.Context, out io.Writer, o *options, s *servers) {
	cpu := runtime.GOARCH
	info, _ := os.ReadFile("/proc/cpuinfo") // only Linux has it
	if model := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(info); model != nil {
		cpu = string(model[1])
	}
	fmt.Fprintf(out, "%s, %d cores shared with Redis, GOMAXPROCS %d. %s %s/%s. Redis %s on loopback.\n",
		cpu, runtime.NumCPU(), runtime.GOMAXPROCS(0), runtime.Version(), runtime.GOOS, runtime.GOARCH,
		s.single.Admin().InfoMap(ctx, "server").Item("Server", "redis_version"))
	if build, ok := debug.ReadBuildInfo(); ok {
		var versions []string
		for _, module := range build.Deps {
			if contenderModules.MatchString(module.Path) {
				versions = append(versions, strings.TrimPrefix(module.Path, "github.com/")+" "+module.Version)
			}
		}
		fmt.Fprintf(out, "%s.\n", strings.Join(versions, ", "))
	}
	fmt.Fprintf(out, "Medians of rounds of %v, ± half their range. Ratios above 1 are better. The best peer is in bold.\n", o.round)
}

func (st *standing) sorted(of func(result) float64) []float64 {
	values := make([]float64, len(st.results))
	for i, r := range st.results {
		values[i] = of(r)
	}
	slices.Sort(values)
	return values
}

func (st *standing) median(of func(result) float64) float64 {
	values := st.sorted(of)
	return (values[len(values)/2] + values[(len(values)-1)/2]) / 2
}

func cost(r result) float64 { return r.cost }

func (st *standing) spread() string {
	costs := st.sorted(cost)
	if len(costs) < 2 {
		return ""
	}
	return fmt.Sprintf(" ±%.0f%%", 50*(costs[len(costs)-1]-costs[0])/st.median(cost))
}

func (st *standing) notes() string {
	var notes []string
	for i, f := range st.results[0].figures {
		notes = append(notes, fmt.Sprintf(f.format, st.median(func(r result) float64 { return r.figures[i].value })))
	}
	if st.note != "" {
		notes = append(notes, st.note)
	}
	return strings.Join(notes, "; ")
}

func printTable(out io.Writer, s scenario, standings []standing) {
	var levee, best float64 // costs; zero if there is none
	for _, st := range standings {
		switch {
		case st.err != nil:
		case st.name == "levee":
			levee = st.median(cost)
		case st.role == peer && (best == 0 || st.median(cost) < best):
			best = st.median(cost)
		}
	}
	rows := [][]string{{"Contender", "Time", "Per second", "Allocs", "Mean", "p99", "Against best peer", "Levee against it", "Notes"}}
	if s.inBytes {
		rows[0][1] = "Bytes"
	}
	for _, st := range standings {
		cells := make([]string, len(rows[0]))
		rows = append(rows, cells)
		cells[0] = st.name
		if st.err != nil {
			cells[8] = "FAILED: " + strings.ReplaceAll(st.err.Error(), "\n", "; ")
			continue
		}
		median := st.median(cost)
		if st.role == peer && median == best {
			cells[0] = "**" + st.name + "**"
		}
		if s.inBytes {
			cells[1] = fmt.Sprintf("%.0f", median)
		} else {
			cells[1] = duration(median) + st.spread()
			cells[2] = fmt.Sprintf("%.0f", 1e9/median)
			cells[3] = fmt.Sprintf("%.1f", st.median(func(r result) float64 { return r.allocs }))
			cells[4] = duration(st.median(func(r result) float64 { return r.mean }))
			cells[5] = duration(st.median(func(r result) float64 { return r.p99 }))
		}
		cells[6], cells[8] = ratio(best, median), st.notes()
		if st.name != "levee" {
			cells[7] = ratio(median, levee)
		}
	}
	fmt.Fprintf(out, "\n### %s\n\n%s Rounds: %d.\n\n", s.name, s.about, s.rounds)
	printRows(out, rows)
}

// printRows leaves out the columns that have only a heading.
func printRows(out io.Writer, rows [][]string) {
	rows = slices.Insert(rows, 1, slices.Repeat([]string{"---"}, len(rows[0])))
	for _, cells := range rows {
		for i, cell := range cells {
			if slices.ContainsFunc(rows[2:], func(other []string) bool { return other[i] != "" }) {
				fmt.Fprintf(out, "| %s ", cell)
			}
		}
		fmt.Fprintln(out, "|")
	}
}

func ratio(a, b float64) string {
	switch {
	case a == 0 || b == 0:
		return ""
	case a/b < 0.01:
		return "<0.01x"
	case a/b >= 100:
		return fmt.Sprintf("%.0fx", a/b)
	}
	return fmt.Sprintf("%.2fx", a/b)
}

// duration prints nanoseconds to three digits.
func duration(ns float64) string {
	if ns == 0 {
		return ""
	}
	units := []string{"ns", "µs", "ms", "s"}
	step := min(max(int(math.Log10(ns/0.9995)/3), 0), len(units)-1)
	return fmt.Sprintf("%.3g %s", ns/math.Pow(1000, float64(step)), units[step])
}
