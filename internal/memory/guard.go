package memory

import (
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"weak"
)

// A token stands for one generation of a group. Killing it voids all that hold it, in constant time.
type token struct {
	dead atomic.Bool
	_    *byte // keeps it out of the tiny allocator, where a live neighbour would keep it from being freed
}

// A Guard ties an item or a flight to the generation that its groups had before it was read.
type Guard struct {
	all  *token
	tags *[]*token
}

// Valid reports whether none of the groups has been invalidated since.
func (g Guard) Valid() bool {
	if g.all.dead.Load() {
		return false
	}
	if g.tags != nil {
		for _, tag := range *g.tags {
			if tag.dead.Load() {
				return false
			}
		}
	}
	return true
}

// Groups holds the current generation of a cache and of its tags. It holds the tags' weakly,
// so it remembers only those that some item or flight has.
type Groups struct {
	all atomic.Pointer[token]

	mu      sync.Mutex
	tags    map[string]weak.Pointer[token]
	sweepAt int
}

const minSweep = 1024

// NewGroups returns groups in their first generation.
func NewGroups() *Groups {
	g := &Groups{tags: make(map[string]weak.Pointer[token]), sweepAt: minSweep}
	g.all.Store(new(token))
	return g
}

// Guard returns a guard for something with the given tags that is about to be read.
func (g *Groups) Guard(tags []string) Guard {
	guard := Guard{all: g.all.Load()}
	if len(tags) == 0 {
		return guard
	}
	tokens := make([]*token, len(tags))
	guard.tags = &tokens
	g.mu.Lock()
	defer g.mu.Unlock()
	for i, tag := range tags {
		if tokens[i] = g.tags[tag].Value(); tokens[i] == nil {
			tokens[i] = new(token)
			g.tags[strings.Clone(tag)] = weak.Make(tokens[i])
		}
	}
	if len(g.tags) >= g.sweepAt {
		maps.DeleteFunc(g.tags, func(_ string, t weak.Pointer[token]) bool { return t.Value() == nil })
		g.sweepAt = max(minSweep, len(g.tags)*3/2)
	}
	return guard
}

// VoidTag invalidates the guards that have the tag.
func (g *Groups) VoidTag(tag string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if current := g.tags[tag].Value(); current != nil {
		current.dead.Store(true)
	}
	delete(g.tags, tag)
}

// VoidAll invalidates every guard.
func (g *Groups) VoidAll() {
	g.mu.Lock() // a second caller must not return before the first has killed the old token
	defer g.mu.Unlock()
	g.all.Swap(new(token)).dead.Store(true)
}
