package main

import (
	"context"
	"errors"

	rediscache "github.com/go-redis/cache/v9"
	"github.com/redis/go-redis/v9"

	"github.com/levee/levee"
)

// onceCache is go-redis/cache as in its README: Once, TinyLFU as the memory tier, and its own encoding,
// which is MessagePack with S2. A missing row is a nil value, which it stores as an empty one.
type onceCache[B any] struct {
	cache *rediscache.Cache
	redis redis.UniversalClient
	load  func(*rediscache.Item) (any, error)
}

func goRedisCache[B any]() contender[B] {
	open := func(_ context.Context, s setup[B]) (cache[B], error) {
		client := s.newClient()
		options := &rediscache.Options{Redis: client}
		if s.memory != off {
			options.LocalCache = rediscache.NewTinyLFU(int(s.memory), ttl)
		}
		return &onceCache[B]{rediscache.New(options), client, func(item *rediscache.Item) (any, error) {
			r, err := s.db.load(item.Ctx, redisKeys.id(item.Key))
			if errors.Is(err, levee.ErrNotFound) {
				return nil, nil
			}
			return &r, err
		}}, nil
	}
	return contender[B]{name: "go-redis/cache", role: peer, open: open, staleness: staleUntilTTL}
}

func (c *onceCache[B]) Get(ctx context.Context, id int64, into *row[B]) (int64, error) {
	const untouched = -1
	r := row[B]{ID: untouched}
	err := c.cache.Once(&rediscache.Item{Ctx: ctx, Key: redisKeys.key(id), Value: &r, TTL: ttl, Do: c.load})
	if err == nil && r.ID == untouched {
		err = levee.ErrNotFound
	}
	return r.deliver(into), err
}

func (c *onceCache[B]) Invalidate(ctx context.Context, id int64) error {
	return c.cache.Delete(ctx, redisKeys.key(id))
}

func (c *onceCache[B]) Close() { c.redis.Close() }
