package main

import (
	"context"
	"fmt"
	"runtime"
	"strings"

	"github.com/redis/go-redis/v9"
)

func footprint[B any](name string, t table[B]) scenario {
	trial := func(ctx context.Context, e *env, con contender[B]) (r result, err error) {
		s := setup[B]{site: e.site, db: t.open(0), memory: off}
		c, err := con.open(ctx, s)
		if err != nil {
			return r, err
		}
		defer c.Close()
		n := e.size(2000)
		if err := fill(ctx, s, c, n); err != nil {
			return r, err
		}
		admin := e.nodes[0].Admin()
		keys, err := admin.Keys(ctx, "*:row[:#][0-9]*").Result()
		if err != nil {
			return r, err
		}
		if len(keys) != n {
			return r, fmt.Errorf("found %d entries, not %d, such as %.100s", len(keys), n, strings.Join(keys, " "))
		}
		replies, err := admin.Pipelined(ctx, func(p redis.Pipeliner) error {
			for _, key := range keys {
				p.MemoryUsage(ctx, key)
				p.StrLen(ctx, key)
			}
			return nil
		})
		var means [2]float64
		for i, reply := range replies {
			means[i%2] += float64(reply.(*redis.IntCmd).Val()) / float64(n)
		}
		r.cost = means[0]
		r.add("the value is %.0f B", means[1])
		return r, err
	}
	return scenario{
		name:     name,
		about:    fmt.Sprintf("Redis's MEMORY USAGE for an entry of %s. Keys are equally long.", t.about),
		rounds:   1,
		inBytes:  true,
		entrants: enter(append(everyone[B](), bareJSON[B]().asReference("bare SET, JSON")), trial),
	}
}

func liveHeap() float64 {
	runtime.GC()
	runtime.GC() // empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

func heap[B any](name string, t table[B]) scenario {
	trial := func(ctx context.Context, e *env) (r result, err error) {
		s := setup[B]{site: e.site, db: t.open(0), memory: roomy, batches: true}
		if e.smoke {
			s.memory = capacity(e.size(int(roomy)))
		}
		c, err := openLevee(ctx, s, nil)
		if err != nil {
			return r, err
		}
		defer c.Close()
		var read int64
		readMore := func() error {
			ids := firstIDs(100)
			for i := range ids {
				ids[i] += read
			}
			read += int64(len(ids))
			return readBatch(ctx, c, ids)
		}

		before := liveHeap()
		for c.stats().Bytes < c.stats().MaxBytes*98/100 && int64(c.stats().Entries) > read/2-100 {
			if err := readMore(); err != nil {
				return r, err
			}
		}
		full, limit, fits := liveHeap()-before, float64(c.stats().MaxBytes), read
		if held := c.stats().Bytes; float64(held) < 0.9*limit {
			return r, fmt.Errorf("the memory tier stopped filling at %d bytes", held)
		}
		for step := range int64(8) {
			for read < fits+fits*(step+1)/4 {
				if err := readMore(); err != nil {
					return r, err
				}
			}
			r.cost = max(r.cost, liveHeap()-before)
		}
		r.add("%.2fx LocalBytes when full", full/limit)
		r.add("%.2fx at most while churning", r.cost/limit)
		r.add("%.0f entries", float64(c.stats().Entries))
		return r, nil
	}
	return scenario{
		name: name,
		about: fmt.Sprintf("Live heap with the default LocalBytes, for %s: "+
			"when the tier is full, and while twice as many new keys pass through it.", t.about),
		rounds:   1,
		inBytes:  true,
		entrants: []entrant{{name: "levee", trial: trial}},
	}
}
