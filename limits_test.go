package levee_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/levee/levee"
)

func TestLimitsOfAConfig(t *testing.T) {
	const year = 365 * 24 * time.Hour
	f, db := standalone(t), newTable(1)
	f.namespace = strings.Repeat("n", 128)
	config := db.config()
	config.Name, config.TTL, config.ServeStale = strings.Repeat("é", 64), year-time.Hour, time.Hour
	caches := instances(f, 2, config)
	requireRead(t, caches[0], 1, 1)
	assert.Equal(t, levee.TierRedis, requireRead(t, caches[1], 1, 1))
	db.set(1, 2)
	require.NoError(t, caches[0].Invalidate(t.Context(), 1))
	requireRead(t, caches[1], 1, 2)

	client := newFleet(t, nil).open()
	_, err := levee.New(client, levee.Config[int, int]{Name: config.Name + "x", TTL: time.Hour})
	require.ErrorContains(t, err, "1 to 128 bytes")
	config.ServeStale++
	_, err = levee.New(client, config)
	require.ErrorContains(t, err, "365 days")
}

func TestLongestKeyWithMostTagsGoesThroughRedis(t *testing.T) {
	f, db := standalone(t), newTable(1)
	key, tags := strings.Repeat("k", 1024), make([]string, 64)
	for i := range tags {
		tags[i] = strings.Repeat(string(rune('0'+i)), 1024)
	}
	caches := instances(f, 2, levee.Config[string, int]{
		Name: "row", TTL: time.Hour,
		Load: func(ctx context.Context, _ string) (int, error) { return db.load(ctx, 1) },
		Tags: func(string) []string { return tags },
	})
	writer := f.open()
	for i, changed := range []levee.Ref{{}, caches[0].Ref(key), levee.Tag(tags[63])} {
		db.set(1, i+1)
		require.NoError(t, writer.Invalidate(t.Context(), changed))
		requireRead(t, caches[0], key, i+1)
		assert.Equal(t, levee.TierRedis, requireRead(t, caches[1], key, i+1))
	}
}

func TestLimitsOfTheGate(t *testing.T) {
	const queue, batch, extra = 10_000, 500, 100
	inBubble(t, func(t *testing.T, f *fleet) {
		db := newTable(1 + queue + extra)
		config, largest := db.config(), 0
		config.LoadMany = func(ctx context.Context, ids []int) (map[int]int, error) {
			largest = max(largest, len(ids))
			return db.loadMany(ctx, ids)
		}
		cache := newCache(t, f.open(func(o *levee.Options) { o.MaxLoads = 1 }), config)
		held := db.pauseNext(t)
		asyncGet(t.Context(), cache, 1)
		<-held.reached

		var refused atomic.Int64
		reads := make([]*future[int], queue+extra)
		for i := range reads {
			reads[i] = async(func() (int, error) {
				version, err := cache.Get(t.Context(), 2+i)
				if err != nil && assert.ErrorIs(t, err, levee.ErrOverloaded) {
					refused.Add(1)
				}
				return version, err
			})
		}
		synctest.Wait()
		assert.EqualValues(t, extra, refused.Load(), "those past the queue are refused at once")
		held.resume()
		for _, read := range reads {
			<-read.done
		}
		assert.EqualValues(t, extra, refused.Load(), "and those in it are served")
		assert.Equal(t, batch, largest)
	})
}
