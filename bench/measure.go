package main

import (
	"errors"
	"math"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A result is what one trial measured.
type result struct {
	ops       int64
	cost      float64 // nanoseconds or bytes for each operation
	allocs    float64
	mean, p99 float64 // nanoseconds; zero if not measured
	figures   []figure
}

// A figure is a further measurement, with the format that prints it.
type figure struct {
	format string
	value  float64
}

func (r *result) add(format string, value float64) {
	r.figures = append(r.figures, figure{format, value})
}

// timed measures work, which returns how many operations it did.
func timed(work func() (ops int64, err error)) (result, error) {
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	start := time.Now()
	ops, err := work()
	took := time.Since(start)
	runtime.ReadMemStats(&after)
	return result{
		ops:    ops,
		cost:   float64(took) / float64(ops),
		allocs: float64(after.Mallocs-before.Mallocs) / float64(ops),
	}, err
}

// A crowd is callers that go round the ids below keys. Each has ids of its own, so no two ever share a flight.
type crowd struct{ callers, keys int }

// endless as a crowd's keys means that no id comes twice.
const endless = math.MaxInt

func (c crowd) in(e *env) crowd {
	if c.keys != endless {
		c.keys = e.size(c.keys)
	}
	return crowd{e.callers(c.callers), c.keys}
}

// once calls op for each id.
func (c crowd) once(op func(id int64) error) error {
	return together(c.callers, func(caller int) error {
		for id := caller; id < c.keys; id += c.callers {
			if err := op(int64(id)); err != nil {
				return err
			}
		}
		return nil
	})
}

// A drill is a crowd that repeats an operation for a time.
type drill struct {
	crowd
	op func(id int64) error
	// latency times each call, which costs as much as a hit in memory, and so is only for slower paths.
	latency bool
	// finish, if set, waits for what the operations left to the background. That is timed too.
	finish func(ops int64) error
}

// run also returns how many operations each caller did.
func (d drill) run(length time.Duration) (result, []int64, error) {
	counts, waits := make([]int64, d.callers), make([][]time.Duration, d.callers)
	for i := range waits {
		waits[i] = make([]time.Duration, 0, 1<<18/d.callers)
	}
	r, err := timed(func() (ops int64, err error) {
		var stop atomic.Bool
		defer time.AfterFunc(length, func() { stop.Store(true) }).Stop()
		err = together(d.callers, func(caller int) (err error) {
			counts[caller], waits[caller], err = d.repeat(int64(caller), &stop, waits[caller])
			return err
		})
		for _, n := range counts {
			ops += n
		}
		if err == nil && d.finish != nil {
			err = d.finish(ops)
		}
		return ops, err
	})
	if all := slices.Concat(waits...); len(all) > 0 {
		slices.Sort(all)
		for _, wait := range all {
			r.mean += float64(wait) / float64(len(all))
		}
		r.p99 = float64(all[len(all)*99/100])
	}
	return r, counts, err
}

// repeat is the timed loop. It writes to nothing that callers share.
func (d drill) repeat(first int64, stop *atomic.Bool, waits []time.Duration) (ops int64, _ []time.Duration, err error) {
	epoch := time.Now()
	for id := first; ; {
		if d.latency {
			began := time.Since(epoch)
			err = d.op(id)
			waits = append(waits, time.Since(epoch)-began)
		} else {
			err = d.op(id)
		}
		if ops++; err != nil || stop.Load() {
			return ops, waits, err
		}
		if id += int64(d.callers); id >= int64(d.keys) {
			id = first
		}
	}
}

// together runs n callers, and returns the first of their errors.
func together(n int, call func(caller int) error) error {
	errs := make([]error, n)
	var callers sync.WaitGroup
	for i := range n {
		callers.Go(func() { errs[i] = call(i) })
	}
	callers.Wait()
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}

// await polls until done.
func await(what string, done func() (bool, error)) error {
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if ok, err := done(); ok || err != nil {
			return err
		}
	}
	return errors.New("gave up waiting for " + what)
}
