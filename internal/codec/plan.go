package codec

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
)

// op says how a value is written. Unless noted, it is one varint.
type op uint8

const (
	opEmpty   op = iota // a zero, so that every value takes at least one byte
	opBool              // 0 or 1
	opInt               // zigzag
	opUint              // as it is
	opFloat             // its bits, reversed bytewise: round numbers are short
	opString            // length, bytes
	opTime              // see time.go
	opStruct            // the fields in order
	opArray             // the elements in order; a complex number is two floats
	opPointer           // 0 for nil; or 1, then the target
	opSlice             // 0 for nil; or length+1, then the elements
	opMap               // 0 for nil; or length+1, then keys and elements in turn
	opOpaque            // 0 for the zero value; or length+1, then the type's own encoding
)

// plan is all that encoding, decoding, cloning and weighing need to know of a
// type. It never changes once compiled. Plans of recursive types form cycles.
type plan struct {
	op          op
	plain       bool // see isPlain
	numeric     bool // holds no pointers at all, not even strings
	guarded     bool // see holdsLock
	reachesHeap bool // decoding one may allocate
	size        uintptr
	minWire     int // bytes of the shortest encoding; at least 1
	typ         reflect.Type

	fields    []field // of a struct
	refs      []field // those fields that are not plain
	key, elem *plan
	length    int      // of an array
	fastMap   *fastMap // nil if the map goes through reflect
	opaque    *opaque
}

type field struct {
	*plan
	offset uintptr
}

// compiler holds the plans made so far, including those still being made.
type compiler struct{ plans map[reflect.Type]*plan }

func compile(t reflect.Type) (*plan, error) {
	c := compiler{plans: map[reflect.Type]*plan{}}
	root, err := c.plan(t, "")
	if err != nil {
		return nil, err
	}
	for _, n := range c.plans {
		n.minWire, n.reachesHeap = n.shortest(), n.allocates()
	}
	return root, nil
}

func (c *compiler) plan(t reflect.Type, path string) (*plan, error) {
	if n, ok := c.plans[t]; ok {
		return n, nil
	}
	n := &plan{typ: t, size: t.Size(), plain: isPlain(t), numeric: madeOf(t, isNumber), guarded: holdsLock(t)}
	c.plans[t] = n
	if isTime(t) {
		n.op = opTime
		return n, nil
	}
	if desc := descriptorOf(t); desc != nil {
		n.op, n.opaque = opOpaque, protoOpaque(desc)
		return n, nil
	}
	own := marshalerOf(t)
	if own == nil {
		return n, c.walk(n, path)
	}
	before := maps.Clone(c.plans)
	walked := c.walk(n, path) == nil
	if !walked {
		c.plans = before // drop the plans that were left half made
	}
	if !walked || own.preferredFor(t) {
		n.op, n.opaque = opOpaque, own
		if t.PkgPath() != "math/big" {
			n.refs = nil // only big numbers are known to be safe to copy field by field
		}
	}
	return n, nil
}

// walk completes n from the structure of its type.
func (c *compiler) walk(n *plan, path string) (err error) {
	t := n.typ
	if boundToProcess(t) {
		return refusal(t, path, "has meaning only inside one process")
	}
	switch t.Kind() {
	case reflect.Bool:
		n.op = opBool
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		n.op = opInt
	case reflect.Uint, reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64, reflect.Uintptr:
		n.op = opUint
	case reflect.Float32, reflect.Float64:
		n.op = opFloat
	case reflect.Complex64, reflect.Complex128:
		n.op, n.length, n.elem = opArray, 2, &plan{op: opFloat, size: n.size / 2}
	case reflect.String:
		n.op = opString
	case reflect.Struct:
		err = c.walkStruct(n, path)
	case reflect.Array:
		if n.length = t.Len(); n.length > 0 {
			n.op = opArray
			n.elem, err = c.plan(t.Elem(), path+"[]")
		}
	case reflect.Pointer:
		n.op = opPointer
		n.elem, err = c.plan(t.Elem(), path)
	case reflect.Slice:
		n.op = opSlice
		n.elem, err = c.plan(t.Elem(), path+"[]")
	case reflect.Map:
		err = c.walkMap(n, path)
	case reflect.Interface:
		err = refusal(t, path, "is an interface, so the type to decode is unknown")
	default:
		err = refusal(t, path, "cannot be stored")
	}
	return err
}

func (c *compiler) walkStruct(n *plan, path string) error {
	if path != "" {
		path += "."
	}
	for _, f := range fieldsOf(n.typ) {
		inner, err := c.plan(f.Type, path+f.Name)
		if err != nil {
			return err
		}
		n.op = opStruct
		n.fields = append(n.fields, field{inner, f.Offset})
		if !inner.plain {
			n.refs = append(n.refs, field{inner, f.Offset})
		}
	}
	return nil
}

func (c *compiler) walkMap(n *plan, path string) (err error) {
	n.op, n.fastMap = opMap, fastMapFor(n.typ)
	if n.key, err = c.plan(n.typ.Key(), path+"[key]"); err != nil {
		return err
	}
	if !n.key.plain {
		return refusal(n.typ, path, "has keys that are compared by address")
	}
	n.elem, err = c.plan(n.typ.Elem(), path+"[]")
	return err
}

func (n *plan) shortest() int {
	switch n.op {
	case opArray:
		return n.length * n.elem.shortest()
	case opStruct:
		sum := 0
		for _, f := range n.fields {
			sum += f.shortest()
		}
		return sum
	default:
		return 1
	}
}

func (n *plan) allocates() bool {
	switch n.op {
	case opArray:
		return n.elem.allocates()
	case opStruct:
		return slices.ContainsFunc(n.fields, field.allocates)
	default:
		return n.op == opPointer || n.op == opSlice || n.op == opMap || n.op == opOpaque
	}
}

// isByte reports whether a run of these values is written as raw bytes.
func (n *plan) isByte() bool { return n.op == opUint && n.size == 1 }

func refusal(t reflect.Type, path, why string) error {
	const advice = "use a concrete data type, give the type that holds it MarshalBinary and UnmarshalBinary methods, or set Config.Codec"
	if path == "" {
		return fmt.Errorf("it %s: %s", why, advice)
	}
	return fmt.Errorf("field %s (%s) %s: %s", path, t, why, advice)
}
