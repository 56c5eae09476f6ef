package gate

import (
	"context"
	"math/rand/v2"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// TestRandomTraffic mixes all that can happen to a gate. Every job must end
// exactly once, the bounds must hold, and nothing may stay counted.
func TestRandomTraffic(t *testing.T) {
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 0))
		cfg := Config{
			MaxLoads:  1 + random.IntN(4),
			PerSecond: float64(random.IntN(2) * 500),
			Timeout:   30 * ms,
			MaxWait:   50 * ms,
			MaxQueue:  1 + random.IntN(40),
		}
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			withGate(t, cfg, func(t *testing.T, g *Gate) { randomTraffic(t, g, random) })
		})
	}
}

func randomTraffic(t *testing.T, g *Gate, random *rand.Rand) {
	var db database
	lanes := make([]*testLane, 3)
	for i := range lanes {
		lanes[i] = newLane(g, func(ctx context.Context, jobs []*job) error {
			id, _ := strconv.Atoi(jobs[0].id)
			db.query(time.Duration(id%3) * ms)
			switch id % 16 {
			case 0:
				panic("boom")
			case 1:
				runtime.Goexit()
			case 2:
				db.query(2 * g.cfg.Timeout)
			case 3, 4:
				return errDatabase
			case 5, 6, 7, 8:
				var wg sync.WaitGroup
				for _, l := range lanes[:1+id%3] {
					wg.Go(func() { _ = read(ctx, l, strconv.Itoa(id/16)) })
				}
				wg.Wait()
				if ctx.Err() == nil {
					db.query(ms)
				}
			}
			return nil
		})
	}

	jobs := newJobs(200)
	closeAt := random.IntN(4 * len(jobs))
	for i, j := range jobs {
		j.id, j.mergeable, j.background = strconv.Itoa(random.Int()), random.IntN(2) == 0, random.IntN(4) == 0
		l := lanes[random.IntN(len(lanes))]
		l.Submit(j)
		l.Promote(jobs[max(0, i-random.IntN(8))])
		jobs[random.IntN(2*i+2)%len(jobs)].abandoned.Store(true)
		if i == closeAt {
			g.Close()
		}
		stats := g.Stats()
		require.LessOrEqual(t, stats.Running, g.cfg.MaxLoads)
		require.LessOrEqual(t, stats.Queued, g.cfg.MaxQueue)
		time.Sleep(time.Duration(random.IntN(4)) * ms)
	}
	served(jobs)
	time.Sleep(time.Minute)

	assert.LessOrEqual(t, db.peak.Load(), int64(g.cfg.MaxLoads))
	g.lock()
	defer g.unlock()
	assert.Equal(t, slots{limit: g.slots.limit}, g.slots)
	assert.Equal(t, slots{limit: g.background.limit}, g.background)
	assert.Zero(t, g.queued+g.unsettled.len+len(g.reclaiming))
	for _, l := range lanes {
		assert.Zero(t, l.state.loads+l.state.lenders+len(l.promotable))
	}
}
