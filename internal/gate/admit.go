package gate

import "time"

const (
	// purgeInterval is how long an abandoned job may stay in the queue.
	purgeInterval = 25 * time.Millisecond
	// purgeShare is how many queued jobs are checked, on average, for each
	// arrival that finds no room.
	purgeShare = 32
	// jumpsPerWaste is how many jobs go newest first for each one whose callers
	// gave up. It holds the loads wasted on such callers to one in five.
	jumpsPerWaste = 4
)

// admit returns the reason why t can't be queued, if there is one.
func (l *Lane[J, R]) admit(t *ticket[J]) error {
	s, g := &l.state, l.state.gate
	if g.closed {
		return ErrClosed
	}
	if s.breakerOpen() {
		if !s.breaker.probe(t.job.ID(), g.now) {
			return s.breaker.refusal
		}
		t.mergeable = false // a bad key must not fail another key's probe
	}
	if g.queued < g.cfg.MaxQueue && !l.tooSlow(t) {
		return nil
	}

	g.dispatch() // earlier jobs of the same Submit may need no room at all
	if g.crowded++; g.crowded*purgeShare >= g.queued || g.now-g.purgedAt >= purgeInterval {
		g.purge()
	}
	if l.tooSlow(t) {
		return s.errSlow
	}
	if g.queued >= g.cfg.MaxQueue && !g.makeRoom(s, t.class) {
		return s.errFull
	}
	return nil
}

// tooSlow reports whether t is a caller's job that would wait past MaxWait.
func (l *Lane[J, R]) tooSlow(t *ticket[J]) bool {
	if t.class != caller || l.state.waiting() == 0 {
		return false
	}
	q := &l.queues[caller]
	return l.state.backlog.exceedsMaxWait(q.single.len+q.mergeable.len/l.handler.MaxBatch, l.state.gate.now)
}

func (g *Gate) purge() {
	g.purgedAt, g.crowded = g.now, 0
	for _, lane := range g.lanes {
		lane.jobs.dropAbandoned()
	}
}

// makeRoom evicts a job with less claim to the full queue than one of class c
// arriving in lane: a less urgent one, or one from a lane with more than its share.
func (g *Gate) makeRoom(lane *laneState, c class) bool {
	for victim := background; ; victim-- {
		longest := lane
		for _, other := range g.lanes {
			if other.queued[victim] > longest.queued[victim] {
				longest = other
			}
		}
		keeps := 0
		if victim == c {
			keeps = lane.queued[c] + 1
		}
		if longest.queued[victim] > keeps {
			longest.jobs.evict(victim)
			return true
		}
		if victim == c {
			return false
		}
	}
}

// A backlog watches a lane for as long as callers are queued in it without a
// break. It remembers nothing from before, so that a burst is never refused on
// account of an earlier slow spell.
type backlog struct {
	slots, maxBatch int
	maxWait         time.Duration

	since   time.Duration
	queries float64 // started in that time
	jumps   int     // jobs still to be served newest first
}

func (b *backlog) begin(now time.Duration) {
	b.since, b.queries, b.jumps = now, 0, 0
}

func (b *backlog) served(jobs int) {
	b.queries++
	b.jumps = max(0, b.jumps-jobs)
}

// exceedsMaxWait reports whether so many queries take longer than MaxWait to
// start, at the pace that the lane has kept. Measuring the pace takes in the
// rate limit, other lanes and hung slots alike. Doubt favours the job: a short
// backlog proves nothing, and every slot may be just about to finish.
func (b *backlog) exceedsMaxWait(queries int, now time.Duration) bool {
	age := now - b.since
	if age < b.maxWait/4 {
		return false
	}
	if age > b.maxWait { // let the past fade
		b.queries *= float64(b.maxWait/2) / float64(age)
		age = b.maxWait / 2
		b.since = now - age
	}
	return float64(queries)*float64(age) > (b.queries+float64(b.slots))*float64(b.maxWait)
}

// wasted notes jobs whose callers gave up before they were served.
//
// That is the sign that the oldest jobs aren't worth loading: their callers
// too will be gone before the result. But while callers are patient, newest
// first would starve jobs that first come, first served gets through. So each
// waste buys only a few jumps of the queue, and few can be saved up.
func (b *backlog) wasted(jobs int) {
	b.jumps += jobs * jumpsPerWaste
	if rounds := b.jumps / b.maxBatch / b.slots; rounds >= jumpsPerWaste {
		b.jumps = jumpsPerWaste * b.maxBatch * b.slots
	}
}

func (b *backlog) newestFirst() bool { return b.jumps > 0 }
