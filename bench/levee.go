package main

import (
	"cmp"
	"context"
	"log/slog"
	"os"

	"github.com/redis/go-redis/v9"

	"github.com/levee/levee"
)

// An instance is a Levee client on default options, with a go-redis client of its own.
type instance struct {
	client *levee.Client
	redis  redis.UniversalClient
}

var warnings = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))

func join(ctx context.Context, s *site) (instance, error) {
	in := instance{redis: s.newClient()}
	var err error
	if in.client, err = levee.Open(levee.Options{Redis: in.redis, Logger: warnings}); err != nil {
		in.redis.Close()
		return in, err
	}
	if err = in.client.Ready(ctx); err != nil {
		in.Close()
	}
	return in, err
}

func (in instance) Close() {
	in.client.Close()
	in.redis.Close()
}

func (in instance) stats() levee.CacheStats { return in.client.Stats().Caches[0] }

// A keyedCache is Levee with keys of type K.
type keyedCache[K comparable, B any] struct {
	instance
	*levee.Cache[K, row[B]]
}

func openKeyed[K comparable, B any](ctx context.Context, s setup[B], config levee.Config[K, row[B]]) (c keyedCache[K, B], err error) {
	config.Name, config.TTL = cmp.Or(config.Name, "row"), ttl
	if config.LocalBytes, err = localBytes(ctx, s); err != nil {
		return c, err
	}
	if c.instance, err = join(ctx, s.site); err != nil {
		return c, err
	}
	if c.Cache, err = levee.New(c.client, config); err == nil {
		err = c.Ready(ctx)
	}
	if err != nil {
		c.Close()
	}
	return c, err
}

// localBytes turns a capacity in entries into bytes, by seeing what Levee charges for one.
func localBytes[B any](ctx context.Context, s setup[B]) (int64, error) {
	switch s.memory {
	case off:
		return levee.Off, nil
	case roomy:
		return 0, nil
	}
	c, err := openLevee(ctx, setup[B]{site: s.site, db: s.db.open(0), memory: roomy}, func(config *levee.Config[int64, row[B]]) {
		config.Name = "try" // keeps its entry apart from the real ones
	})
	if err != nil {
		return 0, err
	}
	defer c.Close()
	if _, err := c.Get(ctx, int64(len(s.db.versions)), nil); err != nil {
		return 0, err
	}
	err = await("an entry in memory", func() (bool, error) { return c.stats().Bytes > 0, nil })
	return c.stats().Bytes * int64(s.memory), err
}

// A leveeCache is Levee with integer keys.
type leveeCache[B any] struct{ keyedCache[int64, B] }

func openLevee[B any](ctx context.Context, s setup[B], adjust func(*levee.Config[int64, row[B]])) (*leveeCache[B], error) {
	config := levee.Config[int64, row[B]]{Load: s.db.load}
	if s.batches {
		config.LoadMany = s.db.loadMany
	}
	if adjust != nil {
		adjust(&config)
	}
	c, err := openKeyed(ctx, s, config)
	return &leveeCache[B]{c}, err
}

func (c *leveeCache[B]) Get(ctx context.Context, id int64, into *row[B]) (int64, error) {
	r, err := c.Cache.Get(ctx, id)
	return r.deliver(into), err
}

func (c *leveeCache[B]) Invalidate(ctx context.Context, id int64) error {
	return c.Cache.Invalidate(ctx, id)
}

func (c *leveeCache[B]) GetMany(ctx context.Context, ids []int64) (sum int64, err error) {
	rows, err := c.Cache.GetMany(ctx, ids)
	for _, r := range rows {
		sum += checksum(r.ID)
	}
	return sum, err
}

func leveeDefault[B any]() contender[B] {
	return contender[B]{name: "levee", open: func(ctx context.Context, s setup[B]) (cache[B], error) {
		return openLevee(ctx, s, nil)
	}}
}
