package main

import (
	"context"
	"strings"
	"sync"

	"github.com/zeromicro/go-zero/core/collection"
	"github.com/zeromicro/go-zero/core/logx"
	zerocache "github.com/zeromicro/go-zero/core/stores/cache"
	zeroredis "github.com/zeromicro/go-zero/core/stores/redis"
	"github.com/zeromicro/go-zero/core/syncx"

	"github.com/levee/levee"
)

// zeroNode is the cache behind go-zero's generated models: TakeCtx on a node, with a single flight, and with
// logging off. It has no memory tier. go-zero keeps one pool of connections for each address, for good.
type zeroNode[B any] struct {
	node zerocache.Cache
	db   *database[B]
}

var zeroStat = sync.OnceValue(func() *zerocache.Stat {
	logx.Disable()
	return zerocache.NewStat("bench")
})

func openZeroNode[B any](_ context.Context, s setup[B]) (cache[B], error) {
	stat := zeroStat()
	conf := zeroredis.RedisConf{
		Host: strings.Join(s.addrs, ","), Type: zeroredis.NodeType, NonBlock: true,
		// As it advises for a Redis that lacks these commands, whose errors would open its breaker.
		DisableIdentity: true, MaintNotifications: "disabled",
	}
	if s.clustered() {
		conf.Type = zeroredis.ClusterType
	}
	client, err := zeroredis.NewRedis(conf)
	if err != nil {
		return nil, err
	}
	node := zerocache.NewNode(client, syncx.NewSingleFlight(), stat, levee.ErrNotFound, zerocache.WithExpiry(ttl))
	return &zeroNode[B]{node, s.db}, nil
}

func goZero[B any]() contender[B] {
	return contender[B]{name: "go-zero", role: peer, open: openZeroNode[B], staleness: "a late fill stays until its TTL"}
}

func (c *zeroNode[B]) Get(ctx context.Context, id int64, into *row[B]) (int64, error) {
	var r row[B]
	err := c.node.TakeCtx(ctx, &r, redisKeys.key(id), func(value any) (err error) {
		*value.(*row[B]), err = c.db.load(ctx, id)
		return err
	})
	return r.deliver(into), err
}

func (c *zeroNode[B]) Invalidate(ctx context.Context, id int64) error {
	return c.node.DelCtx(ctx, redisKeys.key(id))
}

func (c *zeroNode[B]) Close() {}

// zeroLayers puts go-zero's in-process LRU before the node, which go-zero itself leaves to its users.
type zeroLayers[B any] struct {
	node   cache[B]
	memory *collection.Cache
	ids    int // a bound on those that it may hold
}

func goZeroLayered[B any]() contender[B] {
	open := func(ctx context.Context, s setup[B]) (cache[B], error) {
		node, err := openZeroNode(ctx, s)
		if err != nil {
			return nil, err
		}
		memory, err := collection.NewCache(ttl, collection.WithLimit(int(s.memory)))
		return &zeroLayers[B]{node, memory, max(hotKeys, len(s.db.versions))}, err
	}
	return contender[B]{name: "go-zero + collection.Cache", role: reference, open: open, staleness: staleUntilTTL}
}

func (c *zeroLayers[B]) Get(ctx context.Context, id int64, into *row[B]) (int64, error) {
	r, err := c.memory.Take(redisKeys.key(id), func() (any, error) {
		r := new(row[B])
		_, err := c.node.Get(ctx, id, r)
		return r, err
	})
	if err != nil {
		return 0, err
	}
	return r.(*row[B]).deliver(into), nil
}

func (c *zeroLayers[B]) Invalidate(ctx context.Context, id int64) error {
	defer c.memory.Del(redisKeys.key(id))
	return c.node.Invalidate(ctx, id)
}

// Close empties the LRU, whose goroutines never end, so that later trials don't carry its heap.
func (c *zeroLayers[B]) Close() {
	for id := range int64(c.ids) {
		c.memory.Del(redisKeys.key(id))
	}
}
