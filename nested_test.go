package levee_test

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/levee/levee"
	"github.com/levee/levee/internal/testenv"
)

// A newsDesk is a go-redis hook on an instance's reads of the log.
type newsDesk struct {
	hook
	// before runs once, when the instance has a record in hand: Redis has had the delete, and its memory has not.
	before atomic.Pointer[func()]
	// applied is closed when the instance first acknowledges a record, which it does in a pipeline with a read.
	applied chan struct{}
	once    sync.Once
}

func lateNews(f *fleet) (*levee.Client, *newsDesk) {
	desk := &newsDesk{applied: make(chan struct{})}
	desk.hook = func(cmd redis.Cmder, send func() error) error {
		err := send()
		if read, ok := cmd.(*redis.XStreamSliceCmd); ok && len(read.Val()) > 0 && strings.HasSuffix(read.Val()[0].Stream, "log") {
			if run := desk.before.Swap(nil); run != nil {
				(*run)()
			}
		}
		return err
	}
	rdb := f.connect()
	rdb.AddHook(desk)
	return f.open(func(o *levee.Options) { o.Redis = rdb }), desk
}

func (d *newsDesk) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		last := cmds[len(cmds)-1]
		if last.Name() == "xread" {
			d.once.Do(func() { close(d.applied) })
		}
		return d.hook(last, func() error { return next(ctx, cmds) })
	}
}

func TestValueMadeFromAnotherCacheIsNotStale(t *testing.T) {
	f, db := standalone(t), newTable(1)
	other, news := lateNews(f)
	writer := f.open()
	rows, pages, _ := chain(t, writer, db, nil)
	otherRows, otherPages, _ := chain(t, other, db, nil)
	requireRead(t, otherRows, 1, 1)

	var raced int
	news.before.Store(new(func() { raced, _ = otherPages.Get(t.Context(), 1) }))
	db.set(1, 2)
	require.NoError(t, writer.Invalidate(t.Context(), rows.Ref(1), pages.Ref(1)))
	require.Nil(t, news.before.Load())
	requireRead(t, pages, 1, 2)
	requireRead(t, otherPages, 1, 2)
	assert.Equal(t, 1, raced, "the page was made from the old row")
}

// chain returns the rows of db, pages made from rows, and books made from pages. Each book's loader calls loaded.
func chain(t *testing.T, client *levee.Client, db *table, loaded func()) (rows, pages, books *levee.Cache[int, int]) {
	rows = newCache(t, client, db.config())
	pages = newCache(t, client, levee.Config[int, int]{Name: "page", TTL: time.Hour, Load: rows.Get})
	return rows, pages, newCache(t, client, levee.Config[int, int]{
		Name: "book", TTL: time.Hour,
		Load: func(ctx context.Context, id int) (int, error) {
			defer loaded()
			return pages.Get(ctx, id)
		},
	})
}

// One instance makes an old page in the first round, and another an old book from it in the second.
func TestChainAcrossInstancesIsNotStale(t *testing.T) {
	for _, slowBook := range []bool{false, true} {
		f, db := standalone(t), newTable(1)
		pager, pagerNews := lateNews(f)
		binder, binderNews := lateNews(f)
		var held atomic.Pointer[pause]
		writer := f.open()
		rows, pages, books := chain(t, writer, db, func() {})
		pagerRows, pagerPages, _ := chain(t, pager, db, func() {})
		_, binderPages, binderBooks := chain(t, binder, db, func() { held.Swap(nil).wait() })
		requireRead(t, pagerRows, 1, 1)

		var raced *future[int]
		bound := newPause(t)
		pagerNews.before.Store(new(func() {
			_, _ = pagerPages.Get(t.Context(), 1)
			<-binderNews.applied
			_, _ = binderPages.Get(t.Context(), 1)
			binderNews.before.Store(new(func() {
				held.Store(bound)
				raced = asyncGet(t.Context(), binderBooks, 1)
				if <-bound.reached; !slowBook {
					bound.resume()
					<-raced.done
				}
			}))
		}))
		db.set(1, 2)
		require.NoError(t, writer.Invalidate(t.Context(), rows.Ref(1), pages.Ref(1), books.All()))
		<-bound.reached
		bound.resume()
		<-raced.done
		assert.Equal(t, 1, raced.value, "the book was made from the old page")
		requireRead(t, books, 1, 2)
		requireRead(t, binderBooks, 1, 2)
	}
}

