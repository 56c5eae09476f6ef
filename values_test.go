package levee_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"math"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shopspring/decimal"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/levee/levee"
)

// fromEveryTier reads a value from the database, from memory and from Redis.
func fromEveryTier[V any](t *testing.T, clients [2]*levee.Client, name string, value V) []V {
	t.Helper()
	config := levee.Config[int, V]{Name: name, TTL: time.Hour, Load: func(context.Context, int) (V, error) { return value, nil }}
	first, second := newCache(t, clients[0], config), newCache(t, clients[1], config)
	var got []V
	for i, cache := range []*levee.Cache[int, V]{first, first, second} {
		result, err := cache.Lookup(t.Context(), 1)
		require.NoError(t, err)
		require.Equal(t, []levee.Tier{levee.TierDatabase, levee.TierMemory, levee.TierRedis}[i], result.Tier, name)
		got = append(got, result.Value)
	}
	return got
}

func survives[V any](t *testing.T, clients [2]*levee.Client, name string, value V) {
	t.Helper()
	assert.Equal(t, []V{value, value, value}, fromEveryTier(t, clients, name, value), name)
}

func TestValuesAreTheSameFromEveryTier(t *testing.T) {
	f := standalone(t)
	clients := [2]*levee.Client{f.open(), f.open()}
	type row struct {
		Big      uint64
		Bytes    string
		When     time.Time
		Note     sql.NullString
		Price    decimal.Decimal
		Secret   string `json:"-"`
		internal int
		None     []int
		Empty    []int
	}
	survives(t, clients, "row", row{
		Big: math.MaxUint64, Bytes: "\x00\xff", When: time.Date(2021, 12, 22, 18, 10, 39, 1, time.FixedZone("", 20700)),
		Note: sql.NullString{Valid: true}, Price: decimal.RequireFromString("19.990"), Secret: "s", internal: 1, Empty: []int{},
	})
	survives(t, clients, "empty string", "")
	survives(t, clients, "zero", 0)
	survives(t, clients, "empty list", []string{})
	survives(t, clients, "nil pointer", (*row)(nil))
	survives(t, clients, "nothing", struct{}{})

	message, err := structpb.NewStruct(map[string]any{"name": "Ada's", "tables": []any{1.0, nil}})
	require.NoError(t, err)
	for _, got := range fromEveryTier(t, clients, "protobuf", message) {
		assert.True(t, proto.Equal(message, got))
	}
}

type jsonCodec[V any] struct{}

func (jsonCodec[V]) Marshal(v V) ([]byte, error) { return json.Marshal(v) }
func (jsonCodec[V]) Unmarshal(data []byte) (v V, err error) {
	err = json.Unmarshal(data, &v)
	return v, err
}

func TestCallersShareNothingUnlessTheyAskTo(t *testing.T) {
	type menu = map[string][]int
	for name, edit := range map[string]func(*levee.Config[int, menu]){
		"default": func(*levee.Config[int, menu]) {},
		"codec":   func(c *levee.Config[int, menu]) { c.Codec = jsonCodec[menu]{} },
		"shared":  func(c *levee.Config[int, menu]) { c.Shared = true },
	} {
		t.Run(name, func(t *testing.T) {
			loaders := menu{"tea": {3}}
			config := levee.Config[int, menu]{Name: "menu", TTL: time.Hour, Load: func(context.Context, int) (menu, error) { return loaders, nil }}
			edit(&config)
			cache := newCache(t, newFleet(t, nil).open(), config)
			got, err := cache.Get(t.Context(), 1)
			require.NoError(t, err)
			looked, err := cache.Lookup(t.Context(), 1)
			require.NoError(t, err)
			many, err := cache.GetMany(t.Context(), []int{1})
			require.NoError(t, err)
			for _, m := range []menu{loaders, got, looked.Value, many[1]} {
				m["tea"][0]++
			}
			want := 3
			if config.Shared {
				want = 6
			}
			requireRead(t, cache, 1, menu{"tea": {want}})
		})
	}
}

