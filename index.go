package levee

import (
	"cmp"
	"context"
	"errors"
)

// IndexConfig configures an [Index] by the unique column U over a cache of rows V by K.
type IndexConfig[U, K comparable, V any] struct {
	// Name names the index as a cache of its own, from U to K. Its other settings are the rows'.
	Name string
	// Load returns the key of the row that has the given column, or sql.ErrNoRows or [ErrNotFound].
	Load func(context.Context, U) (K, error)
	// Column returns a row's column, in the form in which it is asked for: in lower case, say,
	// if the database ignores case.
	Column func(V) U
	// Valid reports whether a column's value could exist. It is optional.
	Valid func(U) bool
}

// An Index finds rows by a unique column. It caches only which key each value belongs to, so a row is
// stored once, and it checks the row against the value asked for, so a rename can't return the wrong one.
type Index[U, K comparable, V any] struct {
	keys   *Cache[U, K]
	rows   *Cache[K, V]
	config IndexConfig[U, K, V]
}

// NewIndex adds an index over rows to their client.
func NewIndex[U, K comparable, V any](rows *Cache[K, V], config IndexConfig[U, K, V]) (*Index[U, K, V], error) {
	if config.Load == nil || config.Column == nil {
		return nil, cacheErrorf(config.Name, "an index needs both Load and Column")
	}
	keys, err := New(rows.client, Config[U, K]{
		Name:        config.Name,
		Load:        config.Load,
		Valid:       config.Valid,
		TTL:         rows.config.TTL,
		NotFoundTTL: rows.config.NotFoundTTL,
		ServeStale:  rows.config.ServeStale,
		LocalBytes:  rows.config.LocalBytes,
		SourceLag:   rows.config.SourceLag,
	})
	if err != nil {
		return nil, err
	}
	return &Index[U, K, V]{keys: keys, rows: rows, config: config}, nil
}

// Ref names the given values of the column. A write that gives a row a new value, by insert or update,
// must name that value beside the row, since "not found" may be cached for it.
func (x *Index[U, K, V]) Ref(values ...U) Ref { return x.keys.Ref(values...) }

// All names every value of the column.
func (x *Index[U, K, V]) All() Ref { return x.keys.All() }

// Get returns the row whose column has the given value, or [ErrNotFound].
func (x *Index[U, K, V]) Get(ctx context.Context, value U) (row V, err error) {
	if x.rows.config.Fallback == nil { // no answer then needs its tier, and plain hits cost half as much
		var key K
		if err = x.keys.get(ctx, value, nil, &key); err != nil {
			return row, err
		}
		if err = x.rows.get(ctx, key, nil, &row); err == nil && x.config.Column(row) == value || err != nil && !isNotFound(err) {
			return row, err
		}
	}
	result, err := x.Lookup(ctx, value)
	return result.Value, err
}

// Lookup is Get, with what [Cache.Lookup] says of the row.
func (x *Index[U, K, V]) Lookup(ctx context.Context, value U) (Result[V], error) {
	key, err := x.keys.Lookup(ctx, value)
	if err != nil {
		return Result[V]{Tier: key.Tier, Age: key.Age, TTL: key.TTL}, err
	}
	row, matches, err := x.row(ctx, key.Value, value)
	if matches || err != nil {
		row.Stale = row.Stale || key.Stale
		return row, err
	}
	if s := scopeOf(ctx); s != nil && s.bypass {
		return Result[V]{Tier: row.Tier}, x.keys.errNotFound
	}

	// The value has left that row, or the database matches more loosely than Column does. This load checks
	// the row too, so the second case is cached as "not found" and does not come here on every read.
	if err := x.mend(ctx, x.keys.Ref(value)); err != nil {
		return Result[V]{}, err
	}
	key.Value, err = x.keys.GetFunc(ctx, value, func(ctx context.Context) (K, error) {
		key, err := x.config.Load(ctx, value)
		if err != nil {
			return key, err
		}
		if _, matches, err := x.row(Bypass(ctx), key, value); !matches {
			return key, cmp.Or(err, ErrNotFound)
		}
		return key, nil
	})
	for attempt := 0; err == nil; attempt++ {
		if row, matches, err = x.row(ctx, key.Value, value); matches || err != nil {
			return row, err
		}
		if err = x.keys.errNotFound; attempt == 0 {
			err = x.mend(ctx, x.rows.Ref(key.Value)) // the key is right, so the row is out of date
		}
	}
	return Result[V]{Tier: TierDatabase}, err
}

// row reads a row, and reports whether it exists and has the given value in the column.
func (x *Index[U, K, V]) row(ctx context.Context, key K, value U) (row Result[V], matches bool, err error) {
	row, err = x.rows.Lookup(ctx, key)
	if errors.Is(err, ErrNotFound) {
		return row, false, nil
	}
	return row, err == nil && (row.Tier == TierFallback || x.config.Column(row.Value) == value), err
}

func (x *Index[U, K, V]) mend(ctx context.Context, outdated Ref) error {
	if err := x.rows.client.Invalidate(ctx, outdated); !errors.Is(err, ErrPending) {
		return err
	}
	return nil // it has taken effect on this instance
}
