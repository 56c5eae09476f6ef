package gate

import "time"

// slots counts the loads of one kind.
type slots struct {
	limit   int
	running int
	lent    int // loads that gave up their slot to wait for a nested read
}

func (s *slots) free(mayBorrow bool) bool {
	if mayBorrow {
		return s.running < s.limit
	}
	return s.running+s.lent < s.limit
}

// count adds to the numbers of running and lent loads of ld's kind.
func (g *Gate) count(ld *load, running, lent int) {
	g.slots.running += running
	g.slots.lent += lent
	if ld.background {
		g.background.running += running
		g.background.lent += lent
	}
}

// dispatch gives a new worker to each load that may start.
func (g *Gate) dispatch() {
	for ld := g.next(); ld != nil; ld = g.next() {
		g.busy.Add(1)
		go g.work(ld)
	}
}

// next gives free slots back to lenders, then starts the load that is next in
// turn. The caller must run it. It returns nil if none may start.
func (g *Gate) next() *load {
	g.resumeLenders()
	for g.queued > 0 && g.slots.free(true) {
		lane, class := g.nextLane()
		if lane == nil || !g.hasToken() {
			break
		}
		if ld := lane.jobs.take(class); ld != nil {
			g.start(ld)
			return ld
		}
	}
	return nil
}

// nextLane picks the lane with the most urgent class of job. Among equals it
// picks the one with the fewest loads under way, so that slow queries of one
// cache can't collect every slot, and then the one served longest ago.
func (g *Gate) nextLane() (best *laneState, bestClass class) {
	for _, lane := range g.lanes {
		class, ok := lane.mostUrgent()
		if !ok || !g.slots.free(lane.mayBorrow(class)) {
			continue
		}
		if class == background && !g.background.free(lane.lenders > 0) {
			continue
		}
		if best == nil || class < bestClass || class == bestClass && lane.deservesMore(best) {
			best, bestClass = lane, class
		}
	}
	return best, bestClass
}

// hasToken reports whether the rate allows a query now. If not, it sets the
// timer for when it will.
func (g *Gate) hasToken() bool {
	if g.limiter == nil {
		return true
	}
	missing := 1 - g.limiter.TokensAt(g.epoch.Add(g.now))
	if missing <= 0 {
		return true
	}
	wait := min(missing/g.cfg.PerSecond, never.Seconds())
	g.wakeBy(g.now + time.Duration(wait*float64(time.Second)) + 1)
	return false
}

func (g *Gate) start(ld *load) {
	if g.limiter != nil {
		g.limiter.ReserveN(g.epoch.Add(g.now), 1)
	}
	g.started++
	ld.number = g.started
	ld.deadline = g.now + g.cfg.Timeout
	ld.link.value = ld
	ld.lane.loads++
	ld.lane.lastLoad = ld.number
	g.unsettled.pushBack(&ld.link)
	g.count(ld, 1, 0)
	g.wakeBy(ld.deadline)
}

// wakeBy makes sure that tick runs no later than at. The timer is never moved
// back or stopped, so in steady traffic loads don't touch it at all.
func (g *Gate) wakeBy(at time.Duration) {
	if at >= g.timerAt {
		return
	}
	g.timerAt = at
	if g.timer == nil {
		g.timer = time.AfterFunc(at-g.now, g.tick)
	} else {
		g.timer.Reset(at - g.now)
	}
}

// tick does all that depends on time alone, so it goes on when every slot hangs.
func (g *Gate) tick() {
	g.lock()
	if g.closed {
		g.unlock()
		return
	}
	g.busy.Add(1)
	defer g.leave()
	defer g.unlock()

	g.timerAt = never
	for g.unsettled.len > 0 {
		ld := g.unsettled.front.value
		if ld.deadline > g.now {
			g.wakeBy(ld.deadline)
			break
		}
		g.timeOut(ld)
	}
	if g.now-g.purgedAt >= purgeInterval {
		g.purge()
	}
	for _, lane := range g.lanes {
		lane.jobs.expire()
	}
	if g.queued > 0 {
		g.wakeBy(g.purgedAt + purgeInterval)
	}
}
