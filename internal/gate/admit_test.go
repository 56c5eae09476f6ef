package gate

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// withFullQueue runs test while the only slot hangs and 4 jobs fill the queue.
func withFullQueue(t *testing.T, option func(*job), test func(t *testing.T, g *Gate, l *testLane, queued []*job)) {
	t.Helper()
	cfg := limits(1)
	cfg.MaxQueue = 4
	withGate(t, cfg, func(t *testing.T, g *Gate) {
		l := newLane(g, untilCanceled)
		submit(l, "running")
		queued := newJobs(4, option)
		l.Submit(queued...)
		test(t, g, l, queued)
		assert.LessOrEqual(t, g.Stats().Queued, 4)
	})
}

func requireRefused(t *testing.T, j *job, reason string) {
	t.Helper()
	require.True(t, j.ended(), "job %s is still queued", j.id)
	require.ErrorIs(t, j.err, ErrOverloaded)
	require.ErrorContains(t, j.err, reason)
}

func TestFullQueue(t *testing.T) {
	const full = `levee: overloaded: cache "shop": 4 loads are already waiting`
	withFullQueue(t, mergeable, func(t *testing.T, _ *Gate, l *testLane, queued []*job) {
		requireRefused(t, submit(l, "caller"), full)
		requireRefused(t, submit(l, "refresh", inBackground), full)
		queued[2].abandoned.Store(true)
		require.False(t, submit(l, "in the abandoned job's place").ended())
		require.ErrorIs(t, queued[2].wait(), ErrAbandoned)
	})
	withFullQueue(t, inBackground, func(t *testing.T, _ *Gate, l *testLane, queued []*job) {
		require.False(t, submit(l, "in a background job's place").ended())
		requireRefused(t, queued[3], full)
	})
	withFullQueue(t, mergeable, func(t *testing.T, g *Gate, _ *testLane, queued []*job) {
		other := newJobs(3)
		newLane(g, untilCanceled).Submit(other...)
		for _, j := range []*job{queued[2], queued[3], other[2]} {
			requireRefused(t, j, full)
		}
		assert.EqualValues(t, 3, g.Stats().Refused, "each lane keeps half of the queue")
	})
}

func TestQueueEmptiesWhileSlotsHang(t *testing.T) {
	withFullQueue(t, mergeable, func(t *testing.T, _ *Gate, _ *testLane, queued []*job) {
		start := time.Now()
		queued[1].abandoned.Store(true)
		require.ErrorIs(t, queued[1].wait(), ErrAbandoned)
		assert.LessOrEqual(t, time.Since(start), purgeInterval)
		require.ErrorIs(t, queued[0].wait(), ErrOverloaded)
		assert.Equal(t, time.Second, time.Since(start))
	})
}

func TestJobsThatStartAtOnceNeedNoRoom(t *testing.T) {
	cfg := limits(4)
	cfg.MaxQueue = 2
	withGate(t, cfg, func(t *testing.T, g *Gate) {
		jobs := newJobs(7)
		newLane(g, taking(ms)).Submit(jobs...)
		assert.Equal(t, 6, served(jobs))
	})
}

func TestBurstIsServedWhole(t *testing.T) {
	withGate(t, limits(4), func(t *testing.T, g *Gate) {
		delay := 900 * ms
		l := newLane(g, func(_ context.Context, _ []*job) error {
			time.Sleep(delay)
			return nil
		})
		slowSpell := newJobs(8)
		l.Submit(slowSpell...)
		require.Equal(t, 8, served(slowSpell))

		// The burst takes 400 ms to arrive and its last job waits 950 ms.
		delay = 10 * ms
		burst := newJobs(540)
		for part := range slices.Chunk(burst, 27) {
			l.Submit(part...)
			time.Sleep(20 * ms)
		}
		assert.Equal(t, len(burst), served(burst))
	})
}

func TestOneCallerGivingUpStarvesNobody(t *testing.T) {
	withGate(t, limits(4), func(t *testing.T, g *Gate) {
		l := newLane(g, taking(10*ms))
		var callers sync.WaitGroup
		for range 200 {
			callers.Go(func() {
				for range 8 {
					assert.NoError(t, submit(l, "patient").wait())
				}
			})
		}
		time.Sleep(100 * ms)
		submit(l, "impatient").abandoned.Store(true)
		callers.Wait()
	})
}

// TestOverload has callers arrive at their own pace, whatever the gate answers.
func TestOverload(t *testing.T) {
	const (
		slots, queryTime = 2, 20 * ms
		capacity         = slots * int(time.Second/queryTime) // a second
		seconds          = 8
	)
	for _, c := range []struct {
		times    int
		patience time.Duration
		quick    float64 // share of refusals that come on arrival
	}{
		{10, 100 * ms, 0},
		{10, 500 * ms, 0.9},
		{10, 2 * time.Second, 0.9},
		{2, 100 * ms, 0},
	} {
		t.Run(fmt.Sprintf("%d times capacity, patience %v", c.times, c.patience), func(t *testing.T) {
			withGate(t, limits(slots), func(t *testing.T, g *Gate) {
				l := newLane(g, taking(queryTime))
				random := rand.New(rand.NewPCG(1, 2))
				jobs := newJobs(c.times * capacity * seconds)
				arrived := make([]time.Time, len(jobs))
				longest := 0
				for i, j := range jobs {
					time.Sleep(time.Duration(random.ExpFloat64() * float64(time.Second) / float64(c.times*capacity)))
					arrived[i] = time.Now()
					time.AfterFunc(c.patience, func() { j.abandoned.Store(true) })
					l.Submit(j)
					longest = max(longest, g.Stats().Queued)
				}

				var useful, refused, quick float64
				for i, j := range jobs {
					err := j.wait()
					took := j.endedAt.Sub(arrived[i])
					if err == nil && took < c.patience && j.endedAt.Sub(arrived[0]) <= seconds*time.Second {
						useful++
					}
					if errors.Is(err, ErrOverloaded) {
						refused++
						if took == 0 {
							quick++
						}
					}
				}
				useful /= float64(capacity * seconds)
				t.Logf("useful loads %.2f of capacity; %v of %v refusals on arrival; longest queue %d", useful, quick, refused, longest)
				assert.GreaterOrEqual(t, useful, 0.8)
				assert.GreaterOrEqual(t, quick, c.quick*refused)
				assert.LessOrEqual(t, longest, 3*capacity)
			})
		})
	}
}
