// Package tutorial is the code of docs/tutorial.md. It runs on testing/synctest's clock and with no Redis,
// which is also how to unit-test code that uses Levee.
package tutorial

import (
	"bytes"
	"context"
	"errors"
	"os"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/levee/levee"
)

func TestRename(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, err := levee.Open(levee.Options{})
		require.NoError(t, err)
		defer client.Close()
		store := newStore()
		shops, err := levee.New(client, levee.Config[int64, Shop]{Name: "shop", TTL: 30 * time.Minute, Load: store.Shop})
		require.NoError(t, err)

		ctx := t.Context()
		_, err = shops.Get(ctx, 42)
		require.NoError(t, err)
		err = client.Write(ctx, func(ctx context.Context) error {
			return store.Rename(ctx, 42, "Coffee House")
		}, shops.Ref(42))
		require.NoError(t, err)

		shop, err := shops.Get(ctx, 42)
		require.NoError(t, err)
		require.Equal(t, "Coffee House", shop.Name)

		time.Sleep(30 * time.Minute) // takes no real time
		result, err := shops.Lookup(ctx, 42)
		require.NoError(t, err)
		require.Equal(t, levee.TierDatabase, result.Tier)
	})
}

// step returns the cache's settings after n steps of the tutorial.
func step(n int, store *Store) levee.Config[int64, Shop] {
	config := levee.Config[int64, Shop]{
		Name: "shop",
		TTL:  30 * time.Minute,
		Load: store.Shop,
	}
	if n >= 2 {
		config.Valid = func(id int64) bool { return id > 0 }
	}
	if n >= 3 {
		config.Keys = store.ShopIDs
	}
	if n >= 4 {
		config.LoadMany = store.Shops
	}
	return config
}

// traffic is 1,000 callers who each read a hot shop, a shop of their own, an impossible id and a missing one.
func traffic(t *testing.T, get func(context.Context, int64) (Shop, error)) {
	for _, id := range []func(caller int64) int64{
		func(int64) int64 { return 1 },
		func(caller int64) int64 { return 1 + caller },
		func(caller int64) int64 { return -1 - caller },
		func(caller int64) int64 { return 1_000_000 + caller },
	} {
		var callers sync.WaitGroup
		for caller := range int64(1000) {
			callers.Go(func() {
				if _, err := get(t.Context(), id(caller)); err != nil && !errors.Is(err, levee.ErrNotFound) {
					t.Error(err)
				}
			})
			synctest.Wait() // one after another within the same instant, so the counts are exact
		}
		callers.Wait()
	}
}

func TestTutorialCountsAreTrue(t *testing.T) {
	page, err := os.ReadFile("../../docs/tutorial.md")
	require.NoError(t, err)
	for n := range 5 {
		var claim string
		synctest.Test(t, func(t *testing.T) {
			client, err := levee.Open(levee.Options{})
			require.NoError(t, err)
			defer client.Close()
			store := newStore()
			get := store.Shop
			if n > 0 {
				shops, err := levee.New(client, step(n, store))
				require.NoError(t, err)
				require.NoError(t, shops.Ready(t.Context()))
				get = shops.Get
			}
			traffic(t, get)
			claim = "**" + strconv.Itoa(store.queries) + " queries, " + strconv.Itoa(store.mostAtOnce) + " at once.**"
		})
		if !bytes.Contains(page, []byte(claim)) {
			t.Errorf("step %d should say %s", n, claim)
		}
	}
}
