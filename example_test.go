package levee_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"iter"
	"log"
	"strconv"
	"strings"
	"time"

	"github.com/levee/levee"
)

// The examples run with no Redis, as a unit test would. Options.Redis is all that a fleet adds.

type Shop struct {
	ID   int64
	Name string
}

// Store stands in for a database with shops 1 and 2.
type Store struct{ names map[int64]string }

func NewStore() *Store { return &Store{names: map[int64]string{1: "Tea House", 2: "Noodle Bar"}} }

func (s *Store) Shop(_ context.Context, id int64) (Shop, error) {
	if name, ok := s.names[id]; ok {
		return Shop{ID: id, Name: name}, nil
	}
	return Shop{}, sql.ErrNoRows
}

func (s *Store) Shops(ctx context.Context, ids []int64) (map[int64]Shop, error) {
	shops := make(map[int64]Shop)
	for _, id := range ids {
		if shop, err := s.Shop(ctx, id); err == nil {
			shops[id] = shop
		}
	}
	return shops, nil
}

func (s *Store) ShopIDs(context.Context) iter.Seq2[int64, error] {
	return func(yield func(int64, error) bool) { _ = yield(1, nil) && yield(2, nil) }
}

func (s *Store) Rename(_ context.Context, id int64, name string) error {
	s.names[id] = name
	return nil
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	ctx, store := context.Background(), NewStore()

	client, err := levee.Open(levee.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	shops, err := levee.New(client, levee.Config[int64, Shop]{Name: "shop", TTL: 30 * time.Minute, Load: store.Shop})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(shops.Get(ctx, 1))

	err = client.Write(ctx, func(ctx context.Context) error { return store.Rename(ctx, 1, "Coffee House") }, shops.Ref(1))
	if err != nil && !errors.Is(err, levee.ErrPending) {
		log.Fatal(err)
	}
	fmt.Println(shops.Get(ctx, 1))

	_, err = shops.Get(ctx, 3)
	fmt.Println(errors.Is(err, levee.ErrNotFound))
	// Output:
	// {1 Tea House} <nil>
	// {1 Coffee House} <nil>
	// true
}

func ExampleCache_GetFunc() {
	ctx, store, client := context.Background(), NewStore(), must(levee.Open(levee.Options{}))
	defer client.Close()

	shops := must(levee.New(client, levee.Config[int64, Shop]{Name: "shop", TTL: time.Hour}))
	id := int64(2)
	shop, err := shops.GetFunc(ctx, id, func(ctx context.Context) (Shop, error) {
		return store.Shop(ctx, id)
	})
	fmt.Println(shop, err)
	// Output: {2 Noodle Bar} <nil>
}

func ExampleCache_GetMany() {
	ctx, store, client := context.Background(), NewStore(), must(levee.Open(levee.Options{}))
	defer client.Close()

	shops := must(levee.New(client, levee.Config[int64, Shop]{Name: "shop", TTL: time.Hour, LoadMany: store.Shops}))
	fmt.Println(shops.GetMany(ctx, []int64{1, 2, 3}))
	fmt.Println(client.Stats().Caches[0].Queries.Count, "query")
	// Output:
	// map[1:{1 Tea House} 2:{2 Noodle Bar}] <nil>
	// 1 query
}

func ExampleCache_Lookup() {
	ctx, store, client := context.Background(), NewStore(), must(levee.Open(levee.Options{}))
	defer client.Close()

	shops := must(levee.New(client, levee.Config[int64, Shop]{
		Name: "shop", TTL: time.Hour, Load: store.Shop,
		Valid: func(id int64) bool { return id > 0 },
	}))
	for _, id := range []int64{1, 1, -1} {
		result, err := shops.Lookup(ctx, id)
		fmt.Println(result.Tier, err)
	}
	// Output:
	// database <nil>
	// memory <nil>
	// key check levee: cache "shop": not found
}

func ExampleCache_Warm() {
	ctx, store, client := context.Background(), NewStore(), must(levee.Open(levee.Options{}))
	defer client.Close()

	shops := must(levee.New(client, levee.Config[int64, Shop]{Name: "shop", TTL: time.Hour, LoadMany: store.Shops}))
	check(shops.Warm(ctx, []int64{1, 2}, func(done int) { fmt.Println(done, "warmed") }))
	fmt.Println(must(shops.Lookup(ctx, 2)).Tier)
	// Output:
	// 2 warmed
	// memory
}

func ExampleCache_Refresh() {
	ctx, store, client := context.Background(), NewStore(), must(levee.Open(levee.Options{}))
	defer client.Close()

	shops := must(levee.New(client, levee.Config[int64, Shop]{Name: "shop", TTL: time.Hour, Load: store.Shop}))
	check(store.Rename(ctx, 1, "Coffee House"))
	check(shops.Refresh(ctx, 1))
	result := must(shops.Lookup(ctx, 1))
	fmt.Println(result.Value.Name, "from", result.Tier)
	// Output: Coffee House from memory
}

func ExampleConfig_filter() {
	ctx, store, client := context.Background(), NewStore(), must(levee.Open(levee.Options{}))
	defer client.Close()

	shops := must(levee.New(client, levee.Config[int64, Shop]{Name: "shop", TTL: time.Hour, Load: store.Shop, Keys: store.ShopIDs}))
	check(shops.Ready(ctx))
	for id := range int64(10_000) {
		_, _ = shops.Get(ctx, 1000+id)
	}
	fmt.Println(client.Stats().Caches[0].Reads[levee.TierFilter] > 9900)
	// Output: true
}

func ExampleConfig_serveStale() {
	ctx, store, client := context.Background(), NewStore(), must(levee.Open(levee.Options{}))
	defer client.Close()

	shops := must(levee.New(client, levee.Config[int64, Shop]{
		Name: "shop", TTL: 10 * time.Millisecond, ServeStale: time.Hour, Load: store.Shop,
	}))
	must(shops.Get(ctx, 1))
	time.Sleep(10 * time.Millisecond)
	result := must(shops.Lookup(ctx, 1)) // returns at once, and has the row reloaded
	fmt.Println(result.Value.Name, result.Stale)
	// Output: Tea House true
}

func ExampleConfig_fallback() {
	ctx, client := context.Background(), must(levee.Open(levee.Options{}))
	defer client.Close()

	ratings := must(levee.New(client, levee.Config[int64, string]{
		Name: "rating", TTL: time.Hour,
		Load:     func(context.Context, int64) (string, error) { return "", sql.ErrConnDone },
		Fallback: func(context.Context, int64, error) (string, error) { return "not rated", nil },
	}))
	result := must(ratings.Lookup(ctx, 1))
	fmt.Println(result.Value, "from", result.Tier)
	// Output: not rated from fallback
}

func ExampleConfig_codec() {
	ctx, client := context.Background(), must(levee.Open(levee.Options{}))
	defer client.Close()

	// The default codec refuses interface types, since it could not bring them back as they were.
	settings := must(levee.New(client, levee.Config[string, map[string]any]{
		Name: "settings", TTL: time.Hour, Codec: jsonCodec[map[string]any]{},
		Load: func(context.Context, string) (map[string]any, error) { return map[string]any{"dark": true}, nil },
	}))
	fmt.Println(settings.Get(ctx, "theme"))
	// Output: map[dark:true] <nil>
}

func ExampleTag() {
	ctx, client := context.Background(), must(levee.Open(levee.Options{}))
	defer client.Close()

	type Page struct{ TypeID, Number int }
	typeTag := func(id int) string { return "type:" + strconv.Itoa(id) }
	pages := must(levee.New(client, levee.Config[Page, []int64]{
		Name: "shop-page", TTL: time.Hour,
		Tags: func(p Page) []string { return []string{typeTag(p.TypeID)} },
		Load: func(_ context.Context, p Page) ([]int64, error) {
			fmt.Println("loading", p)
			return []int64{1, 2}, nil
		},
	}))
	must(pages.Get(ctx, Page{7, 1}))
	must(pages.Get(ctx, Page{8, 1}))
	check(client.Invalidate(ctx, levee.Tag(typeTag(7))))
	must(pages.Get(ctx, Page{7, 1}))
	must(pages.Get(ctx, Page{8, 1}))
	// Output:
	// loading {7 1}
	// loading {8 1}
	// loading {7 1}
}

func ExampleNewIndex() {
	ctx, store, client := context.Background(), NewStore(), must(levee.Open(levee.Options{}))
	defer client.Close()

	shops := must(levee.New(client, levee.Config[int64, Shop]{Name: "shop", TTL: time.Hour, Load: store.Shop}))
	byName := must(levee.NewIndex(shops, levee.IndexConfig[string, int64, Shop]{
		Name:   "shop-name",
		Column: func(shop Shop) string { return strings.ToLower(shop.Name) },
		Load: func(_ context.Context, name string) (int64, error) {
			for id, candidate := range store.names {
				if strings.EqualFold(candidate, name) {
					return id, nil
				}
			}
			return 0, sql.ErrNoRows
		},
	}))
	fmt.Println(byName.Get(ctx, "tea house"))

	rename := func(ctx context.Context) error { return store.Rename(ctx, 1, "Coffee House") }
	check(client.Write(ctx, rename, shops.Ref(1), byName.Ref("coffee house")))
	fmt.Println(byName.Get(ctx, "tea house"))
	fmt.Println(byName.Get(ctx, "coffee house"))
	// Output:
	// {1 Tea House} <nil>
	// {0 } levee: cache "shop-name": not found
	// {1 Coffee House} <nil>
}

func ExampleRecentlyWritten() {
	ctx, client := context.Background(), must(levee.Open(levee.Options{}))
	defer client.Close()
	primary, replica := NewStore(), NewStore()

	shops := must(levee.New(client, levee.Config[int64, Shop]{
		Name: "shop", TTL: time.Hour, SourceLag: time.Minute,
		Load: func(ctx context.Context, id int64) (Shop, error) {
			if levee.RecentlyWritten(ctx) {
				return primary.Shop(ctx, id)
			}
			return replica.Shop(ctx, id)
		},
	}))
	check(client.Write(ctx, func(ctx context.Context) error { return primary.Rename(ctx, 1, "Coffee House") }, shops.Ref(1)))
	fmt.Println(shops.Get(ctx, 1))
	// Output: {1 Coffee House} <nil>
}

func ExampleBypass() {
	ctx, store, client := context.Background(), NewStore(), must(levee.Open(levee.Options{}))
	defer client.Close()

	shops := must(levee.New(client, levee.Config[int64, Shop]{Name: "shop", TTL: time.Hour, Load: store.Shop}))
	must(shops.Get(ctx, 1))
	check(store.Rename(ctx, 1, "Not committed yet"))
	fmt.Println(must(shops.Get(levee.Bypass(ctx), 1)).Name)
	fmt.Println(must(shops.Get(ctx, 1)).Name)
	// Output:
	// Not committed yet
	// Tea House
}
