package main

import (
	"context"
	"errors"

	"github.com/redis/go-redis/v9"
	"github.com/viccon/sturdyc"

	"github.com/levee/levee"
)

// sturdyCache is sturdyc with its README's 10 shards and 10% eviction, missing records stored, go-redis as its
// distributed storage, and the sweep off, which its documentation advises for speed. It encodes as JSON, fills
// Redis in the background, and gives all callers the same value.
type sturdyCache[B any] struct {
	client  *sturdyc.Client[row[B]]
	storage sturdyStorage
	db      *database[B]
}

func sturdy[B any]() contender[B] {
	open := func(_ context.Context, s setup[B]) (cache[B], error) {
		entries, evict := int(s.memory), 10
		if s.memory == off { // shards with no room that may not evict keep nothing
			entries, evict = 1, 0
		}
		storage := sturdyStorage{s.newClient()}
		client := sturdyc.New[row[B]](entries, 10, ttl, evict,
			sturdyc.WithDistributedStorage(storage), sturdyc.WithMissingRecordStorage(), sturdyc.WithNoContinuousEvictions())
		return &sturdyCache[B]{client, storage, s.db}, nil
	}
	return contender[B]{name: "sturdyc", role: peer, open: open, staleness: staleUntilTTL}
}

func (c *sturdyCache[B]) Get(ctx context.Context, id int64, into *row[B]) (int64, error) {
	// GetOrFetch allocates even for a hit, so a hit is at its best through Get.
	key := redisKeys.key(id)
	if !c.db.empty() {
		if r, ok := c.client.Get(key); ok {
			return r.deliver(into), nil
		}
	}
	r, err := c.client.GetOrFetch(ctx, key, func(ctx context.Context) (row[B], error) {
		r, err := c.db.load(ctx, id)
		if errors.Is(err, levee.ErrNotFound) {
			err = sturdyc.ErrNotFound
		}
		return r, err
	})
	if errors.Is(err, sturdyc.ErrMissingRecord) {
		err = levee.ErrNotFound
	}
	return r.deliver(into), err
}

func (c *sturdyCache[B]) GetMany(ctx context.Context, ids []int64) (sum int64, err error) {
	rows, err := c.client.GetOrFetchBatch(ctx, redisKeys.keys(ids), func(key string) string { return key },
		func(ctx context.Context, keys []string) (map[string]row[B], error) {
			rows := make(map[string]row[B], len(keys))
			for _, key := range keys {
				r, err := c.db.load(ctx, redisKeys.id(key))
				if err != nil {
					return nil, err
				}
				rows[key] = r
			}
			return rows, nil
		})
	for _, r := range rows {
		sum += checksum(r.ID)
	}
	return sum, err
}

func (c *sturdyCache[B]) Invalidate(ctx context.Context, id int64) error {
	defer c.client.Delete(redisKeys.key(id))
	return c.storage.redis.Del(ctx, redisKeys.key(id)).Err()
}

func (c *sturdyCache[B]) Close() { c.storage.redis.Close() }

// sturdyStorage can't report errors. They show as loads or fills that a trial did not expect.
type sturdyStorage struct{ redis redis.UniversalClient }

func (s sturdyStorage) Get(ctx context.Context, key string) ([]byte, bool) {
	value, err := s.redis.Get(ctx, key).Bytes()
	return value, err == nil
}

func (s sturdyStorage) Set(ctx context.Context, key string, value []byte) {
	s.redis.Set(ctx, key, value, ttl)
}

func (s sturdyStorage) GetBatch(ctx context.Context, keys []string) map[string][]byte {
	records := make(map[string][]byte, len(keys))
	for i, value := range s.redis.MGet(ctx, keys...).Val() {
		if text, ok := value.(string); ok {
			records[keys[i]] = asBytes(text)
		}
	}
	return records
}

func (s sturdyStorage) SetBatch(ctx context.Context, records map[string][]byte) {
	pipe := s.redis.Pipeline()
	for key, value := range records {
		pipe.Set(ctx, key, value, ttl)
	}
	_, _ = pipe.Exec(ctx)
}
