package levee

// Loaders that read caches.
//
// A writer deletes in Redis before an instance hears of it. A load that begins in between has a valid
// lease, and if its loader reads another cache, it may fill from a copy that was about to be dropped:
//
//	writer                       instance
//	deletes row and page
//	                             leases page, makes it from the old row in memory, fills
//	                             hears of it: drops row and page, and asks for a repeat
//	deletes row and page again
//
// During the repeat, the old page can in turn go into something made from pages. So each entry says how
// many levels of caches went into it, and an instance asks for as many repeats as the deepest it has loaded.

import (
	"sync"
	"sync/atomic"

	"github.com/levee/levee/internal/clock"
	"github.com/levee/levee/internal/store"
)

// maxDepth is how many levels of caches may go into an entry.
const maxDepth = 16

// nesting is the depth of the deepest entry that a cache has loaded on this instance.
type nesting struct{ atomic.Int32 }

func (n *nesting) raise(depth int32) {
	for known := n.Load(); known < depth && !n.CompareAndSwap(known, depth); {
		known = n.Load()
	}
}

// sources sums up what one call of a loader has read from caches.
type sources struct {
	of    *nesting // the loader's cache
	began clock.Time

	mu      sync.Mutex
	depth   uint8
	settles clock.Time // the end of the shortest-lived source that may be from a lagging replica
}

// nest prepares a loader's read. Without trust, only what is as new as the load will do,
// or the lag would add up level by level.
func (r *request[K, V]) nest() {
	r.scope.sources.of.raise(1)
	if r.horizon != clock.Never {
		r.horizon = max(r.horizon, r.scope.sources.began)
	}
}

// noteSource adds the answer of a loader's read to its sources.
func (r *request[K, V]) noteSource() {
	s := r.scope.sources
	s.mu.Lock()
	defer s.mu.Unlock()
	s.depth = max(s.depth, 1)
	if it := r.item; it != nil {
		if s.depth = max(s.depth, min(it.Depth, maxDepth)+1); it.Unsettled {
			s.settles = min(s.settles, it.Fresh)
		}
	}
}

// inherit gives an entry what follows from its sources. It comes before the fill looks whether the flight
// is void, and a drop voids before it looks at the nesting, so one of the two sees the other.
func (c *Cache[K, V]) inherit(entry *store.Entry, s *sources) {
	s.mu.Lock()
	defer s.mu.Unlock()
	entry.Depth = s.depth
	c.nesting.raise(int32(min(s.depth, maxDepth)))
	if s.settles != clock.Forever {
		entry.Unsettle(s.settles.Sub(s.began))
	}
	if s.depth > maxDepth {
		entry.TTL = 0
		c.warn(&c.warnings.deep, "levee: value is made from too many levels of caches and not cached", "limit", maxDepth)
	}
}
