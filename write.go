package levee

// The write path, top to bottom: delete in Redis, publish, drop here, wait for the fleet,
// and go round again as often as the members ask (drop.go).
// What fails goes to the backlog, which member.go retries.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/levee/levee/internal/ref"
	"github.com/levee/levee/internal/store"
)

const (
	// maxTargets is how much of an invalidation goes at a time, so that a huge one does not hold up the others.
	maxTargets = 2000
	// maxSilentRounds bounds the repeats that are made for members which don't answer, each of which takes a second.
	maxSilentRounds = 3
	// writeLanes is how many groups of writes may wait for the fleet at once.
	writeLanes = 2
	// slowMember is how long a group keeps its lane while it does.
	slowMember = 25 * time.Millisecond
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

// A write is an invalidation on its way. It goes a part at a time, in round trips that it shares with others.
type write struct {
	targets []ref.Target
	sent    int // of them, in this round
	round   int
	repeats int // see Client.drop
	err     error
	done    chan struct{}
}

// send invalidates targets throughout the fleet. If that fails, they are in the backlog by the time it is done.
func (c *Client) send(targets []ref.Target) *write {
	if len(targets) > maxTargets {
		targets = withReminders(targets)
	}
	w := &write{targets: targets, done: make(chan struct{})}
	c.writes.Add(w)
	return w
}

// withReminders adds one more target of each cache at the end. A loader may read what a later part drops,
// and its cache must then have a turn to ask for a repeat.
func withReminders(targets []ref.Target) []ref.Target {
	reminders := make(map[ref.Target]ref.Target)
	for _, t := range targets {
		reminders[ref.Target{Kind: t.Kind, Cache: t.Cache}] = t
	}
	return slices.AppendSeq(slices.Clip(targets), maps.Values(reminders))
}

// heed notes the repeats that a part has called for.
func (w *write) heed(repeats int, unanswered bool) {
	if repeats > 0 && len(w.targets) > maxTargets {
		repeats++ // a load that began after its own part is not void, and may yet turn out one level deeper
	}
	if unanswered && w.round < maxSilentRounds {
		repeats = max(repeats, w.round+1) // that member may have needed one
	}
	w.repeats = max(w.repeats, repeats)
}

func (w *write) part() []ref.Target { return w.targets[w.sent:min(w.sent+maxTargets, len(w.targets))] }

func (w *write) size() (bytes int) {
	for _, t := range w.part() {
		bytes += t.Size()
	}
	return bytes
}

// sendParts delivers the next part of each write. It goes from the outside in: memory is dropped after Redis,
// or a read in between would bring the old entry back. It is dropped even if Redis failed, since reads then
// go past that shard.
func (c *Client) sendParts(writes []*write) {
	var targets []ref.Target
	for _, w := range writes {
		targets = append(targets, w.part()...)
	}
	// This instance's filters must have the keys before its log has them. drop tells them again,
	// in case one was downloaded in between.
	c.announce(targets)
	record := ref.Encode(targets)
	deletion := store.Delete(c.link, targets)
	publication := c.fleet.Publish(record, deletion.Start()...)
	undeleted := deletion.Finish()
	c.history.Add(c.clock.Now(), record)
	repeats := c.drop(targets)

	confirm := func(writes []*write) {
		answers, unpublished := publication.Wait()
		for _, w := range writes {
			if n := len(w.part()); undeleted != nil {
				w.err, undeleted = cmp.Or(w.err, cmp.Or(undeleted[:n]...)), undeleted[n:]
			}
			w.err = cmp.Or(w.err, unpublished)
			w.heed(max(repeats, answers.Repeats), answers.Incomplete)
			c.advance(w)
		}
	}
	if publication.DoneWithin(slowMember) {
		confirm(writes)
		return
	}
	writes = slices.Clone(writes) // the next writes should not wait to be heard by the living
	c.pool.Go(func() { confirm(writes) })
}

// advance sends a write's next part, or ends it.
func (c *Client) advance(w *write) {
	if w.sent += len(w.part()); w.sent == len(w.targets) {
		w.sent, w.round = 0, w.round+1
	}
	if w.round <= w.repeats {
		c.writes.Add(w)
		return
	}
	if w.err != nil {
		c.backlog.Add(w.targets...) // all of them, since one's value may be made from another's
	}
	close(w.done)
}
