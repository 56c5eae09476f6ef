// Package gate bounds the queries that a client sends to its database.
//
// A client has one [Gate] and each of its caches a [Lane]. Jobs wait in their
// lane until a slot is free, then leave alone or merged into one load.
//
// One mutex guards the gate, its lanes and its loads. Whenever it is released:
//   - at most MaxLoads loads hold a slot, and a load holds its slot until its
//     loader returns or lends it, however long ago it timed out;
//   - no slot is free that a waiting lender or a queued job may take;
//   - the timer is set for no later than the next timeout, expiry or token;
//   - every job is in exactly one place (a queue, an unsettled load or a
//     notice), and whoever takes it from there calls Done.
package gate

import (
	"cmp"
	"errors"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

var (
	// ErrOverloaded is wrapped by every refusal, together with the reason.
	ErrOverloaded = errors.New("levee: overloaded")
	// ErrClosed ends the jobs of a closed gate.
	ErrClosed = errors.New("levee: client is closed")
	// ErrAbandoned ends a queued job that nobody waits for any more.
	ErrAbandoned = errors.New("levee: load abandoned by its callers")
)

const (
	// closeGrace is how long Close waits for loaders that ignore their context.
	closeGrace = time.Second
	// burstWindow is how much unused rate may be saved up.
	burstWindow = 100 * time.Millisecond
	// never is far enough away, yet a few of it can be added without overflow.
	never = time.Duration(1 << 60)
)

// Config holds a gate's limits. One that isn't positive doesn't apply.
type Config struct {
	MaxLoads  int           // loaders running at once
	PerSecond float64       // queries started
	Timeout   time.Duration // time in a loader
	MaxWait   time.Duration // time in the queue
	MaxQueue  int           // jobs queued in all lanes
	Logger    *slog.Logger  // nil discards
}

// Stats is a snapshot of a gate.
type Stats struct {
	Running  int    // loads that hold a slot
	Queued   int    // jobs waiting for one
	Refused  uint64 // jobs ended with ErrOverloaded
	TimedOut uint64 // loads that exceeded the timeout
}

// Gate shares a client's slots among its lanes. It has no goroutine while idle.
type Gate struct {
	cfg     Config
	epoch   time.Time
	limiter *rate.Limiter // nil without a rate

	// busy counts workers and timer runs, plus one until Close. Whoever takes
	// it to zero closes idle.
	busy atomic.Int64
	idle chan struct{}

	mu         sync.Mutex
	now        time.Duration // since epoch, read when mu was taken
	closed     bool
	lanes      []*laneState
	slots      slots       // of all loads
	background slots       // of the background loads among them
	unsettled  list[*load] // in order of start, and so of deadline
	reclaiming []*load     // lenders in line for a slot
	notices    []notice    // to deliver once mu is released
	started    uint64
	queued     int
	refused    uint64
	timedOut   uint64

	timer    *time.Timer
	timerAt  time.Duration
	purgedAt time.Duration
	crowded  int // arrivals that found no room since the last purge
}

// A notice is a call into other people's code, put off until the lock is free.
type notice interface{ deliver() }

type noticeFunc func()

func (f noticeFunc) deliver() { f() }

// New returns an open gate.
func New(cfg Config) *Gate {
	cfg.MaxLoads = limitOr(cfg.MaxLoads, math.MaxInt32)
	cfg.MaxQueue = limitOr(cfg.MaxQueue, math.MaxInt32)
	cfg.Timeout = limitOr(cfg.Timeout, never)
	cfg.MaxWait = limitOr(cfg.MaxWait, never)
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	g := &Gate{
		cfg:        cfg,
		epoch:      time.Now(),
		idle:       make(chan struct{}),
		slots:      slots{limit: cfg.MaxLoads},
		background: slots{limit: max(1, cfg.MaxLoads/2)},
		timerAt:    never,
	}
	if cfg.PerSecond > 0 && cfg.PerSecond < math.MaxInt32 {
		burst := max(1, int(cfg.PerSecond*burstWindow.Seconds()))
		g.limiter = rate.NewLimiter(rate.Limit(cfg.PerSecond), burst)
	}
	g.busy.Store(1)
	return g
}

func limitOr[T int | time.Duration](limit, most T) T {
	if limit <= 0 {
		return most
	}
	return min(limit, most)
}

// Close ends every job with ErrClosed and cancels the running loads. It waits
// for their loaders, but only a second for ones that ignore their context.
func (g *Gate) Close() {
	g.lock()
	first := !g.closed
	g.closed = true
	if g.timer != nil {
		g.timer.Stop()
	}
	for _, lane := range g.lanes {
		lane.jobs.dropAll(ErrClosed)
	}
	for g.unsettled.len > 0 {
		g.interrupt(g.unsettled.front.value, ErrClosed)
	}
	g.unlock()
	if first {
		g.leave()
	}
	select {
	case <-g.idle:
	case <-time.After(closeGrace):
	}
}

// Stats returns the gate's current figures.
func (g *Gate) Stats() Stats {
	g.mu.Lock()
	defer g.mu.Unlock()
	return Stats{Running: g.slots.running, Queued: g.queued, Refused: g.refused, TimedOut: g.timedOut}
}

// Idle reports whether one goroutine at most is at work in the gate, so that a Done
// which takes a moment holds up nobody.
func (g *Gate) Idle() bool { return g.busy.Load() <= 2 }

func (g *Gate) lock() {
	now := time.Since(g.epoch) // read first, to hold the lock for less
	g.mu.Lock()
	g.now = max(g.now, now)
}

// unlock starts whatever may start now, releases the lock and delivers the
// notices that were posted under it.
func (g *Gate) unlock() {
	g.dispatch()
	notices := g.notices
	g.notices = nil
	g.mu.Unlock()
	for _, n := range notices {
		n.deliver()
	}
}

func (g *Gate) leave() {
	if g.busy.Add(-1) == 0 {
		close(g.idle)
	}
}
