// Package clock tells the time for the price of one clock read.
package clock

import (
	"math"
	"sync/atomic"
	"time"
)

// Time is an instant in nanoseconds, close to Unix time.
type Time int64

// The instants before and after all others.
const (
	Never   Time = math.MinInt64
	Forever Time = math.MaxInt64
)

// Add returns t+d.
func (t Time) Add(d time.Duration) Time { return t + Time(d) }

// Sub returns t-u.
func (t Time) Sub(u Time) time.Duration { return time.Duration(t - u) }

// Instant is a Time that can be read and written atomically.
type Instant struct{ nanos atomic.Int64 }

// Load returns the instant.
func (i *Instant) Load() Time { return Time(i.nanos.Load()) }

// Store sets the instant.
func (i *Instant) Store(t Time) { i.nanos.Store(int64(t)) }

// CompareAndSwap sets the instant to next if it is still old.
func (i *Instant) CompareAndSwap(old, next Time) bool {
	return i.nanos.CompareAndSwap(int64(old), int64(next))
}

// A Clock is monotonic or follows the wall clock.
type Clock struct {
	wall   bool
	start  time.Time
	origin Time
	behind atomic.Int64 // the sum of the wall clock's backward steps
	synced time.Time
	shared atomic.Int64 // what to add to a Time to get Redis's time
}

// Monotonic returns a clock that ignores the wall clock and works under testing/synctest.
func Monotonic() *Clock {
	now := time.Now()
	return &Clock{start: now, origin: Time(now.UnixNano())}
}

// Wall returns a clock that also runs while the machine is suspended, which Go's monotonic clock
// does not: an instance that wakes must find that its trust ran out while it slept.
// A forward step only ends things early. Sync takes backward steps out.
func Wall() *Clock {
	return &Clock{wall: true, synced: time.Now()}
}

// Now returns the current time.
func (c *Clock) Now() Time {
	if c.wall {
		return Time(wallNanos() + c.behind.Load())
	}
	return c.origin.Add(time.Since(c.start))
}

// Sync makes up for any backward step of the wall clock since the last call.
// One goroutine calls it, several times a second.
func (c *Clock) Sync() {
	const noise = 2 * time.Millisecond
	now := time.Now()
	if step := now.Sub(c.synced) - now.Round(0).Sub(c.synced.Round(0)); step > noise {
		c.behind.Add(int64(step))
	}
	c.synced = now
}

// Align records that Redis's clock read milli at the given time. Entries are dated by that clock,
// so that instances agree on their age however their own clocks differ.
func (c *Clock) Align(at Time, milli int64) {
	c.shared.Store(milli*int64(time.Millisecond) - int64(at))
}

// Shared converts t to Redis's clock, in Unix milliseconds.
func (c *Clock) Shared(t Time) int64 {
	return (int64(t) + c.shared.Load()) / int64(time.Millisecond)
}

// Local converts a reading of Redis's clock to a Time.
func (c *Clock) Local(milli int64) Time {
	return Time(milli*int64(time.Millisecond) - c.shared.Load())
}