func TestTwoShapesSideBySide(t *testing.T) {
	type before struct{ Name string }
	type after struct {
		Name    string
		Version int
	}
	f, db := standalone(t), newTable(1)
	older := newCache(t, f.open(), levee.Config[int, before]{
		Name: "shop", TTL: time.Hour,
		Load: func(ctx context.Context, id int) (before, error) {
			version, err := db.load(ctx, id)
			return before{strings.Repeat("a", version)}, err
		},
	})
	newer := newCache(t, f.open(), levee.Config[int, after]{
		Name: "shop", TTL: time.Hour,
		Load: func(ctx context.Context, id int) (after, error) {
			version, err := db.load(ctx, id)
			return after{strings.Repeat("a", version), version}, err
		},
	})
	for i, invalidate := range []func(context.Context, ...int) error{older.Invalidate, newer.Invalidate, older.Invalidate} {
		db.set(1, i+1)
		require.NoError(t, invalidate(t.Context(), 1))
		requireRead(t, older, 1, before{strings.Repeat("a", i+1)})
		requireRead(t, newer, 1, after{strings.Repeat("a", i+1), i + 1})
	}
	assert.Zero(t, f.logs.count("unreadable"))
}

func TestValueOverTheLimitIsReturnedButNotCached(t *testing.T) {
	f := standalone(t)
	client := f.open(func(o *levee.Options) { o.LoadTimeout = patience })
	var loads atomic.Int64
	cache := newCache(t, client, levee.Config[int, []byte]{
		Name: "blob", TTL: time.Hour,
		Load: func(_ context.Context, size int) ([]byte, error) { loads.Add(1); return make([]byte, size), nil },
	})
	for size, want := range map[int]int64{8<<20 - 16: 1, 8<<20 + 1: 2, 80 << 20: 2} {
		loads.Store(0)
		for range 2 {
			got, err := cache.Get(t.Context(), size)
			require.NoError(t, err)
			require.Len(t, got, size)
		}
		assert.Equal(t, want, loads.Load(), size)
	}
	assert.EqualValues(t, 4, cacheStats(client).Oversize)
	assert.Equal(t, 1, f.logs.count("over the limit"))
	assert.Len(t, f.connect().Keys(t.Context(), "*blob#*").Val(), 1)
}

// A login has several values for one text.
type login struct{ name [8]byte }

func (l login) MarshalText() ([]byte, error) { return []byte(strings.ToLower(string(l.name[:]))), nil }

func TestKeysWithOneTextAreOneEntry(t *testing.T) {
	db := newTable(1)
	cache := newCache(t, newFleet(t, nil).open(), levee.Config[login, int]{
		Name: "login", TTL: time.Hour, Load: func(ctx context.Context, _ login) (int, error) { return db.load(ctx, 1) },
	})
	upper, lower := login{[8]byte{'A'}}, login{[8]byte{'a'}}
	requireRead(t, cache, upper, 1)
	requireRead(t, cache, lower, 1)
	db.set(1, 2)
	require.NoError(t, cache.Invalidate(t.Context(), lower))
	requireRead(t, cache, upper, 2)
	requireRead(t, cache, lower, 2)
}

func TestHitsDoNotAllocate(t *testing.T) {
	type key struct {
		Tenant string
		ID     int64
	}
	cache := newCache(t, newFleet(t, nil).open(), levee.Config[key, shop]{
		Name: "shop", TTL: time.Hour,
		Tags: func(k key) []string { return []string{"tenant " + k.Tenant} },
		Load: func(_ context.Context, k key) (shop, error) {
			if k.ID == 0 {
				return shop{}, levee.ErrNotFound
			}
			return sampleShop(k.ID), nil
		},
	})
	for _, k := range []key{{"a", 1}, {"a", 0}} {
		assert.Zero(t, testing.AllocsPerRun(1000, func() { _, _ = cache.Get(t.Context(), k) }))
	}
}

func TestBypassNeitherReadsNorFills(t *testing.T) {
	db := newTable(3)
	config := db.config()
	config.LoadMany, config.Valid = db.loadMany, func(id int) bool { return id != 3 }
	cache := newCache(t, newFleet(t, nil).open(), config)
	requireRead(t, cache, 1, 1)

	db.set(1, 2) // uncommitted
	db.set(2, 2)
	tx := levee.Bypass(t.Context())
	got, err := cache.Get(tx, 1)
	require.NoError(t, err)
	assert.Equal(t, 2, got)
	rows, err := cache.GetMany(tx, []int{1, 2, 4, 3})
	require.NoError(t, err)
	assert.Equal(t, map[int]int{1: 2, 2: 2}, rows)
	assert.EqualValues(t, 3, db.queries.Load())

	db.set(1, 1) // rolled back
	db.set(2, 1)
	requireRead(t, cache, 1, 1)
	requireRead(t, cache, 2, 1)
}
