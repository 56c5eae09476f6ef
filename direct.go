package levee

// Reads that call the loader themselves, and cache nothing. They are those under Bypass, and those that
// a cache's LoadMany makes of the same cache, as for a row's parent: that key may be in its own batch.

import (
	"context"
	"slices"

	"github.com/levee/levee/internal/memory"
)

// loadDirectly answers requests that share a context and a loader.
func (c *Cache[K, V]) loadDirectly(requests []*request[K, V]) {
	first := requests[0]
	ctx := first.ctx
	if outer := first.scope; !outer.bypass {
		outer.turn.Lock()
		defer outer.turn.Unlock()
		ctx = context.WithValue(ctx, scopeKey{}, &scope{recent: c.lag != nil, sources: outer.sources, batch: true})
	}
	size := 1
	if first.load == nil && c.config.LoadMany != nil {
		size = maxBatch
	}
	for part := range slices.Chunk(requests, size) {
		keys := make([]K, len(part))
		for i, r := range part {
			keys[i] = r.key
		}
		var rows []row[V]
		err := c.checkLoader(first)
		if err == nil {
			rows, err = c.query(ctx, keys, first.load)
		}
		for i, r := range part {
			if r.tier, r.owned, r.err = atDatabase, true, err; err == nil {
				r.item = &memory.Item[V]{Value: rows[i].value, Found: rows[i].found}
			}
		}
	}
}
