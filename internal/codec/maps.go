package codec

import (
	"maps"
	"reflect"
	"unsafe"
)

// fastMap copies one of the commonest map types without reflect, which is
// several times slower.
type fastMap struct {
	typ   reflect.Type
	clone func(p unsafe.Pointer) unsafe.Pointer
}

var fastMaps = []*fastMap{
	newFastMap[string, string](), newFastMap[string, int](), newFastMap[string, int64](),
	newFastMap[string, float64](), newFastMap[string, bool](), newFastMap[string, struct{}](),
	newFastMap[int, string](), newFastMap[int, int](), newFastMap[int, bool](), newFastMap[int, struct{}](),
	newFastMap[int64, string](), newFastMap[int64, int64](), newFastMap[int64, bool](), newFastMap[int64, struct{}](),
}

// stringMap is common enough to be decoded without reflect too.
var stringMap = fastMapFor(reflect.TypeFor[map[string]string]())

func newFastMap[K comparable, E any]() *fastMap {
	return &fastMap{reflect.TypeFor[map[K]E](), func(p unsafe.Pointer) unsafe.Pointer {
		return reflect.ValueOf(maps.Clone(*at[map[K]E](p))).UnsafePointer()
	}}
}

func fastMapFor(t reflect.Type) *fastMap {
	for _, m := range fastMaps {
		if t.ConvertibleTo(m.typ) {
			return m
		}
	}
	return nil
}

// entry is room for one key and element, since those in a map have no address.
type entry struct {
	key, elem     reflect.Value
	keyAt, elemAt unsafe.Pointer
}

func (n *plan) newEntry() entry {
	key, elem := reflect.New(n.key.typ), reflect.New(n.elem.typ)
	return entry{key.Elem(), elem.Elem(), key.UnsafePointer(), elem.UnsafePointer()}
}

// eachEntry visits a copy of every entry of the map at p.
func (n *plan) eachEntry(p unsafe.Pointer, visit func(entry)) {
	m := n.value(p)
	if m.Len() == 0 {
		return
	}
	room := n.newEntry()
	for it := m.MapRange(); it.Next(); {
		room.key.SetIterKey(it)
		room.elem.SetIterValue(it)
		visit(room)
	}
}

func (e *encoder) entries(n *plan, p unsafe.Pointer) {
	e.count(n.value(p).Len())
	n.eachEntry(p, func(room entry) {
		e.value(n.key, room.keyAt)
		e.value(n.elem, room.elemAt)
	})
}

func (d *decoder) entries(n *plan, p unsafe.Pointer, count int) {
	if n.fastMap == stringMap {
		m := make(map[string]string, count)
		for i := 0; i < count && d.err == nil; i++ {
			key := d.string()
			m[key] = d.string()
		}
		*at[map[string]string](p) = m
		return
	}
	m, room := reflect.MakeMapWithSize(n.typ, count), n.newEntry()
	for i := 0; i < count && d.err == nil; i++ {
		d.value(n.key, room.keyAt)
		d.value(n.elem, room.elemAt)
		m.SetMapIndex(room.key, room.elem)
		room.key.SetZero()
		room.elem.SetZero()
	}
	setTarget(p, m.UnsafePointer())
}

// cloneMap returns a deep copy of the map at p, which is not nil.
func (n *plan) cloneMap(p unsafe.Pointer) unsafe.Pointer {
	if n.fastMap != nil {
		return n.fastMap.clone(p)
	}
	m := reflect.MakeMapWithSize(n.typ, n.value(p).Len())
	if n.elem.plain {
		n.eachEntry(p, func(room entry) { m.SetMapIndex(room.key, room.elem) })
		return m.UnsafePointer()
	}
	elem := reflect.New(n.elem.typ)
	n.eachEntry(p, func(room entry) {
		elem.Elem().Set(room.elem)
		n.elem.unshare(elem.UnsafePointer(), room.elemAt)
		m.SetMapIndex(room.key, elem.Elem())
	})
	return m.UnsafePointer()
}
