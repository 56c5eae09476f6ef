package main

import (
	"context"
	"time"
)

// A scenario is one table of the report.
type scenario struct {
	name     string
	about    string
	rounds   int
	topology topology
	inBytes  bool // its cost is memory, not time
	entrants []entrant
}

// A role says how a contender counts in the ratios.
type role int

const (
	subject   role = iota // Levee
	peer                  // may be the fastest peer
	reference             // a floor or a variant, shown for comparison
)

// An entrant is one row of a scenario's table.
type entrant struct {
	name  string
	role  role
	note  string
	trial func(context.Context, *env) (result, error)
}

// A standing is what an entrant has done so far.
type standing struct {
	entrant
	results []result
	err     error
}

// An env is what a trial runs in.
type env struct {
	*site
	round time.Duration
	smoke bool
}

// size returns a count of keys, and callers one of goroutines, made small for a smoke test.
func (e *env) size(n int) int {
	if e.smoke {
		return min(n, 200)
	}
	return n
}

func (e *env) callers(n int) int {
	if e.smoke {
		return min(n, 4)
	}
	return n
}

func (s scenario) play(ctx context.Context, e *env) []standing {
	standings := make([]standing, len(s.entrants))
	for i, entrant := range s.entrants {
		standings[i].entrant = entrant
	}
	for round := range s.rounds {
		for i := range standings {
			st := &standings[(i+round)%len(standings)]
			if st.err != nil {
				continue
			}
			if st.err = e.flush(ctx); st.err != nil {
				continue
			}
			var r result
			r, st.err = st.trial(ctx, e)
			st.results = append(st.results, r)
		}
	}
	return standings
}

func (s scenario) on(t topology) scenario {
	s.topology = t
	s.about += " " + string(t)
	return s
}

// enter gives each contender the same trial.
func enter[B any](lineup []contender[B], trial func(context.Context, *env, contender[B]) (result, error)) []entrant {
	entrants := make([]entrant, len(lineup))
	for i, c := range lineup {
		entrants[i] = entrant{name: c.name, role: c.role, trial: func(ctx context.Context, e *env) (result, error) {
			return trial(ctx, e, c)
		}}
	}
	return entrants
}
