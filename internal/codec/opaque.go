package codec

import (
	"bytes"
	"encoding"
	"fmt"
	"reflect"
	"unsafe"
)

// opaque is how a type encodes itself. Its funcs take a pointer to the value.
type opaque struct {
	format    string
	marshal   func(v any) ([]byte, error)
	unmarshal func(v any, data []byte) error
	clone     func(v any) any // nil if a copy takes a marshal and an unmarshal

	copyNeverFails bool
}

// These are encoding/gob's interfaces, without linking that package.
type (
	gobEncoder interface{ GobEncode() ([]byte, error) }
	gobDecoder interface{ GobDecode(data []byte) error }
)

const textFormat = "text"

// marshalerOf returns the most exact pair of methods that t declares, or nil.
func marshalerOf(t reflect.Type) *opaque {
	if o := pair(t, "binary", encoding.BinaryMarshaler.MarshalBinary, encoding.BinaryUnmarshaler.UnmarshalBinary); o != nil {
		return o
	}
	if o := pair(t, "gob", gobEncoder.GobEncode, gobDecoder.GobDecode); o != nil {
		return o
	}
	return pair(t, textFormat, encoding.TextMarshaler.MarshalText, encoding.TextUnmarshaler.UnmarshalText)
}

func pair[M, U any](t reflect.Type, format string, marshal func(M) ([]byte, error), unmarshal func(U, []byte) error) *opaque {
	if !declares(t, reflect.TypeFor[M]()) || !declares(t, reflect.TypeFor[U]()) {
		return nil
	}
	return &opaque{
		format:  format,
		marshal: func(v any) ([]byte, error) { return marshal(as[M](v)) },
		// The method gets bytes of its own, which it may keep or change.
		unmarshal: func(v any, data []byte) error { return unmarshal(as[U](v), bytes.Clone(data)) },
	}
}

// as converts v to an interface that its plan has found it to implement.
func as[I any](v any) I {
	i, _ := v.(I)
	return i
}

// preferredFor reports whether to use the methods although t could be walked.
// Hidden fields may have invariants that only the methods know. Where all is in
// the open, walking is exact, and methods often are not: url.URL's normalize,
// and those of nullable types confuse null with empty.
func (o *opaque) preferredFor(t reflect.Type) bool {
	hidden := hasField(t, func(f reflect.StructField) bool { return !f.IsExported() })
	return hidden && (o.format != textFormat || !isPlain(t))
}

// skipped reports whether the value is zero and so bypasses its methods, many of
// which fail on a zero value or do not bring it back as zero. A value that
// guards itself with a lock may be read by its methods only.
func (n *plan) skipped(p unsafe.Pointer) bool { return !n.guarded && n.value(p).IsZero() }

func (e *encoder) opaque(n *plan, p unsafe.Pointer) {
	if e.err != nil || n.skipped(p) {
		e.uint(0)
		return
	}
	data, err := n.marshal(p)
	if err != nil {
		e.fail(err)
	}
	if e.fits(len(data)) {
		e.count(len(data))
		e.buf = append(e.buf, data...)
	}
}

func (d *decoder) opaque(n *plan, p unsafe.Pointer) {
	head := d.uint()
	if head == 0 && !n.guarded {
		return
	}
	data := d.take(head - 1)
	if d.err != nil {
		return
	}
	err := n.unmarshal(p, data)
	if err == nil && n.copiesItself() && !n.opaque.copyNeverFails && !n.skipped(p) {
		_, err = n.roundTrip(p) // Clone will do this, and cannot return an error
	}
	if err != nil {
		d.fail(err)
	}
}

// copiesItself reports whether a deep copy takes the type's own methods.
func (n *plan) copiesItself() bool { return n.op == opOpaque && !n.plain && n.refs == nil }

// cloneOpaque returns the address of a new deep copy of src.
func (n *plan) cloneOpaque(src unsafe.Pointer) unsafe.Pointer {
	switch {
	case n.skipped(src):
		return n.alloc()
	case n.opaque.clone != nil:
		return reflect.ValueOf(n.opaque.clone(n.pointer(src))).UnsafePointer()
	}
	dst, err := n.roundTrip(src)
	if err != nil {
		panic(fmt.Errorf("levee: copy a cached value: %w", err))
	}
	return dst
}

func (n *plan) roundTrip(src unsafe.Pointer) (unsafe.Pointer, error) {
	data, err := n.marshal(src)
	if err != nil {
		return nil, err
	}
	dst := n.alloc()
	return dst, n.unmarshal(dst, data)
}

func (n *plan) marshal(p unsafe.Pointer) (_ []byte, err error) {
	defer n.explain("marshal", &err)
	return n.opaque.marshal(n.pointer(p))
}

func (n *plan) unmarshal(p unsafe.Pointer, data []byte) (err error) {
	defer n.explain("unmarshal", &err)
	return n.opaque.unmarshal(n.pointer(p), data)
}

// explain, when deferred, names the type in an error and turns a panic into one.
func (n *plan) explain(verb string, err *error) {
	if r := recover(); r != nil {
		*err = fmt.Errorf("%s %s: panic: %v", verb, n.typ, r)
	} else if *err != nil {
		*err = fmt.Errorf("%s %s: %w", verb, n.typ, *err)
	}
}
