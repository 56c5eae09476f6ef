package levee

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/levee/levee/internal/tally"
)

// tier is a Tier as an index.
type tier uint8

const (
	nowhere tier = iota
	atKeyCheck
	atMemory
	atFilter
	atRedis
	atDatabase
	atFallback
)

var tiers = [...]Tier{
	atKeyCheck: TierKeyCheck, atMemory: TierMemory, atFilter: TierFilter,
	atRedis: TierRedis, atDatabase: TierDatabase, atFallback: TierFallback,
}

var latencyBounds = [...]time.Duration{
	250 * time.Microsecond, 500 * time.Microsecond, time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond,
	10 * time.Millisecond, 25 * time.Millisecond, 50 * time.Millisecond, 100 * time.Millisecond, 250 * time.Millisecond,
	500 * time.Millisecond, time.Second, 2500 * time.Millisecond, 5 * time.Second, 10 * time.Second,
}

type clientCounts struct{ invalidations, unconfirmed atomic.Uint64 }

type cacheCounts struct {
	reads           [len(tiers)]tally.Counter
	notFound, stale tally.Counter
	hot             tally.Hot

	failed, refreshes, oversize, forgotten, unannounced atomic.Uint64

	loadedKeys, queryErrors atomic.Uint64
	queryTime               atomic.Int64
	queries                 [len(latencyBounds) + 1]atomic.Uint64 // by latency
}

func (c *cacheCounts) query(keys int, took time.Duration, err error) {
	bucket, _ := slices.BinarySearch(latencyBounds[:], took)
	c.queries[bucket].Add(1)
	c.queryTime.Add(int64(max(took, 0)))
	c.loadedKeys.Add(uint64(keys))
	if err != nil {
		c.queryErrors.Add(1)
	}
}
