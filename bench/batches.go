package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// readBatch reads ids, which are consecutive, and checks the rows.
func readBatch(ctx context.Context, c batcher, ids []int64) error {
	got, err := c.GetMany(ctx, ids)
	if want := (checksum(ids[0]) + checksum(ids[len(ids)-1])) * int64(len(ids)) / 2; err == nil && got != want {
		return fmt.Errorf("a batch from row %d has checksum %d, not %d", ids[0], got, want)
	}
	return err
}

func batch(size int) scenario {
	lineup := []contender[shop]{
		leveeDefault[shop](), sturdy[shop](),
		bareJSON[shop]().asReference("bare MGET, JSON"), bareFast[shop]().asReference("bare MGET, Levee's codec"),
	}
	trial := func(ctx context.Context, e *env, con contender[shop]) (r result, err error) {
		s := setup[shop]{site: e.site, db: shops.open(0), memory: off, batches: true}
		c, err := con.open(ctx, s)
		if err != nil {
			return r, err
		}
		defer c.Close()
		size := e.size(size)
		ids := firstIDs(size * max(2, e.size(2000)/size))
		batches := slices.Collect(slices.Chunk(ids, size))
		d := drill{crowd: crowd{1, len(batches)}, latency: true, op: func(i int64) error {
			return readBatch(ctx, c.(batcher), batches[i])
		}}
		if err := d.once(d.op); err != nil {
			return r, err
		}
		if err := s.awaitKeys(ctx, int64(len(ids))); err != nil {
			return r, err
		}
		used, err := s.during(ctx, func() (err error) {
			r, _, err = d.run(e.round)
			return err
		})
		if keys := r.ops * int64(size); err == nil && used.hits < float64(keys) {
			err = fmt.Errorf("only %.0f of %d keys came from Redis", used.hits, keys)
		}
		return r, errors.Join(err, s.db.expectLoaded(int64(len(ids))))
	}
	return scenario{
		name: fmt.Sprint("batch/", size),
		about: fmt.Sprintf("One caller reads %d keys at once from Redis, with memory tiers off. "+
			"The floors decode into a slice; the others return a map.", size),
		entrants: enter(lineup, trial),
	}
}

func warm(name string, keys int) scenario {
	lineup := []contender[shop]{leveeDefault[shop](), bareFast[shop]().asReference("bare MGET and pipelined SET")}
	trial := func(ctx context.Context, e *env, con contender[shop]) (result, error) {
		s := setup[shop]{site: e.site, db: shops.open(0), memory: roomy, batches: true}
		c, err := con.open(ctx, s)
		if err != nil {
			return result{}, err
		}
		defer c.Close()
		ids := firstIDs(e.size(keys))
		n := int64(len(ids))
		r, err := timed(func() (int64, error) {
			if l, ok := c.(*leveeCache[shop]); ok {
				return n, l.Warm(ctx, ids, nil)
			}
			for chunk := range slices.Chunk(ids, 500) {
				if err := readBatch(ctx, c.(batcher), chunk); err != nil {
					return n, err
				}
			}
			return n, nil
		})
		if err != nil {
			return r, err
		}
		r.add("%.2f s in all", r.cost*float64(n)/1e9)
		return r, errors.Join(s.awaitKeys(ctx, n), s.db.compare(ctx, c, 0), s.db.compare(ctx, c, n-1), s.db.expectLoaded(n))
	}
	about := fmt.Sprintf("Warming %d keys from a loader of batches; for each key.", keys)
	return scenario{name: name, about: about, rounds: 1, entrants: enter(lineup, trial)}
}
