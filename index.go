package levee

import (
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
	column func(V) U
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
	return &Index[U, K, V]{keys: keys, rows: rows, column: config.Column}, nil
}

// Ref names the given values of the column. A write that gives a row a new value, by insert or update,
// must name that value beside the row, since "not found" may be cached for it.
func (x *Index[U, K, V]) Ref(values ...U) Ref { return x.keys.Ref(values...) }

// All names every value of the column.
func (x *Index[U, K, V]) All() Ref { return x.keys.All() }

// Get returns the row whose column has the given value, or [ErrNotFound].
func (x *Index[U, K, V]) Get(ctx context.Context, value U) (V, error) {
	result, err := x.Lookup(ctx, value)
	return result.Value, err
}

// Lookup is Get, with what [Cache.Lookup] says of the row.
func (x *Index[U, K, V]) Lookup(ctx context.Context, value U) (Result[V], error) {
	const attempts = 3
	for attempt := 1; ; attempt++ {
		key, err := x.keys.Lookup(ctx, value)
		if err != nil {
			return Result[V]{Tier: key.Tier, Age: key.Age, TTL: key.TTL}, err
		}
		row, err := x.rows.Lookup(ctx, key.Value)
		switch {
		case err != nil && !errors.Is(err, ErrNotFound):
			return row, err
		case err == nil && (row.Tier == TierFallback || x.column(row.Value) == value):
			row.Stale = row.Stale || key.Stale
			return row, nil
		case attempt == attempts || bypassed(ctx):
			return Result[V]{Tier: row.Tier}, x.keys.errNotFound
		}
		// The value has left that row. If a fresh key says otherwise, it is the row that is out of date.
		outdated := []Ref{x.keys.Ref(value)}
		if attempt > 1 || key.Tier == TierDatabase {
			outdated = append(outdated, x.rows.Ref(key.Value))
		}
		if err := x.rows.client.Invalidate(ctx, outdated...); err != nil && !errors.Is(err, ErrPending) {
			return Result[V]{}, err
		}
	}
}
