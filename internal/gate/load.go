package gate

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"time"
)

// A load is one call of a lane's loader. It is also that call's context.
type load struct {
	lane       *laneState
	query      query
	values     context.Context
	background bool
	number     uint64 // in order of start
	deadline   time.Duration

	// Guarded by the gate's lock.
	link    element[*load]
	settled bool // its jobs have their result, or a notice of it is posted
	loan    loan

	// The standard context behind this one. It costs a timer and several
	// allocations, so it is made when the loader first needs it.
	mu       sync.Mutex
	ctx      context.Context
	cancel   context.CancelFunc
	canceled bool
}

// A query is the part of a load that depends on the lane's types.
type query interface {
	run() error
	// done calls Done with what run loaded.
	done(err error)
	// fail calls Done without a result; run may still be going.
	fail(err error)
	ids() []string
	abandoned() int
}

// work runs ld, and then further loads for as long as the gate has some.
func (g *Gate) work(ld *load) {
	defer g.leave()
	for ld != nil {
		ld = g.run(ld)
	}
}

// run calls ld's loader and returns the worker's next load.
func (g *Gate) run(ld *load) (next *load) {
	var err error
	returned := false
	defer func() {
		if returned {
			next = g.finish(ld, err)
			return
		}
		what := "called runtime.Goexit"
		if value := recover(); value != nil {
			what = fmt.Sprintf("panicked: %v", value)
		}
		err = fmt.Errorf("levee: cache %q: the loader %s\n\n%s", ld.lane.name, what, debug.Stack())
		// Goexit can't be stopped, so the next load needs another goroutine.
		if heir := g.finish(ld, err); heir != nil {
			g.busy.Add(1)
			go g.work(heir)
		}
	}()
	err = ld.query.run()
	returned = true
	return nil
}

// finish frees the slot of a load whose loader has ended, delivers its result
// unless that comes too late, and returns the load that takes the slot.
func (g *Gate) finish(ld *load, err error) *load {
	// A nested read that was refused says nothing about this lane's queries.
	refusedInside := errors.Is(err, ErrOverloaded)

	g.lock()
	if err != nil && !ld.settled && g.now >= ld.deadline {
		g.timeOut(ld) // the loader saw its deadline before the gate's timer did
	}
	inTime := !ld.settled
	if inTime {
		g.settle(ld)
		if !refusedInside {
			ld.lane.observe(ld, err)
		}
		if ld.lane.waiting() > 0 && !ld.background {
			ld.lane.backlog.wasted(ld.query.abandoned())
		}
	}
	g.release(ld)
	next := g.next()
	g.unlock()

	ld.end()
	if inTime {
		ld.query.done(err)
	}
	return next
}

func (g *Gate) settle(ld *load) {
	ld.settled = true
	g.unsettled.remove(&ld.link)
}

func (g *Gate) timeOut(ld *load) {
	g.timedOut++
	g.interrupt(ld, ld.lane.errTimeout)
	ld.lane.observe(ld, ld.lane.errTimeout)
}

// interrupt ends ld's jobs with err while its loader may still be running.
func (g *Gate) interrupt(ld *load, err error) {
	g.settle(ld)
	g.notices = append(g.notices, noticeFunc(func() {
		ld.end()
		ld.query.fail(err)
	}))
}

// end cancels ld's context, unless its deadline is doing so: the loader should
// then see DeadlineExceeded.
func (ld *load) end() {
	ld.mu.Lock()
	defer ld.mu.Unlock()
	ld.canceled = true
	if ld.cancel != nil && time.Since(ld.lane.gate.epoch) < ld.deadline {
		ld.cancel()
	}
}

func (ld *load) standard() context.Context {
	ld.mu.Lock()
	defer ld.mu.Unlock()
	if ld.ctx == nil {
		deadline, _ := ld.Deadline()
		ld.ctx, ld.cancel = context.WithDeadline(context.WithoutCancel(ld.values), deadline)
		if ld.canceled {
			ld.cancel()
		}
	}
	return ld.ctx
}

func (ld *load) Deadline() (time.Time, bool) { return ld.lane.gate.epoch.Add(ld.deadline), true }
func (ld *load) Done() <-chan struct{}       { return ld.standard().Done() }
func (ld *load) Err() error                  { return ld.standard().Err() }

func (ld *load) Value(key any) any {
	if key == (loadKey{ld.lane.gate}) {
		return ld
	}
	return ld.standard().Value(key)
}

// loadKey is the context key of the innermost load of one gate.
type loadKey struct{ gate *Gate }

// loadOf returns the load whose context ctx descends from, or nil.
func (g *Gate) loadOf(ctx context.Context) *load {
	ld, _ := ctx.Value(loadKey{g}).(*load)
	return ld
}
