package leveeui

// What the page polls. Counts are totals, each with its time, and the page makes rates of them.

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/levee/levee"
)

const (
	shownKeys    = 8
	fleetTimeout = 3 * time.Second
)

type statsView struct {
	levee.Stats
	Started string        // tells processes apart, even those that have no fleet and so no id
	At      time.Duration // since Started
}

func (h *handler) viewStats() statsView {
	stats := h.source.Stats()
	for i := range stats.Caches {
		stats.Caches[i].Name = visible(stats.Caches[i].Name)
	}
	return statsView{stats, h.started.Format(time.RFC3339Nano), time.Since(h.started)}
}

type fleetView struct {
	Started string
	At      time.Duration
	Members []memberView
	Error   string
}

// A memberView sums a member's caches, which keeps the answer small for a large fleet.
type memberView struct {
	Instance       string
	Self, Answered bool
	Lag            time.Duration
	Host           string
	PID            int
	State          levee.State
	Reads, Queries uint64
	Pending        int
}

func (h *handler) viewFleet() fleetView {
	// Not a request's context: the answer is for every viewer, and must not end when one leaves.
	ctx, cancel := context.WithTimeout(context.Background(), fleetTimeout)
	defer cancel()
	view := fleetView{Started: h.started.Format(time.RFC3339Nano), At: time.Since(h.started), Members: []memberView{}}
	members, err := h.source.Fleet(ctx)
	if err != nil {
		view.Error = err.Error()
	}
	for _, m := range members {
		member := memberView{
			Instance: m.Instance, Self: m.Self, Answered: m.Answered, Lag: m.Lag,
			Host: visible(m.Host), PID: m.PID, State: m.Stats.State, Pending: m.Stats.Pending,
		}
		for _, cache := range m.Stats.Caches {
			member.Queries += cache.Queries.Count
			for _, count := range cache.Reads {
				member.Reads += count
			}
		}
		view.Members = append(view.Members, member)
	}
	return view
}

func (h *handler) viewHotKeys(cache string) []levee.HotKey {
	shown := []levee.HotKey{}
	for _, hot := range h.source.HotKeys(cache, shownKeys) {
		shown = append(shown, levee.HotKey{Key: visible(hot.Key), PerSecond: hot.PerSecond})
	}
	return shown
}

// visible escapes, as Go does, what JSON would lose or a browser would hide or obey: stray bytes,
// control characters, changes of direction. Different texts stay different.
func visible(text string) string {
	quoted := strconv.Quote(text)
	return strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`)
}
