package drill

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// redisPatience is Levee's default RedisTimeout, which cache-aside is given too.
const redisPatience = 200 * time.Millisecond

// cacheAside is the usual hand-written cache: GET, load, SET with a TTL, and DEL after a write.
// It is written with care: when Redis fails or is slow, it reads the database and skips the SET.
type cacheAside struct {
	store  store
	pool   *pool
	prefix string
	ttl    time.Duration
}

func startCacheAside(_ context.Context, in setting) (instance, error) {
	c := &cacheAside{store: in.local, pool: in.pool, prefix: in.namespace + ":aside:" + in.scenario.Name + ":", ttl: in.scenario.ttl}
	if in.redis != nil {
		c.store = redisStore{in.redis}
	}
	return c, nil
}

func (c *cacheAside) key(id int64) string { return c.prefix + strconv.FormatInt(id, 10) }

func (c *cacheAside) read(ctx context.Context, id int64) (r row, err error) {
	cached, cacheErr := c.store.get(ctx, c.key(id))
	if cacheErr == nil {
		err = json.Unmarshal(cached, &r)
		return r, err
	}
	if r, err = c.pool.load(ctx, id); err == nil && errors.Is(cacheErr, redis.Nil) {
		_ = c.fill(ctx, map[int64]row{id: r}) // the caller has its row all the same
	}
	return r, err
}

func (c *cacheAside) write(ctx context.Context, id int64) (version int64, err error) {
	if version, err = c.pool.update(ctx, id); err != nil {
		return 0, err
	}
	return version, c.store.del(ctx, c.key(id))
}

func (c *cacheAside) warm(ctx context.Context, ids []int64) error {
	found, err := c.pool.loadMany(ctx, ids)
	if err != nil {
		return err
	}
	return c.fill(ctx, found)
}

func (c *cacheAside) fill(ctx context.Context, found map[int64]row) (err error) {
	values := make(map[string][]byte, len(found))
	for id, r := range found {
		if values[c.key(id)], err = json.Marshal(r); err != nil {
			return err
		}
	}
	return c.store.set(ctx, values, c.ttl)
}

func (c *cacheAside) close() error { return nil }

// A store is where cache-aside keeps its rows. A miss is redis.Nil.
type store interface {
	get(ctx context.Context, key string) ([]byte, error)
	set(ctx context.Context, values map[string][]byte, ttl time.Duration) error
	del(ctx context.Context, key string) error
}

type redisStore struct{ rdb redis.UniversalClient }

func (s redisStore) get(ctx context.Context, key string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, redisPatience)
	defer cancel()
	return s.rdb.Get(ctx, key).Bytes()
}

func (s redisStore) set(ctx context.Context, values map[string][]byte, ttl time.Duration) error {
	_, err := s.rdb.Pipelined(ctx, func(pipe redis.Pipeliner) error {
		for key, value := range values {
			pipe.Set(ctx, key, value, ttl)
		}
		return nil
	})
	return err
}

func (s redisStore) del(ctx context.Context, key string) error { return s.rdb.Del(ctx, key).Err() }

// localStore stands in for Redis where there is none.
type localStore struct{ entries sync.Map }

type localEntry struct {
	value   []byte
	expires time.Time
}

func (s *localStore) get(_ context.Context, key string) ([]byte, error) {
	held, _ := s.entries.Load(key)
	if entry, ok := held.(localEntry); ok && time.Now().Before(entry.expires) {
		return entry.value, nil
	}
	return nil, redis.Nil
}

func (s *localStore) set(_ context.Context, values map[string][]byte, ttl time.Duration) error {
	for key, value := range values {
		s.entries.Store(key, localEntry{value, time.Now().Add(ttl)})
	}
	return nil
}

func (s *localStore) del(_ context.Context, key string) error {
	s.entries.Delete(key)
	return nil
}
