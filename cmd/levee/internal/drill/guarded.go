package drill

import (
	"context"
	"errors"
	"log/slog"

	"github.com/levee/levee"
)

// guarded is the same cache on Levee, with default settings.
type guarded struct {
	client *levee.Client
	cache  *levee.Cache[int64, row]
	pool   *pool
}

func startLevee(ctx context.Context, in setting) (instance, error) {
	client, err := levee.Open(levee.Options{Redis: in.redis, Namespace: in.namespace, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return nil, err
	}
	config := levee.Config[int64, row]{Name: in.scenario.Name, TTL: in.scenario.ttl, LoadMany: in.pool.loadMany}
	if in.scenario.filter {
		config.Keys = in.pool.keys
	}
	cache, err := levee.New(client, config)
	if err == nil {
		err = cache.Ready(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, client.Close())
	}
	return &guarded{client, cache, in.pool}, nil
}

func (g *guarded) read(ctx context.Context, id int64) (row, error) { return g.cache.Get(ctx, id) }

func (g *guarded) write(ctx context.Context, id int64) (version int64, err error) {
	err = g.client.Write(ctx, func(ctx context.Context) (err error) {
		version, err = g.pool.update(ctx, id)
		return err
	}, g.cache.Ref(id))
	return version, err
}

func (g *guarded) warm(ctx context.Context, ids []int64) error { return g.cache.Warm(ctx, ids, nil) }

func (g *guarded) close() error { return g.client.Close() }
