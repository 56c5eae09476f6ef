package gate

import (
	"context"
	"slices"
)

// A loan is the state of a load whose loader reads another cache.
//
// Were the loader to keep its slot, MaxLoads such loaders would each wait for
// a load that can't start. So it lends the slot until the read is over.
type loan struct {
	lent    bool          // the load holds no slot
	reads   int           // calls of Lend not yet reclaimed
	resumed chan struct{} // what reclaiming goroutines wait on; nil if none does
}

// Lend must be called before waiting for a flight of this lane, and reclaim
// exactly once afterwards. If ctx descends from the context of a running load,
// that load's slot is free for nested loads in between.
//
// reclaim blocks until the load has a slot again, or has timed out, returned or
// been closed. A load has one slot however many goroutines it uses, and takes
// it back when the last of them reclaims; so one goroutine must not hold two
// loans at once.
func (l *Lane[J, R]) Lend(ctx context.Context) (reclaim func()) {
	return l.state.lend(ctx)
}

func keepGoing() {}

func (s *laneState) lend(ctx context.Context) (reclaim func()) {
	g := s.gate
	ld := g.loadOf(ctx)
	if ld == nil {
		return keepGoing
	}
	g.lock()
	defer g.unlock()
	if ld.settled {
		return keepGoing
	}
	s.lenders++
	ld.loan.reads++
	if ld.loan.lent {
		g.leaveLine(ld)
	} else {
		ld.loan.lent = true
		g.count(ld, -1, 1)
	}
	return func() { s.reclaim(ld) }
}

func (s *laneState) reclaim(ld *load) {
	g := s.gate
	g.lock()
	s.lenders--
	ld.loan.reads--
	// A load that timed out doesn't wait, but it gets in line all the same: its
	// loader may run on, and must then count again as soon as it can.
	if ld.loan.lent && ld.loan.reads == 0 {
		g.reclaiming = append(g.reclaiming, ld)
		g.resumeLenders()
	}
	if !ld.loan.lent {
		g.unlock()
		return
	}
	if ld.loan.resumed == nil {
		ld.loan.resumed = make(chan struct{})
	}
	resumed := ld.loan.resumed
	g.unlock()
	// Giving up goes by the context, so a loader that goes on without a slot
	// finds that it may not query.
	select {
	case <-resumed:
	case <-ld.Done():
	}
}

func (g *Gate) resumeLenders() {
	for len(g.reclaiming) > 0 && g.slots.free(true) {
		ld := g.reclaiming[0]
		g.reclaiming[0] = nil
		g.reclaiming = g.reclaiming[1:]
		ld.loan.lent = false
		if ld.loan.resumed != nil {
			close(ld.loan.resumed)
			ld.loan.resumed = nil
		}
		g.count(ld, 1, -1)
	}
}

func (g *Gate) leaveLine(ld *load) {
	if i := slices.Index(g.reclaiming, ld); i >= 0 {
		g.reclaiming = slices.Delete(g.reclaiming, i, i+1)
	}
}

// release stops counting a load whose loader has ended.
func (g *Gate) release(ld *load) {
	ld.lane.loads--
	if !ld.loan.lent {
		g.count(ld, -1, 0)
		return
	}
	ld.loan.lent = false
	g.leaveLine(ld)
	g.count(ld, 0, -1)
}

// mayBorrow reports whether the lane may start a job of class c in a lent slot.
// If every lane could, a queue of outer jobs would all start and all wait. One
// that lenders wait for must. So must one with no load under way, since a lender
// on another instance may be waiting for it while ours wait for that instance.
func (s *laneState) mayBorrow(c class) bool {
	if c == nested {
		return true
	}
	// A cache that reads itself lends to its own outer jobs, which lend in turn.
	// That must go on until a whole queue has started, but not for ever.
	if g := s.gate; g.slots.lent-g.cfg.MaxLoads >= g.cfg.MaxQueue {
		return false
	}
	return s.lenders > 0 || s.loads == 0
}
