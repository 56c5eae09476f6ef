package levee_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/levee/levee"
)

// lateNews opens an instance that runs what is in beforeNews when it has a record of the log in hand,
// before it applies it: Redis has had the delete, and its own memory has not.
func lateNews(f *fleet, beforeNews *atomic.Pointer[func()]) *levee.Client {
	return f.open(f.hooked(func(cmd redis.Cmder, send func() error) error {
		err := send()
		if read, ok := cmd.(*redis.XStreamSliceCmd); ok && len(read.Val()) > 0 {
			if run := beforeNews.Swap(nil); run != nil {
				(*run)()
			}
		}
		return err
	}))
}

func TestValueMadeFromAnotherCacheIsNotStale(t *testing.T) {
	f, db := standalone(t), newTable(1)
	var beforeNews atomic.Pointer[func()]
	layers := func(client *levee.Client) (rows, pages *levee.Cache[int, int]) {
		rows = newCache(t, client, db.config())
		return rows, newCache(t, client, levee.Config[int, int]{Name: "page", TTL: time.Hour, Load: rows.Get})
	}
	writer := f.open()
	rows, pages := layers(writer)
	otherRows, otherPages := layers(lateNews(f, &beforeNews))
	requireRead(t, otherRows, 1, 1)

	var raced int
	beforeNews.Store(new(func() { raced, _ = otherPages.Get(t.Context(), 1) }))
	db.set(1, 2)
	require.NoError(t, writer.Invalidate(t.Context(), rows.Ref(1), pages.Ref(1)))
	require.Nil(t, beforeNews.Load())
	requireRead(t, pages, 1, 2)
	requireRead(t, otherPages, 1, 2)
	assert.Equal(t, 1, raced, "the page was made from the old row")
}

func TestReplicaReadBeforeTheNewsIsNotKept(t *testing.T) {
	f, primary, replica := standalone(t), newTable(1), newTable(1)
	var beforeNews atomic.Pointer[func()]
	cache := newCache(t, lateNews(f, &beforeNews), levee.Config[int, int]{
		Name: "row", TTL: time.Hour, SourceLag: time.Minute,
		Load: func(ctx context.Context, id int) (int, error) {
			if levee.RecentlyWritten(ctx) {
				return primary.load(ctx, id)
			}
			return replica.load(ctx, id)
		},
	})
	beforeNews.Store(new(func() { _, _ = cache.Get(t.Context(), 1) }))
	primary.set(1, 2)
	require.NoError(t, f.open().Invalidate(t.Context(), cache.Ref(1)))
	require.EqualValues(t, 1, replica.queries.Load())
	requireRead(t, cache, 1, 2)
}

func TestBatchLoaderReadsItsOwnCache(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		var depths *levee.Cache[int, int]
		depths = newCache(t, f.open(), levee.Config[int, int]{
			Name: "depth", TTL: time.Hour,
			LoadMany: func(ctx context.Context, nodes []int) (map[int]int, error) {
				rows := map[int]int{1: 0}
				for _, node := range nodes {
					if node > 1 {
						parent, err := depths.Get(ctx, node/2)
						if rows[node] = parent + 1; err != nil {
							return nil, err
						}
					}
				}
				return rows, nil
			},
		})
		rows, err := depths.GetMany(t.Context(), []int{1, 2, 4, 5})
		require.NoError(t, err)
		assert.Equal(t, map[int]int{1: 0, 2: 1, 4: 2, 5: 2}, rows)
	})
}

func TestBatchLoaderThatFansOutStaysInItsSlot(t *testing.T) {
	db := newTable(200)
	db.delay = time.Millisecond
	var cache *levee.Cache[int, int]
	config := db.config()
	config.LoadMany = func(ctx context.Context, keys []int) (map[int]int, error) {
		inParallel(len(keys), func(i int) { _, _ = cache.Get(ctx, 100+keys[i]) })
		return db.loadMany(ctx, keys)
	}
	cache = newCache(t, newFleet(t, nil).open(), config)
	_, err := cache.GetMany(t.Context(), ids(1, 20))
	require.NoError(t, err)
	assert.EqualValues(t, 1, db.mostAtOnce.Load())
}

func TestIndexAskedInAnotherCaseIsNotFoundOnce(t *testing.T) {
	db := newTable(1)
	client := newFleet(t, nil).open()
	rows := newCache(t, client, db.config())
	codes, err := levee.NewIndex(rows, levee.IndexConfig[string, int, int]{
		Name:   "code",
		Load:   func(context.Context, string) (int, error) { return 1, nil }, // the database ignores case
		Column: func(int) string { return "ada" },
	})
	require.NoError(t, err)
	for range 100 {
		_, err = codes.Get(t.Context(), "Ada")
		require.ErrorIs(t, err, levee.ErrNotFound)
	}
	assert.EqualValues(t, 1, client.Stats().Invalidations)
	assert.EqualValues(t, 2, db.queries.Load())
}
