package levee

// The write path, top to bottom: delete in Redis, drop here, publish, wait for the fleet.
// What fails goes to the backlog, which member.go retries.

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/levee/levee/internal/ref"
	"github.com/levee/levee/internal/store"
)

// maxTargets is how much of an invalidation goes at a time, so that a huge one does not hold up the others.
const maxTargets = 2000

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

// A write is part of an invalidation, on its way to a round trip that it shares with others.
type write struct {
	targets []ref.Target
	done    chan error
}

func (w *write) size() (bytes int) {
	for _, t := range w.targets {
		bytes += t.Size()
	}
	return bytes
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
		c.drop(targets)
		return nil
	}

	var cause error
	for len(targets) > 0 {
		w := &write{targets: targets[:min(len(targets), maxTargets)], done: make(chan error, 1)}
		c.writes.Add(w)
		select {
		case err := <-w.done:
			cause, targets = cmp.Or(cause, err), targets[len(w.targets):]
		case <-ctx.Done():
			c.drop(targets)
			c.backlog.Add(targets[len(w.targets):]...)
			cause, targets = context.Cause(ctx), nil
		}
	}
	if cause != nil {
		c.counts.unconfirmed.Add(1)
		return fmt.Errorf("%w: %w", ErrPending, cause)
	}
	return nil
}

func (c *Client) deliverGroup(writes []*write) {
	<-c.probed
	targets := writes[0].targets
	if len(writes) > 1 {
		targets = make([]ref.Target, 0, len(writes))
		for _, w := range writes {
			targets = append(targets, w.targets...)
		}
	}
	errs := c.deliver(targets)
	for _, w := range writes {
		if errs == nil {
			w.done <- nil
			continue
		}
		w.done <- cmp.Or(errs[:len(w.targets)]...)
		errs = errs[len(w.targets):]
	}
}

// deliver invalidates targets throughout the fleet. The result is nil if all were confirmed.
// Otherwise it has an error for each target that was not, and those are in the backlog.
func (c *Client) deliver(targets []ref.Target) []error {
	errs, again := c.deliverOnce(targets)
	if again {
		// Some instance reads replicas. A load that it began between the delete and the news of it did not
		// know to keep its result short-lived. Now every instance knows, and this removes any such entry.
		repeated, _ := c.deliverOnce(targets)
		for i, err := range repeated {
			if errs == nil {
				errs = repeated
			}
			errs[i] = cmp.Or(errs[i], err)
		}
	}
	for i, err := range errs {
		if err != nil {
			c.backlog.Add(targets[i])
		}
	}
	return errs
}

// deliverOnce goes from the outside in. Memory is dropped after Redis, or a read in between would bring
// the old entry back; and it is dropped even if Redis failed, since reads then go past that shard.
func (c *Client) deliverOnce(targets []ref.Target) (errs []error, again bool) {
	errs = store.Delete(c.link, targets)
	hereAgain := c.drop(targets)

	record := ref.Encode(targets)
	c.history.Add(c.clock.Now(), record)
	again, err := c.fleet.Publish(record)
	for _, cache := range *c.caches.Load() {
		cache.announce(targets) // to a filter downloaded since the drop, from a log that lacked this record
	}
	if err == nil {
		return errs, again || hereAgain
	}
	errs = make([]error, len(targets))
	for i := range errs {
		errs[i] = err
	}
	return errs, false
}

// drop applies an invalidation to this instance. again reports that it concerns a cache with a SourceLag.
func (c *Client) drop(targets []ref.Target) (again bool) {
	c.lastWrite.Store(c.clock.Now()) // before the caches are listed, for one that is being made
	for _, cache := range *c.caches.Load() {
		again = cache.invalidate(targets) || again
	}
	return again
}

func (c *Cache[K, V]) invalidate(targets []ref.Target) (again bool) {
	c.announce(targets)
	now, concerned := c.client.clock.Now(), false
	for _, t := range targets {
		switch {
		case t.Kind == ref.Key && t.Cache == c.config.Name:
			c.lag.Wrote(t.Name, now)
			c.dropKey(t.Name)
		case t.Kind == ref.Tag && c.config.Tags != nil:
			c.lag.Wrote(t.Name, now)
			c.groups.VoidTag(t.Name)
		case t.Kind == ref.All && t.Cache == c.config.Name, t.Kind == ref.Everything:
			c.lag.WroteAll(now)
			c.groups.VoidAll()
		default:
			continue
		}
		concerned = true
	}
	return concerned && c.lag != nil
}

func (c *Cache[K, V]) announce(targets []ref.Target) {
	if c.filter != nil {
		c.filter.Announce(targets)
	}
}
