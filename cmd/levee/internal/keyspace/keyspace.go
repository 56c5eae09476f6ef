// Package keyspace walks the primaries of a Redis deployment, and their keys.
package keyspace

import (
	"context"
	"fmt"
	"sync"

	"github.com/redis/go-redis/v9"
)

// scanPage is how many keys one SCAN looks at: about a millisecond of the server's time.
const scanPage = 1000

// EachPrimary calls visit for one primary at a time, and returns the first error.
func EachPrimary(ctx context.Context, rdb redis.UniversalClient, visit func(*redis.Client) error) error {
	switch client := rdb.(type) {
	case *redis.Client:
		return visit(client)
	case *redis.ClusterClient:
		var turn sync.Mutex
		return client.ForEachMaster(ctx, func(_ context.Context, primary *redis.Client) error {
			turn.Lock()
			defer turn.Unlock()
			return visit(primary)
		})
	default:
		return fmt.Errorf("can't list the primaries of a %T", rdb)
	}
}

// Scan calls visit with each page of the keys that match a glob pattern, on every primary. A key may come twice.
func Scan(ctx context.Context, rdb redis.UniversalClient, pattern string, visit func(keys []string) error) error {
	return EachPrimary(ctx, rdb, func(primary *redis.Client) error {
		for cursor := uint64(0); ; {
			keys, next, err := primary.Scan(ctx, cursor, pattern, scanPage).Result()
			if err == nil && len(keys) > 0 {
				err = visit(keys)
			}
			if cursor = next; err != nil || cursor == 0 {
				return err
			}
		}
	})
}
