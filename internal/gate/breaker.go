package gate

import (
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"
)

const (
	// failuresToOpen is how many unrelated loads must fail with no success between.
	failuresToOpen = 10
	// probeInterval is how often an open breaker lets a job through.
	probeInterval = 100 * time.Millisecond
	// probeKeyInterval is how often that may be the same key, so that a few bad
	// keys can't use up the probes.
	probeKeyInterval = 700 * time.Millisecond
	// breakerLapse is how long a breaker stays open with no failure and no probe.
	breakerLapse = time.Second
)

// A breaker stops a lane's loads while its database fails.
//
// General-purpose breakers count failures, and one hot key that always fails
// would open them for every key. This one counts a failed load only if it has
// no key in common with those already counted, so n bad keys count at most n
// times, however often they are read and whatever they are merged with.
type breaker struct {
	open atomic.Bool // written under the gate's lock

	lastSuccess uint64 // highest number of a load that succeeded
	failures    int
	suspects    map[string]struct{} // the keys of those failures

	refusal   error
	activeAt  time.Duration // of the last failure or probe
	nextProbe time.Duration
	probed    map[string]time.Duration
}

// observe tells the lane's breaker how a load ended.
func (s *laneState) observe(ld *load, err error) {
	b, g := &s.breaker, s.gate
	if err == nil {
		b.lastSuccess = max(b.lastSuccess, ld.number)
		s.closeBreaker("a load succeeded")
		return
	}
	if ld.number < b.lastSuccess {
		return // the database has answered a later query
	}
	wasOpen := s.breakerOpen()
	if !wasOpen && !b.countFailure(ld.query.ids()) {
		return
	}
	b.activeAt = g.now
	b.refusal = &breakerError{cache: s.name, last: err}
	if wasOpen {
		return
	}
	b.open.Store(true)
	b.nextProbe = g.now + probeInterval
	b.probed = map[string]time.Duration{}
	g.notices = append(g.notices, noticeFunc(func() {
		g.cfg.Logger.Warn("levee: breaker opened: loads keep failing", "cache", s.name, "error", err)
	}))
	s.jobs.dropAll(b.refusal)
}

// breakerOpen reports whether the breaker is open. One whose evidence has gone
// stale closes here: after a quiet spell the next batch deserves a try.
func (s *laneState) breakerOpen() bool {
	b := &s.breaker
	if b.open.Load() && s.gate.now-b.activeAt >= breakerLapse {
		s.closeBreaker("no recent failure")
	}
	return b.open.Load()
}

func (s *laneState) closeBreaker(reason string) {
	b, g := &s.breaker, s.gate
	b.failures, b.suspects = 0, nil
	if !b.open.Load() {
		return
	}
	b.open.Store(false)
	b.refusal, b.probed = nil, nil
	g.notices = append(g.notices, noticeFunc(func() {
		g.cfg.Logger.Info("levee: breaker closed", "cache", s.name, "reason", reason)
	}))
}

// countFailure notes a failed load of these keys and reports whether to open.
func (b *breaker) countFailure(ids []string) bool {
	if slices.ContainsFunc(ids, func(id string) bool { _, ok := b.suspects[id]; return ok }) {
		return false
	}
	if b.suspects == nil {
		b.suspects = map[string]struct{}{}
	}
	for _, id := range ids {
		b.suspects[id] = struct{}{}
	}
	b.failures++
	return b.failures >= failuresToOpen
}

// probe reports whether this key may try the database while the breaker is open.
func (b *breaker) probe(id string, now time.Duration) bool {
	if now < b.nextProbe {
		return false
	}
	maps.DeleteFunc(b.probed, func(_ string, at time.Duration) bool { return now-at >= probeKeyInterval })
	if _, lately := b.probed[id]; lately {
		return false
	}
	b.probed[id] = now
	b.activeAt, b.nextProbe = now, now+probeInterval
	return true
}

// breakerError formats the loader's error on demand, outside the gate's lock.
type breakerError struct {
	cache string
	last  error
}

func (e *breakerError) Error() string {
	return fmt.Sprintf("%v: cache %q: loads are paused because they keep failing: %v", ErrOverloaded, e.cache, e.last)
}

func (e *breakerError) Unwrap() []error { return []error{ErrOverloaded, e.last} }
