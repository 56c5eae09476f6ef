package levee

import (
	"fmt"

	"github.com/levee/levee/internal/codec"
	"github.com/levee/levee/internal/keys"
	"github.com/levee/levee/internal/memory"
)

// A coder is the default codec or the user's, behind one set of methods.
type coder[V any] struct {
	builtIn *codec.Codec[V] // nil if there is a custom one
	custom  Codec[V]
	copies  bool // assignment would let callers share mutable memory
}

func newCoder[V any](custom Codec[V], shared bool) (c coder[V], err error) {
	c = coder[V]{custom: custom, copies: !shared && !codec.Plain[V]()}
	if custom == nil {
		c.builtIn, err = codec.For[V]()
	}
	return c, err
}

// shape tells apart the entries of different codecs for one type.
func (c *coder[V]) shape(ofValue uint32) uint32 {
	if c.custom == nil {
		return ofValue
	}
	return ofValue ^ uint32(keys.Hash(fmt.Sprintf("%T", c.custom)))
}

func (c *coder[V]) append(dst []byte, v *V) ([]byte, error) {
	if c.custom == nil {
		return c.builtIn.Append(dst, v)
	}
	payload, err := c.custom.Marshal(*v)
	return append(dst, payload...), err
}

func (c *coder[V]) decode(payload string, v *V) (err error) {
	if c.custom == nil {
		return c.builtIn.Decode(payload, v)
	}
	defer rescue("Codec.Unmarshal", &err)
	*v, err = c.custom.Unmarshal([]byte(payload))
	return err
}

// copy sets v to the item's value, in memory of its own.
func (c *coder[V]) copy(it *memory.Item[V], v *V) (err error) {
	if c.custom == nil {
		*v = c.builtIn.Clone(&it.Value)
	} else {
		*v, err = c.custom.Unmarshal([]byte(it.Payload))
	}
	return err
}

// size estimates the heap that the item's value reaches beyond its payload.
func (c *coder[V]) size(it *memory.Item[V]) int {
	if c.custom == nil {
		return c.builtIn.Size(&it.Value)
	}
	return len(it.Payload)
}
