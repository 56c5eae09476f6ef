package levee

// What an invalidation does to this instance, whichever instance it comes from.

import (
	"github.com/levee/levee/internal/clock"
	"github.com/levee/levee/internal/ref"
)

// drop applies an invalidation to this instance, and returns how many times its writer must repeat it.
//
// The writer deletes in Redis before this instance hears of it. A load that began in between has a valid
// lease, and so may have filled. That is harmless if it read the database, but not if it read:
//
//   - another cache: see nest.go;
//   - a replica, not knowing yet that its result must be short-lived. At the repeat every instance knows.
func (c *Client) drop(targets []ref.Target) (repeats int) {
	c.lastWrite.Store(c.clock.Now()) // before the caches are listed, for one that is being made
	concerned := make([]anyCache, 0, 8)
	for _, cache := range *c.caches.Load() {
		if cache.drop(targets) {
			concerned = append(concerned, cache)
		}
	}
	forLag := 0
	for _, cache := range concerned {
		depth, lags := cache.finishDrop(targets)
		repeats = max(repeats, depth)
		if lags {
			forLag = 1 // on top, since an old row from a replica may go into all those levels
		}
	}
	return repeats + forLag
}

func (c *Cache[K, V]) drop(targets []ref.Target) (concerned bool) {
	c.announce(targets)
	now := clock.Never
	if c.lag != nil {
		now = c.client.clock.Now()
	}
	for _, t := range targets {
		switch {
		case t.Kind == ref.Key && t.Cache == c.config.Name:
			c.lag.Wrote(t.Name, now)
			c.dropKey(t.Name)
		case t.Kind == ref.Tag && c.config.Tags != nil:
			c.lag.Wrote(t.Name, now)
			c.groups.VoidTag(t.Name)
		case t.Kind == ref.All && t.Cache == c.config.Name, t.Kind == ref.Everything:
			c.lag.WroteAll(now)
			c.groups.VoidAll()
		default:
			continue
		}
		concerned = true
	}
	return concerned
}

// finishDrop follows the drops in all caches, and returns this one's reasons for repeats.
func (c *Cache[K, V]) finishDrop(targets []ref.Target) (depth int, lags bool) {
	if c.deepest.Load() > 0 {
		c.drop(targets) // a load may have begun after the first drop, and read a cache whose turn had not come
	}
	return int(c.deepest.Load()), c.lag != nil
}

// announce tells the filters of keys that may now exist.
func (c *Client) announce(targets []ref.Target) {
	for _, cache := range *c.caches.Load() {
		cache.announce(targets)
	}
}

func (c *Cache[K, V]) announce(targets []ref.Target) {
	if c.filter != nil {
		c.filter.Announce(targets)
	}
}

// forget drops all that the cache holds, because invalidations up to lastWrite may have been missed.
func (c *Cache[K, V]) forget(lastWrite clock.Time) {
	c.announce([]ref.Target{{Kind: ref.Everything}})
	c.lag.WroteAll(lastWrite)
	c.groups.VoidAll()
}
