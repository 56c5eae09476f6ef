package operator

import (
	"context"
	"fmt"
	"slices"

	"github.com/levee/levee"
	"github.com/levee/levee/leveesql"
)

// CheckTriggers reports a cache that the fleet lacks, or a key with the wrong number of columns.
// The database would accept such a trigger, and it would invalidate nothing.
func (s *Session) CheckTriggers(ctx context.Context, triggers []leveesql.Trigger) error {
	for _, t := range triggers {
		for _, name := range t.All {
			if _, err := s.Cache(ctx, name); err != nil {
				return err
			}
		}
		for _, key := range t.Keys {
			cache, err := s.Cache(ctx, key.Cache)
			if err != nil {
				return err
			}
			fits := func(shape []levee.KeyPart) bool { return len(shape) == len(key.Columns) }
			if cache.Running() && !slices.ContainsFunc(cache.shapes, fits) {
				return InputError{fmt.Errorf("table %q gives the columns %q for cache %q, whose key is %s",
					t.Table, key.Columns, key.Cache, describeKey(cache.shapes[0]))}
			}
		}
	}
	return nil
}
