package drill

import (
	"math/rand/v2"
	"time"
)

const (
	// rows is the size of the table. Ids are even, so that no check of their range could tell a missing one.
	rows = 2000
	// longTTL outlasts every scenario.
	longTTL = 10 * time.Minute
)

// A Scenario is one way in which a cache fails. Every row that it reads is cached before its clock starts.
type Scenario struct {
	Name  string // for the command line
	Title string
	Story string

	length    time.Duration
	ttl       time.Duration
	rows      int                                         // how many it reads
	pick      func(r *rand.Rand, inEvent bool) (id int64) // nil for any of them, evenly
	event     Event
	heaviness int     // how many ordinary queries' time its query takes, if more than one
	writes    float64 // a second
	filter    bool    // Levee is given Config.Keys
	outage    bool    // Redis is out of reach during the event
}

// An Event is the stretch of a scenario in which its trouble lasts.
type Event struct {
	Label string `json:"label"`
	From  Millis `json:"from_ms"`
	To    Millis `json:"to_ms"`
}

func (e Event) covers(at time.Duration) bool { return e.From.Duration() <= at && at < e.To.Duration() }

func idOf(row int) int64 { return 2 * int64(row) }

// Scenarios returns all scenarios, in the order in which they run.
func Scenarios() []Scenario {
	return []Scenario{{
		Name:   "hot-key",
		Title:  "Hot key expires",
		Story:  "Every read is of one row, which has a TTL of 1 s and takes ten times as long to load as the others.",
		length: 3 * time.Second, ttl: time.Second, rows: 1, heaviness: 10,
	}, {
		Name:   "missing-ids",
		Title:  "Flood of missing ids",
		Story:  `For 2 s, four reads in five ask for an id that does not exist. No id comes twice, so caching "not found" would not help.`,
		length: 3 * time.Second, ttl: longTTL, rows: rows, filter: true,
		event: Event{"flood", 500, 2500},
		pick: func(r *rand.Rand, inEvent bool) int64 {
			if inEvent && r.IntN(5) > 0 {
				return 2*r.Int64N(1<<40) + 1
			}
			return idOf(r.IntN(rows))
		},
	}, {
		Name:   "mass-expiry",
		Title:  "Mass expiry",
		Story:  "2,000 rows were cached at the same moment, with a TTL of 2 s, and are read evenly.",
		length: 3 * time.Second, ttl: 2 * time.Second, rows: rows,
	}, {
		Name:   "outage",
		Title:  "Redis outage",
		Story:  "Redis is out of reach for 2 s. Some of the 2,000 rows are read far more often than others.",
		length: 6 * time.Second, ttl: longTTL, rows: rows, outage: true,
		event: Event{"Redis down", 500, 2500},
		pick: func(r *rand.Rand, _ bool) int64 {
			return idOf(int(rand.NewZipf(r, 1.1, 1, rows-1).Uint64()))
		},
	}, {
		Name:   "race",
		Title:  "Reads racing writes",
		Story:  "20 rows are read while 100 writes a second change them. A load can read a row just before a write, and store it just after.",
		length: 3 * time.Second, ttl: longTTL, rows: 20, writes: 100,
	}}
}

// A request is one step of a scenario's load.
type request struct {
	at       time.Duration
	id       int64
	write    bool
	instance int
}

// schedule returns the scenario's load, which is the same every time. Requests arrive independently
// of each other, as they do from many users, and go to any instance.
func (s Scenario) schedule(readsPerSecond, instances int) []request {
	r := rand.New(rand.NewPCG(1, 1))
	rate := float64(readsPerSecond) + s.writes
	var load []request
	for at := time.Duration(0); at < s.length; at += time.Duration(r.ExpFloat64() / rate * float64(time.Second)) {
		next := request{at: at, id: idOf(r.IntN(s.rows)), write: r.Float64()*rate < s.writes}
		if s.pick != nil {
			next.id = s.pick(r, s.event.covers(at))
		}
		next.instance = r.IntN(instances)
		load = append(load, next)
	}
	return load
}

func (s Scenario) ids() []int64 {
	ids := make([]int64, s.rows)
	for i := range ids {
		ids[i] = idOf(i)
	}
	return ids
}
