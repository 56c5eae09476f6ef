package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"sync"

	classic "github.com/bits-and-blooms/bloom/v3"

	"github.com/levee/levee"
	"github.com/levee/levee/internal/bloom"
	"github.com/levee/levee/internal/keys"
)

// falsePositiveRate is Levee's default.
const falsePositiveRate = 0.001

// A filter was built from the ids below some number.
type filter struct {
	has   func(id int64) bool
	bytes int
}

// leveeFilter is the filter as a cache uses it, with the cache's hash of a key.
func leveeFilter(n int64) filter {
	text, _ := keys.For[int64]() // neither this nor Hash fails for an integer
	var builder bloom.Builder
	for id := range n {
		hash, _ := text.Hash(id)
		builder.Add(hash)
	}
	f := builder.Build(falsePositiveRate)
	return filter{bytes: f.Stats().Bytes, has: func(id int64) bool {
		hash, _ := text.Hash(id)
		return f.Has(hash)
	}}
}

// classicFilter is bits-and-blooms/bloom as its README has it: sized by NewWithEstimates, with numbers as
// big-endian bytes. It goes without the lock that it would need if keys were added meanwhile.
func classicFilter(n int64) filter {
	f := classic.NewWithEstimates(uint(n), falsePositiveRate)
	var key [8]byte
	for id := range n {
		f.Add(binary.BigEndian.AppendUint64(key[:0], uint64(id)))
	}
	return filter{bytes: int(f.Cap() / 8), has: func(id int64) bool {
		var key [8]byte
		return f.Test(binary.BigEndian.AppendUint64(key[:0], uint64(id)))
	}}
}

func (f filter) check(n int64) error {
	for id := int64(0); id < n; id += n/1000 + 1 {
		if !f.has(id) {
			return fmt.Errorf("the filter lacks key %d", id)
		}
	}
	return nil
}

func probe(name string, size int) scenario {
	trial := func(build func(int64) filter) func(context.Context, *env) (result, error) {
		var once sync.Once
		var f filter
		return func(_ context.Context, e *env) (result, error) {
			n := int64(e.size(size))
			once.Do(func() { f = build(n) })
			var passed float64
			r, _, err := drill{crowd: crowd{1, endless}, op: func(id int64) error {
				if f.has(n + id) {
					passed++
				}
				return nil
			}}.run(e.round)
			r.add("%.3f%% false positives", 100*passed/float64(r.ops))
			r.add("%.1f MB", float64(f.bytes)/1e6)
			return r, errors.Join(err, f.check(n))
		}
	}
	return scenario{
		name:  name,
		about: fmt.Sprintf("One caller probes a filter of %d keys for absent ones, hashing included.", size),
		entrants: []entrant{
			{name: "levee", trial: trial(leveeFilter)},
			{name: "bits-and-blooms", role: peer, trial: trial(classicFilter)},
		},
	}
}

// addFiltered gives an open client a cache whose filter has the ids below n, and waits until that is built.
func addFiltered(ctx context.Context, client *levee.Client, n int64) (*levee.Cache[int64, row[shop]], error) {
	c, err := levee.New(client, levee.Config[int64, row[shop]]{
		Name: "filtered", TTL: ttl, Load: nothing.open(0).load,
		Keys: func(context.Context) iter.Seq2[int64, error] {
			return func(yield func(int64, error) bool) {
				for id := range n {
					if !yield(id, nil) {
						return
					}
				}
			}
		},
	})
	if err != nil {
		return nil, err
	}
	return c, c.Ready(ctx)
}

// filtered times the build of a cache's filter, and hands the cache and that result on.
func filtered(size int, then func(context.Context, *env, *levee.Cache[int64, row[shop]], result) (result, error)) entrant {
	return entrant{name: "levee", trial: func(ctx context.Context, e *env) (result, error) {
		instance, err := join(ctx, e.site)
		if err != nil {
			return result{}, err
		}
		defer instance.Close()
		n := int64(e.size(size))
		var c *levee.Cache[int64, row[shop]]
		r, err := timed(func() (_ int64, err error) {
			c, err = addFiltered(ctx, instance.client, n)
			return n, err
		})
		if err != nil {
			return r, err
		}
		// Keys leaves out those that were false positives when they were added.
		if stats := instance.client.Stats().Caches[0].Filter; int64(stats.Keys) < n*99/100 {
			return r, fmt.Errorf("the filter has %d keys, not %d", stats.Keys, n)
		}
		return then(ctx, e, c, r)
	}}
}

func filterBuild(name string, size int) scenario {
	total := func(r result) result {
		r.add("%.2f s in all", r.cost*float64(r.ops)/1e9)
		return r
	}
	return scenario{
		name:   name,
		about:  fmt.Sprintf("Building a filter from %d rows; for each row. Levee's is from New until Ready.", size),
		rounds: 1,
		entrants: []entrant{
			filtered(size, func(_ context.Context, _ *env, _ *levee.Cache[int64, row[shop]], r result) (result, error) {
				return total(r), nil
			}),
			{name: "bits-and-blooms", role: peer, trial: func(_ context.Context, e *env) (result, error) {
				n := int64(e.size(size))
				var f filter
				r, err := timed(func() (int64, error) {
					f = classicFilter(n)
					return n, nil
				})
				return total(r), errors.Join(err, f.check(n))
			}},
		},
	}
}

func filterGet(name string, size int) scenario {
	get := func(ctx context.Context, e *env, c *levee.Cache[int64, row[shop]], built result) (result, error) {
		r, _, err := drill{crowd: crowd{1, endless}, op: func(id int64) error {
			if _, err := c.Get(ctx, built.ops+id); !errors.Is(err, levee.ErrNotFound) {
				return errors.Join(errors.New("a missing row was not reported as such"), err)
			}
			return nil
		}}.run(e.round)
		return r, err
	}
	return scenario{
		name:     name,
		about:    fmt.Sprintf("One caller's Get of ever new missing keys, with a filter of %d. The few that pass it are loaded.", size),
		entrants: []entrant{filtered(size, get)},
	}
}
