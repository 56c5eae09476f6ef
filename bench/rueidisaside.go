package main

import (
	"context"
	"errors"
	"math/bits"
	"runtime"
	"unsafe"

	"github.com/redis/rueidis"
	"github.com/redis/rueidis/rueidisaside"

	"github.com/levee/levee"
)

// aside is rueidisaside's typed client on default options, which pipeline by themselves. Its memory tier is
// client-side caching; without that, a hit is one plain GET. A missing row is a nil value, as in its README.
type aside[B any] struct {
	client rueidisaside.TypedCacheAsideClient[row[B]]
	load   func(context.Context, string) (*row[B], error)
}

func asideJSON[B any]() contender[B] { return asideWith("rueidisaside, JSON", peer, jsonFormat[B]()) }

func asideFast[B any]() contender[B] {
	return asideWith("rueidisaside, fast codec", reference, fastFormat[B]())
}

func asideWith[B any](name string, role role, f format[B]) contender[B] {
	encode := func(r *row[B]) (string, error) {
		if r == nil {
			return "", nil
		}
		return f.encode(r)
	}
	decode := func(data string) (*row[B], error) {
		if data == "" {
			return nil, nil
		}
		r := new(row[B])
		return r, f.decode(data, r)
	}
	open := func(_ context.Context, s setup[B]) (cache[B], error) {
		option := rueidis.ClientOption{InitAddress: s.addrs, DisableCache: s.memory == off}
		if s.memory != off && s.memory != roomy {
			id := int64(len(s.db.versions))
			value, err := f.encode(new(s.db.row(id)))
			if err != nil {
				return nil, err
			}
			option.CacheSizeEachConn = int(s.memory) * asideEntryBytes(redisKeys.key(id), value) / asideConnections()
		}
		client, err := rueidisaside.NewClient(rueidisaside.ClientOption{ClientOption: option})
		if err != nil {
			return nil, err
		}
		return &aside[B]{
			client: rueidisaside.NewTypedCacheAsideClient(client, encode, decode),
			load: func(ctx context.Context, key string) (*row[B], error) {
				r, err := s.db.load(ctx, redisKeys.id(key))
				if errors.Is(err, levee.ErrNotFound) {
					return nil, nil
				}
				return &r, err
			},
		}, nil
	}
	return contender[B]{name: name, role: role, open: open, staleness: "stale until Redis's notice arrives"}
}

// asideEntryBytes is what rueidis charges its cache for an entry on a 64-bit machine: see its lru.go.
func asideEntryBytes(key, value string) int {
	const message = int(unsafe.Sizeof(rueidis.RedisMessage{}))
	return (184+message)*3/2 + 2*len(key+"GET") + message + len(value)
}

// asideConnections is how many connections rueidis opens by default. Each caches its own share of the keys.
func asideConnections() int { return 1 << min(bits.Len(uint(runtime.GOMAXPROCS(0)))-1, 2) }

func (c *aside[B]) Get(ctx context.Context, id int64, into *row[B]) (int64, error) {
	r, err := c.client.Get(ctx, ttl, redisKeys.key(id), c.load)
	switch {
	case err != nil:
		return 0, err
	case r == nil:
		return 0, levee.ErrNotFound
	}
	return r.deliver(into), nil
}

func (c *aside[B]) Invalidate(ctx context.Context, id int64) error {
	return c.client.Del(ctx, redisKeys.key(id))
}

func (c *aside[B]) Close() { c.client.Client().Close() }
