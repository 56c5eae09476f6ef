package gate

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var errDatabase = errors.New("connection refused")

// flaky fails while it is down, and on any query with a poisoned key.
type flaky struct {
	down    atomic.Bool
	queries atomic.Int64
}

func (db *flaky) load(_ context.Context, jobs []*job) error {
	db.queries.Add(1)
	if db.down.Load() || slices.ContainsFunc(jobs, func(j *job) bool { return strings.HasPrefix(j.id, "poison") }) {
		return errDatabase
	}
	return nil
}

// tripped returns a lane whose breaker has just opened.
func tripped(t *testing.T, g *Gate) (*testLane, *flaky) {
	t.Helper()
	db := new(flaky)
	db.down.Store(true)
	l := newLane(g, db.load)
	for i := range failuresToOpen {
		require.False(t, l.BreakerOpen())
		require.NotErrorIs(t, submit(l, strconv.Itoa(i)).wait(), ErrOverloaded)
	}
	require.True(t, l.BreakerOpen())
	return l, db
}

func TestBreakerSparesDatabaseAndRecovers(t *testing.T) {
	var log strings.Builder
	cfg := limits(4)
	cfg.Logger = slog.New(slog.NewTextHandler(&log, nil))
	withGate(t, cfg, func(t *testing.T, g *Gate) {
		l, db := tripped(t, g)
		refused := submit(l, "a")
		requireRefused(t, refused, errDatabase.Error())
		require.ErrorIs(t, refused.err, errDatabase)
		require.NoError(t, submit(newLane(g, taking(0)), "in another lane").wait())

		for _, j := range newJobs(3000) {
			time.Sleep(ms)
			l.Submit(j)
			require.ErrorIs(t, j.wait(), errDatabase)
		}
		assert.EqualValues(t, failuresToOpen+30, db.queries.Load())

		db.down.Store(false)
		time.Sleep(probeInterval)
		require.NoError(t, submit(l, "a").wait())
		assert.False(t, l.BreakerOpen())
	})
	assert.Equal(t, 2, strings.Count(log.String(), "\n"), log.String())
}

func TestBreakerLapsesWithoutTraffic(t *testing.T) {
	withGate(t, limits(4), func(t *testing.T, g *Gate) {
		l, db := tripped(t, g)
		db.down.Store(false)
		time.Sleep(time.Second)
		jobs := newJobs(100, mergeable)
		l.Submit(jobs...)
		assert.Equal(t, 100, served(jobs))
	})
}

func TestTimeoutsOpenBreakerAndEmptyQueue(t *testing.T) {
	cfg := limits(failuresToOpen)
	cfg.Timeout = 100 * ms
	withGate(t, cfg, func(t *testing.T, g *Gate) {
		release := make(chan struct{})
		defer close(release)
		jobs := newJobs(failuresToOpen + 1)
		newLane(g, hanging(release)).Submit(jobs...)
		time.Sleep(cfg.Timeout)
		synctest.Wait()
		requireRefused(t, jobs[failuresToOpen], "LoadTimeout")
	})
}

func TestPoisonedKeysDoNotOpenBreaker(t *testing.T) {
	withGate(t, limits(4), func(t *testing.T, g *Gate) {
		l := newLane(g, new(flaky).load)
		for i := range 100 {
			bad := newJob("poison"+strconv.Itoa(i%2), mergeable)
			l.Submit(newJob(strconv.Itoa(i), mergeable), bad)
			require.NotErrorIs(t, bad.wait(), ErrOverloaded)
		}
		assert.NoError(t, submit(l, "healthy").wait())
	})
}

func TestPoisonedKeysDoNotKeepBreakerOpen(t *testing.T) {
	withGate(t, limits(4), func(t *testing.T, g *Gate) {
		l, db := tripped(t, g)
		db.down.Store(false)
		for range 500 {
			time.Sleep(ms)
			l.Submit(newJob("poison1", mergeable), newJob("poison2", mergeable), newJob("0", mergeable))
			synctest.Wait()
		}
		assert.False(t, l.BreakerOpen())
	})
}

func TestFailuresThatAreNoNewsDoNotOpenBreaker(t *testing.T) {
	withGate(t, limits(20), func(t *testing.T, g *Gate) {
		l := newLane(g, func(ctx context.Context, jobs []*job) error {
			switch {
			case jobs[0].id == "healthy":
				return nil
			case jobs[0].background:
				return ErrOverloaded
			}
			return untilCanceled(ctx, nil)
		})
		refusedInside := newJobs(failuresToOpen, inBackground)
		l.Submit(refusedInside...)
		require.Zero(t, served(refusedInside))
		require.False(t, l.BreakerOpen(), "nested reads were refused")

		hung := newJobs(failuresToOpen)
		l.Submit(hung...)
		require.NoError(t, submit(l, "healthy").wait())
		require.Zero(t, served(hung))
		assert.False(t, l.BreakerOpen(), "a later query has succeeded")
	})
}
