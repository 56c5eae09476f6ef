package keys

import (
	"encoding"
	"fmt"
	"reflect"
	"sync"
	"unsafe"
)

// Codec turns keys of type K into text. It is safe for concurrent use.
type Codec[K comparable] struct {
	slots   []slot
	only    reflect.Kind // the scalar kind of a key whose one part is at offset 0
	benches sync.Pool    // of *bench[K]
}

// bench is heap memory to run a marshaler on. A call through an interface makes
// its arguments escape, and the caller's key and buffer must stay on its stack.
type bench[K comparable] struct {
	key     K
	text    []byte
	marshal []func(dst []byte) ([]byte, error) // by slot, bound to the parts of key
}

// For returns the codec for K, or an error that says why K cannot be a key.
func For[K comparable]() (*Codec[K], error) {
	t := reflect.TypeFor[K]()
	slots, err := slotsOf(t, "", 0)
	if err != nil {
		return nil, fmt.Errorf("key type %s: %w", t, err)
	}
	c := &Codec[K]{slots: slots}
	if len(slots) == 1 && slots[0].offset == 0 {
		c.only = slots[0].scalar
	}
	c.benches.New = func() any { return newBench[K](slots) }
	return c, nil
}

// Parts describes the key's parts, in the order of its text.
func (c *Codec[K]) Parts() []Part {
	parts := make([]Part, len(c.slots))
	for i, s := range c.slots {
		parts[i] = s.Part
	}
	return parts
}

// Append appends the key's text to dst. If a marshaler fails or the text is
// longer than MaxLen, it returns dst at its old length, and an error.
func (c *Codec[K]) Append(dst []byte, key K) ([]byte, error) {
	text := dst
	for i := range c.slots {
		if i > 0 {
			text = append(text, separator)
		}
		s := &c.slots[i]
		p := unsafe.Add(unsafe.Pointer(&key), s.offset)
		switch s.scalar {
		case reflect.String:
			part := *(*string)(p)
			if len(part) > MaxLen {
				return dst, ErrTooLong
			}
			text = appendPart(text, part, len(c.slots))
		case reflect.Invalid:
			var err error
			if text, err = c.appendMarshaled(text, key, i); err != nil {
				return dst, err
			}
		default:
			text = appendInteger(text, s.scalar, p)
		}
	}
	if len(text)-len(dst) > MaxLen {
		return dst, ErrTooLong
	}
	return text, nil
}

// Hash returns the Hash of the key's text, and fails when Append would.
func (c *Codec[K]) Hash(key K) (uint64, error) {
	switch c.only {
	case reflect.Invalid:
		return c.hashParts(key)
	case reflect.String:
		text := *(*string)(unsafe.Pointer(&key))
		if len(text) > MaxLen {
			return 0, ErrTooLong
		}
		return Hash(text), nil
	default:
		return hashInteger(integerAt(c.only, unsafe.Pointer(&key))), nil
	}
}

func (c *Codec[K]) hashParts(key K) (uint64, error) {
	var buf [MaxLen]byte
	text, err := c.Append(buf[:0], key)
	if err != nil {
		return 0, err
	}
	return Hash(unsafe.String(unsafe.SliceData(text), len(text))), nil
}

func (c *Codec[K]) appendMarshaled(dst []byte, key K, i int) (_ []byte, err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("marshal key: %s panicked: %v", c.slots[i].typ, r)
		}
	}()
	b, _ := c.benches.Get().(*bench[K])
	b.key = key
	part, err := b.marshal[i](b.text)
	if err != nil {
		return nil, fmt.Errorf("marshal key: %s: %w", c.slots[i].typ, err)
	}
	if len(part) > MaxLen {
		return nil, ErrTooLong
	}
	dst = appendPart(dst, part, len(c.slots))
	c.benches.Put(b)
	return dst, nil
}

func newBench[K comparable](slots []slot) *bench[K] {
	b := &bench[K]{text: make([]byte, 0, MaxLen), marshal: make([]func([]byte) ([]byte, error), len(slots))}
	for i, s := range slots {
		if s.Kind != Text {
			continue
		}
		part := reflect.NewAt(s.typ, unsafe.Add(unsafe.Pointer(&b.key), s.offset)).Interface()
		if a, ok := part.(encoding.TextAppender); ok && prefersAppend(s.typ) {
			b.marshal[i] = a.AppendText
		} else if m, ok := part.(encoding.TextMarshaler); ok {
			b.marshal[i] = func([]byte) ([]byte, error) { return m.MarshalText() }
		}
	}
	return b
}

// appendPart appends one of a key's n parts.
func appendPart[T string | []byte](dst []byte, part T, n int) []byte {
	if n == 1 {
		return append(dst, part...)
	}
	return appendEscaped(dst, part)
}
