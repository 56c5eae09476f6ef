package levee

import (
	"cmp"
	"context"
	"errors"
	"slices"
)

// window is how many keys of one call are under way at a time, which keeps it within the gate's queue.
const window = 1000

// GetMany returns the values of those of keys that exist. It reads what is missing from memory in shared
// round trips, and what is missing from Redis with LoadMany if the cache has it.
// If some keys fail, it returns the others together with the first error.
func (c *Cache[K, V]) GetMany(ctx context.Context, keys []K) (map[K]V, error) {
	values := make(map[K]V, len(keys))
	err := c.readMany(ctx, keys, forCaller, func(r *request[K, V]) error {
		if c.conclude(r); r.err == c.errNotFound { //nolint:errorlint // this very value, and no other failure
			return nil
		}
		var value V
		err := c.deliver(r, &value)
		if err == nil {
			values[r.key] = value
		}
		return err
	})
	return values, err
}

// Warm loads those of keys that are not cached yet, giving way to callers at the gate.
// If progress is not nil, it is called now and then with how many keys are done.
func (c *Cache[K, V]) Warm(ctx context.Context, keys []K, progress func(done int)) error {
	done := 0
	for part := range slices.Chunk(keys, 4*window) {
		if err := c.readMany(ctx, part, warmUp, nil); err != nil {
			return err
		}
		if done += len(part); progress != nil {
			progress(done)
		}
	}
	return nil
}

// readMany is read for many keys. It returns the first error of take, or without one, of the reads.
func (c *Cache[K, V]) readMany(ctx context.Context, keys []K, m mode, take func(*request[K, V]) error) (first error) {
	requests := make([]request[K, V], min(len(keys), window))
	open := make([]*request[K, V], len(requests))
	for part := range slices.Chunk(keys, window) {
		for i, key := range part {
			requests[i] = request[K, V]{ctx: ctx, key: key, mode: m}
			open[i] = &requests[i]
		}
		c.answerAll(open[:len(part)])
		for i := range part {
			if take == nil {
				first = cmp.Or(first, requests[i].err)
			} else {
				first = cmp.Or(first, take(&requests[i]))
			}
		}
	}
	return first
}

func (c *Cache[K, V]) answerAll(open []*request[K, V]) {
	for open = c.startAll(open); len(open) > 0; open = c.startAll(open) {
		reclaim := c.lend(open[0])
		var refused []*request[K, V]
		again, progressed := open[:0], false
		for _, r := range open {
			switch answered := c.await(r); {
			case !answered:
				again = append(again, r)
			case errors.Is(r.err, ErrOverloaded):
				refused = append(refused, r)
			case r.err == nil && r.tier == atDatabase:
				progressed = true
			}
		}
		reclaim()
		// The gate takes what it can serve in time. While it takes any, the rest was only too much at once.
		if open = again; progressed {
			for _, r := range refused {
				r.err, open = nil, append(open, r)
			}
		}
	}
}

// startAll starts the requests, and returns those that wait for a flight.
func (c *Cache[K, V]) startAll(requests []*request[K, V]) []*request[K, V] {
	var (
		waiting = requests[:0]
		direct  []*request[K, V]
		opened  []*flight[K, V]
	)
	defer func() { c.fetches.run(opened...) }() // even if the user's code panics: others may have boarded them
	now := c.client.clock.Now()
	for i, r := range requests {
		r.now = now
		if c.start(r); r.opened {
			opened = append(slices.Grow(opened, len(requests)-i), r.flight)
		}
		if r.direct {
			direct = append(direct, r)
		} else if r.flight != nil {
			waiting = append(waiting, r)
		}
	}
	if len(direct) > 0 {
		c.loadDirectly(direct)
	}
	return waiting
}
