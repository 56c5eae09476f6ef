package levee

import (
	"cmp"
	"errors"

	"github.com/levee/levee/internal/keys"
	"github.com/levee/levee/internal/ref"
)

// A Ref names what a write changes. Get one from [Cache.Ref], [Cache.All] or [Tag]. The zero Ref names nothing.
type Ref ref.Set

// Tag names every entry, in any cache, whose key has the tag. See [Config.Tags].
// Invalidating it takes the same time however many there are.
func Tag(name string) Ref {
	if len(name) > maxTagLen {
		return Ref{} // no entry can have it
	}
	return Ref(ref.Of(ref.Target{Kind: ref.Tag, Name: name}))
}

// Ref names the entries of the given keys, whether their rows are updated, deleted or inserted.
func (c *Cache[K, V]) Ref(keys ...K) Ref {
	targets := make([]ref.Target, 0, len(keys))
	var failure error
	for _, key := range keys {
		var space [64]byte
		text, err := c.keys.Append(space[:0], key)
		if err == nil {
			targets = append(targets, ref.Target{Kind: ref.Key, Cache: c.config.Name, Name: string(text)})
		} else if !tooLong(err) { // such a key has no entry
			failure = cmp.Or(failure, cacheErrorf(c.config.Name, "%w", err))
		}
	}
	return Ref(ref.Failed(targets, failure))
}

func tooLong(err error) bool { return errors.Is(err, keys.ErrTooLong) }

// All names every entry of the cache. Invalidating it takes the same time however many there are,
// and has the filter built again.
func (c *Cache[K, V]) All() Ref {
	return Ref(ref.Of(ref.Target{Kind: ref.All, Cache: c.config.Name}))
}

// targetsOf returns all that refs name, and the reason if a key could not be named.
func targetsOf(refs []Ref) (targets []ref.Target, failure error) {
	if len(refs) == 1 {
		return ref.Set(refs[0]).Targets()
	}
	for _, r := range refs {
		more, err := ref.Set(r).Targets()
		targets, failure = append(targets, more...), cmp.Or(failure, err)
	}
	return targets, failure
}