func TestOldValueFromAMemberThatThenStallsIsNotKept(t *testing.T) {
	f, db := standalone(t), newTable(1)
	other, news := lateNews(f)
	writer := f.open()
	rows, pages, _ := chain(t, writer, db, nil)
	otherRows, otherPages, _ := chain(t, other, db, nil)
	requireRead(t, otherRows, 1, 1)

	stall, raced := newPause(t), 0
	news.before.Store(new(func() {
		raced, _ = otherPages.Get(t.Context(), 1)
		stall.wait()
	}))
	db.set(1, 2)
	require.NoError(t, writer.Invalidate(t.Context(), rows.Ref(1), pages.Ref(1)))
	<-stall.reached
	assert.Equal(t, 1, raced, "the page was made from the old row")
	requireRead(t, pages, 1, 2)
}

func TestLagDoesNotAddUpWhileCutOff(t *testing.T) {
	server, db := testenv.Redis(t), newTable(1)
	client, network := newFleet(t, server).behindProxy(server, func(o *levee.Options) { o.MaxLag = time.Hour })
	rows, pages, _ := chain(t, client, db, nil)
	network.Cut()
	eventually(t, func() bool { return client.Stats().State == levee.StateCutOff })
	requireRead(t, rows, 1, 1)
	db.set(1, 2)
	requireRead(t, rows, 1, 1)
	requireRead(t, pages, 1, 2)
}

func TestValueMadeFromALaggingReplicaIsNotKeptPastTheLag(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fleet) {
		client, replica := f.open(), newTable(1)
		config := replica.config()
		config.SourceLag = time.Second
		rows := newCache(t, client, config)
		pages := newCache(t, client, levee.Config[int, int]{Name: "page", TTL: time.Hour, Load: rows.Get})
		require.NoError(t, client.Invalidate(t.Context(), rows.Ref(1), pages.Ref(1)))
		requireRead(t, pages, 1, 1)
		replica.set(1, 2)
		time.Sleep(2 * time.Second)
		requireRead(t, pages, 1, 2)
	})
}

func TestTooDeepAChainIsNotCached(t *testing.T) {
	const limit = 16
	f := standalone(t)
	var depths *levee.Cache[int, int]
	depths = newCache(t, f.open(), levee.Config[int, int]{
		Name: "depth", TTL: time.Hour,
		Load: func(ctx context.Context, node int) (int, error) {
			if node == 0 {
				return 0, nil
			}
			parent, err := depths.Get(ctx, node-1)
			return parent + 1, err
		},
	})
	requireRead(t, depths, 300, 300)
	assert.Equal(t, levee.TierMemory, requireRead(t, depths, limit, limit))
	for _, node := range []int{limit + 1, 256, 300} {
		assert.Equal(t, levee.TierDatabase, requireRead(t, depths, node, node))
	}
	assert.Equal(t, 1, f.logs.count("too many levels"))
	require.NoError(t, f.open().Invalidate(t.Context(), depths.All()))
	assert.Equal(t, levee.TierDatabase, requireRead(t, depths, limit, limit))
}

func TestReplicaReadBeforeTheNewsIsNotKept(t *testing.T) {
	f, primary, replica := standalone(t), newTable(1), newTable(1)
	other, news := lateNews(f)
	cache := newCache(t, other, levee.Config[int, int]{
		Name: "row", TTL: time.Hour, SourceLag: time.Minute,
		Load: func(ctx context.Context, id int) (int, error) {
			if levee.RecentlyWritten(ctx) {
				return primary.load(ctx, id)
			}
			return replica.load(ctx, id)
		},
	})
	news.before.Store(new(func() { _, _ = cache.Get(t.Context(), 1) }))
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
