package filter

import (
	"context"
	"errors"
	"time"

	"github.com/levee/levee/internal/bloom"
	"github.com/levee/levee/internal/clock"
	"github.com/levee/levee/internal/worker"
)

const (
	pollEvery    = 20 * time.Millisecond // while waiting for trust, or for another instance's scan
	reviewEvery  = time.Second
	minBackoff   = 250 * time.Millisecond
	maxBackoff   = 30 * time.Second
	minScanLimit = 10 * time.Minute
)

var errVoided = errors.New("the filter was voided while it was built")

// Run builds the filter, and builds it again whenever that is due, until ctx ends.
func (f *Filter) Run(ctx context.Context) {
	var snapshot *snapshot
	if f.Fleet != nil {
		snapshot = newSnapshot(f)
	}
	timer := time.NewTimer(0)
	defer timer.Stop()
	backoff := minBackoff
	for ctx.Err() == nil {
		now := f.Clock.Now()
		due, after := f.due()
		wait := pollEvery
		switch {
		case !f.Trust.Holds(now): // announcements may be going by unseen
		case now < due:
			snapshot.keepUsable()
			wait = min(due.Sub(now), reviewEvery)
		default:
			err := f.rebuild(ctx, snapshot, after)
			// As long a rest as the work, so that frequent voids can't keep the table under a scan.
			rest := min(f.Clock.Now().Sub(now), reviewEvery)
			if err == nil {
				backoff = minBackoff
			} else if !errors.Is(err, errVoided) && ctx.Err() == nil {
				f.Log.Error("levee: can't build the filter", "cache", f.Cache, "error", err)
				rest, backoff = backoff, min(2*backoff, maxBackoff)
			}
			worker.Wait(ctx.Done(), rest)
			continue
		}
		timer.Reset(wait)
		select {
		case <-ctx.Done():
		case <-f.changed:
		case <-timer.C:
		}
	}
}

// due returns when to replace the filter, and after when its successor must have been scanned.
func (f *Filter) due() (due, after clock.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	b := f.current.Load()
	if b == nil {
		return clock.Never, f.Clock.Now().Add(-f.TTL * 4 / 5)
	}
	due = b.scanned.Add(max(f.TTL-max(f.TTL/5, 2*b.took), 3*b.took, minBackoff))
	if b.scanned < f.outdated {
		due = min(due, b.scanned.Add(max(10*b.took, reviewEvery)))
	}
	// The margin is for the rounding of a shared time, so that the same scan is not taken for a new one.
	return due, b.scanned.Add(minBackoff / 2)
}

// rebuild replaces the filter with one scanned after the given time, by this instance or another.
func (f *Filter) rebuild(ctx context.Context, snapshot *snapshot, after clock.Time) error {
	ctx, abort := context.WithTimeout(ctx, max(f.TTL, minScanLimit))
	defer abort()
	mine := &attempt{abort: abort}
	f.mu.Lock()
	f.attempt = mine
	f.mu.Unlock()

	b, release, err := snapshot.adoptOrLock(ctx, after)
	defer release()
	scans := b == nil && err == nil
	if scans {
		b, err = f.scan(ctx)
	}
	if err := f.install(mine, b, err); err != nil {
		return err
	}
	if scans {
		f.Scans.Add(1)
		f.Log.Debug("levee: filter built", "cache", f.Cache, "keys", b.Stats().Keys, "took", b.took)
		snapshot.save()
	} else {
		f.Downloads.Add(1)
	}
	return nil
}

func (f *Filter) scan(ctx context.Context) (*build, error) {
	began := f.Clock.Now()
	if f.SourceLag > 0 {
		// The scan may read a replica, which must have what was announced before recording began.
		worker.Wait(ctx.Done(), f.SourceLag)
	}
	var builder bloom.Builder
	if err := f.Scan(ctx, builder.Add); err != nil {
		return nil, err
	}
	if err := ctx.Err(); err != nil {
		return nil, err // the iterator may have stopped early without saying so
	}
	return &build{Filter: builder.Build(f.Rate), scanned: began, took: f.Clock.Now().Sub(began)}, nil
}

func (f *Filter) install(mine *attempt, b *build, err error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.attempt != mine {
		return errVoided
	}
	if f.attempt, f.err = nil, err; err != nil {
		return err
	}
	for _, hash := range mine.announced {
		b.Add(hash)
	}
	f.current.Store(b)
	return nil
}
