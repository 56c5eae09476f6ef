package levee

// The write path, top to bottom:
//
//	write.go  the database write, then its invalidation
//	send.go   delete in Redis → publish → wait for the fleet
//	drop.go   what each instance then forgets

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/levee/levee/internal/ref"
)

// Write runs fn, which changes the database, and then invalidates refs as [Client.Invalidate] does.
// It does so even if fn fails or panics, or ctx ends, since the change may have been committed.
//
// The result is fn's error, joined with [ErrPending] if the invalidation could not be confirmed.
func (c *Client) Write(ctx context.Context, fn func(context.Context) error, refs ...Ref) (err error) {
	targets, err := targetsOf(refs)
	if err != nil {
		return err
	}
	if !c.beginWrite() {
		return ErrClosed
	}
	defer c.writers.Done()
	defer func() { err = join(err, c.invalidate(context.WithoutCancel(ctx), targets)) }()
	return fn(ctx)
}

// Invalidate announces a change that is already committed. Once it returns nil, no read that starts
// afterwards, on any instance, returns what refs held before.
//
// It returns [ErrPending] if Redis is out of reach or ctx ends first, and goes on trying in the background.
func (c *Client) Invalidate(ctx context.Context, refs ...Ref) error {
	if !c.beginWrite() {
		return ErrClosed
	}
	defer c.writers.Done()
	targets, unnamed := targetsOf(refs)
	return join(unnamed, c.invalidate(ctx, targets))
}

// Invalidate is [Client.Invalidate] for keys of this cache.
func (c *Cache[K, V]) Invalidate(ctx context.Context, keys ...K) error {
	return c.client.Invalidate(ctx, c.Ref(keys...))
}

// Refresh invalidates keys and loads them again at once, so that their next readers need not wait.
func (c *Cache[K, V]) Refresh(ctx context.Context, keys ...K) error {
	err := c.Invalidate(ctx, keys...)
	if err != nil && !errors.Is(err, ErrPending) {
		return err
	}
	return join(err, c.readMany(ctx, keys, preload, nil))
}

// join is errors.Join, but leaves a lone error as it is.
func join(a, b error) error {
	if a == nil || b == nil {
		return cmp.Or(a, b)
	}
	return errors.Join(a, b)
}

func (c *Client) beginWrite() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed.Load() {
		return false
	}
	c.writers.Add(1)
	return true
}

func (c *Client) invalidate(ctx context.Context, targets []ref.Target) (err error) {
	if len(targets) == 0 {
		return nil
	}
	if tracer := c.options.Tracer; tracer != nil {
		end := tracer.StartInvalidation(ctx, len(targets))
		defer func() { end(err) }()
	}
	c.counts.invalidations.Add(1)
	if c.link == nil {
		for round := 0; ; round++ {
			if repeats := c.drop(targets); round >= repeats {
				return nil
			}
		}
	}

	<-c.probed
	w := c.send(targets)
	select {
	case <-w.done:
		err = w.err
	case <-ctx.Done():
		c.writers.Add(1) // it goes on without its caller, and Close waits for that too
		c.pool.Go(func() { <-w.done; c.writers.Done() })
		c.drop(targets)
		err = context.Cause(ctx)
	}
	if err != nil {
		c.counts.unconfirmed.Add(1)
		return fmt.Errorf("%w: %w", ErrPending, err)
	}
	return nil
}
