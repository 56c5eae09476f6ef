package keys

import (
	"encoding"
	"fmt"
	"reflect"
	"slices"
)

// Kind says how a part is turned into text.
type Kind string

// The kinds of part.
const (
	Int    Kind = "int"
	Uint   Kind = "uint"
	String Kind = "string"
	Text   Kind = "text"
)

// Part describes one part of a key.
type Part struct {
	Name string // the field's path, such as "Shop.ID"; empty if the part is the whole key
	Kind Kind
}

// slot is a part and its place in the key's memory.
type slot struct {
	Part
	typ    reflect.Type
	offset uintptr
	// scalar is the integer or string kind to read, or Invalid for a marshaler.
	scalar reflect.Kind
}

var (
	appenderType  = reflect.TypeFor[encoding.TextAppender]()
	marshalerType = reflect.TypeFor[encoding.TextMarshaler]()
)

// slotsOf lists the parts of a t that lies at offset in the key.
func slotsOf(t reflect.Type, name string, offset uintptr) ([]slot, error) {
	one := func(kind Kind, scalar reflect.Kind) ([]slot, error) {
		return []slot{{Part{name, kind}, t, offset, scalar}}, nil
	}
	switch zero := reflect.Zero(t); {
	case zero.CanInt():
		return one(Int, t.Kind())
	case zero.CanUint():
		return one(Uint, t.Kind())
	case t.Kind() == reflect.String:
		return one(String, t.Kind())
	case speaksFor(t, appenderType), speaksFor(t, marshalerType):
		return one(Text, reflect.Invalid)
	case t.Kind() != reflect.Struct:
		return nil, refusal(t, name)
	}
	var slots []slot
	for _, f := range fieldsOf(t) {
		if name != "" {
			f.Name = name + "." + f.Name
		}
		inner, err := slotsOf(f.Type, f.Name, offset+f.Offset)
		if err != nil {
			return nil, err
		}
		slots = append(slots, inner...)
	}
	return slots, nil
}

// speaksFor reports whether t has the method and it can be trusted to cover all
// of t. A method promoted from an embedded field ignores the fields beside it,
// so distinct keys would collide. Reflection cannot tell a promoted method from
// one that overrides it, so neither is trusted.
func speaksFor(t, method reflect.Type) bool {
	if !reflect.PointerTo(t).Implements(method) {
		return false
	}
	if t.Kind() != reflect.Struct {
		return true
	}
	fields := fieldsOf(t)
	for _, f := range fields {
		if f.Anonymous && (f.Type.Implements(method) || reflect.PointerTo(f.Type).Implements(method)) {
			return len(fields) == 1 && speaksFor(f.Type, method)
		}
	}
	return true
}

// prefersAppend reports whether to call AppendText instead of MarshalText. A
// wrapper such as struct{ time.Time } may override only MarshalText, and then
// the AppendText that it inherits writes another text.
func prefersAppend(t reflect.Type) bool {
	wrapper := t.Kind() == reflect.Struct &&
		slices.ContainsFunc(fieldsOf(t), func(f reflect.StructField) bool { return f.Anonymous })
	return speaksFor(t, appenderType) && (!wrapper || !speaksFor(t, marshalerType))
}

func fieldsOf(t reflect.Type) []reflect.StructField {
	return slices.DeleteFunc(slices.Collect(t.Fields()), func(f reflect.StructField) bool { return f.Name == "_" })
}

func refusal(t reflect.Type, name string) error {
	advice := "use an integer or a string, or give the type a MarshalText method"
	switch t.Kind() {
	case reflect.Pointer:
		advice = "use the value that it points to"
	case reflect.Interface:
		advice = "use a concrete type: an integer, a string, a text marshaler or a struct of those"
	default:
	}
	if name == "" {
		return fmt.Errorf("it has no text form: %s", advice)
	}
	return fmt.Errorf("field %s (%s) has no text form: %s", name, t, advice)
}
