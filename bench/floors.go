package main

import (
	"context"
	"errors"

	"github.com/maypok86/otter/v2"
	"github.com/redis/go-redis/v9"
)

// bareRedis is cache-aside by hand on go-redis, with no memory tier and no guard of any kind.
type bareRedis[B any] struct {
	format[B]
	redis redis.UniversalClient
	db    *database[B]
}

func bareJSON[B any]() contender[B] { return bareWith("bare GET, JSON", jsonFormat[B]()) }
func bareFast[B any]() contender[B] { return bareWith("bare GET, Levee's codec", fastFormat[B]()) }

func bareWith[B any](name string, f format[B]) contender[B] {
	return contender[B]{name: name, role: reference, open: func(_ context.Context, s setup[B]) (cache[B], error) {
		return &bareRedis[B]{f, s.newClient(), s.db}, nil
	}}
}

func (c *bareRedis[B]) Get(ctx context.Context, id int64, into *row[B]) (int64, error) {
	var r row[B]
	data, err := c.redis.Get(ctx, redisKeys.key(id)).Result()
	switch {
	case errors.Is(err, redis.Nil):
		err = c.fill(ctx, c.redis, id, &r)
	case err == nil:
		err = c.decode(data, &r)
	}
	return r.deliver(into), err
}

func (c *bareRedis[B]) fill(ctx context.Context, to redis.Cmdable, id int64, r *row[B]) (err error) {
	if *r, err = c.db.load(ctx, id); err != nil {
		return err
	}
	data, err := c.encode(r)
	if err != nil {
		return err
	}
	return to.Set(ctx, redisKeys.key(id), data, ttl).Err()
}

func (c *bareRedis[B]) GetMany(ctx context.Context, ids []int64) (sum int64, err error) {
	values, err := c.redis.MGet(ctx, redisKeys.keys(ids)...).Result()
	if err != nil {
		return 0, err
	}
	rows, fills := make([]row[B], len(ids)), c.redis.Pipeline()
	for i, value := range values {
		if data, ok := value.(string); ok {
			err = c.decode(data, &rows[i])
		} else {
			err = c.fill(ctx, fills, ids[i], &rows[i])
		}
		if err != nil {
			return 0, err
		}
		sum += checksum(rows[i].ID)
	}
	_, err = fills.Exec(ctx) // sends nothing if there are none
	return sum, err
}

func (c *bareRedis[B]) Invalidate(ctx context.Context, id int64) error {
	return c.redis.Del(ctx, redisKeys.key(id)).Err()
}

func (c *bareRedis[B]) Close() { c.redis.Close() }

// otterCache is otter alone, bounded in size. With expiry it reads the clock on a hit, as any cache with a TTL must.
type otterCache[B any] struct {
	rows *otter.Cache[int64, row[B]]
	db   *database[B]
}

func bareOtter[B any](name string, expiry otter.ExpiryCalculator[int64, row[B]]) contender[B] {
	return contender[B]{name: name, role: reference, local: true, open: func(_ context.Context, s setup[B]) (cache[B], error) {
		rows, err := otter.New(&otter.Options[int64, row[B]]{MaximumSize: int(s.memory), ExpiryCalculator: expiry})
		return &otterCache[B]{rows, s.db}, err
	}}
}

func otterWithTTL[B any]() contender[B] {
	return bareOtter("bare otter, with a TTL", otter.ExpiryWriting[int64, row[B]](ttl))
}

func otterWithoutTTL[B any]() contender[B] { return bareOtter[B]("bare otter, no TTL", nil) }

func (c *otterCache[B]) Get(ctx context.Context, id int64, into *row[B]) (int64, error) {
	if r, ok := c.rows.GetIfPresent(id); ok {
		return r.deliver(into), nil
	}
	r, err := c.rows.Get(ctx, id, otter.LoaderFunc[int64, row[B]](c.db.load))
	return r.deliver(into), err
}

func (c *otterCache[B]) Invalidate(_ context.Context, id int64) error {
	c.rows.Invalidate(id)
	return nil
}

func (c *otterCache[B]) Close() { c.rows.StopAllGoroutines() }

// A rowSlice holds every row already. Its time is the harness's own, which is part of every other figure.
type rowSlice[B any] []row[B]

func harnessAlone[B any]() contender[B] {
	return contender[B]{name: "harness alone", role: reference, local: true, open: func(_ context.Context, s setup[B]) (cache[B], error) {
		rows := make(rowSlice[B], hotKeys)
		for id := range rows {
			rows[id] = s.db.row(int64(id))
		}
		return &rows, nil
	}}
}

func (s *rowSlice[B]) Get(_ context.Context, id int64, into *row[B]) (int64, error) {
	return (*s)[id].deliver(into), nil
}

func (s *rowSlice[B]) Invalidate(context.Context, int64) error { return errors.ErrUnsupported }
func (s *rowSlice[B]) Close()                                  {}
