package codec

import (
	"math/bits"
	"time"
	"unsafe"

	"google.golang.org/protobuf/encoding/protowire"
)

// encoder appends to buf. Once err is set it follows no more references, so the
// walk ends soon without a check at every step.
type encoder struct {
	buf   []byte
	start int
	depth int
	err   error
}

func (e *encoder) value(n *plan, p unsafe.Pointer) {
	switch n.op {
	case opEmpty:
		e.uint(0)
	case opBool, opUint:
		e.uint(n.loadBits(p))
	case opInt:
		e.int(int64(n.loadBits(p)<<n.spareBits()) >> n.spareBits())
	case opFloat:
		e.uint(bits.ReverseBytes64(n.loadBits(p) << n.spareBits()))
	case opString:
		e.string(*at[string](p))
	case opTime:
		e.time(*at[time.Time](p))
	case opStruct:
		for _, f := range n.fields {
			e.value(f.plan, f.in(p))
		}
	case opArray:
		e.run(n.elem, p, n.length)
	case opPointer, opSlice, opMap:
		e.reference(n, p)
	case opOpaque:
		e.opaque(n, p)
	}
}

func (e *encoder) reference(n *plan, p unsafe.Pointer) {
	if target(p) == nil { // a slice, too, starts with its pointer
		e.uint(0)
		return
	}
	if e.depth == MaxDepth {
		e.fail(ErrTooDeep)
	}
	if !e.fits(0) {
		return
	}
	e.depth++
	switch n.op {
	case opPointer:
		e.uint(1)
		e.value(n.elem, target(p))
	case opSlice:
		s := at[sliceHeader](p)
		e.count(s.len)
		e.run(n.elem, s.data, s.len)
	default:
		e.entries(n, p)
	}
	e.depth--
}

// run writes count values that lie side by side.
func (e *encoder) run(elem *plan, p unsafe.Pointer, count int) {
	if !e.fits(count) {
		return
	}
	if elem.isByte() {
		e.buf = append(e.buf, bytesAt(p, count)...)
		return
	}
	for i := 0; i < count && e.err == nil; i++ {
		e.value(elem, elem.index(p, i))
	}
}

func (e *encoder) uint(x uint64) { e.buf = protowire.AppendVarint(e.buf, x) }

func (e *encoder) int(x int64) { e.uint(protowire.EncodeZigZag(x)) }

// count writes the length of something that is not nil.
func (e *encoder) count(n int) { e.uint(uint64(n) + 1) }

func (e *encoder) string(s string) {
	if e.fits(len(s)) {
		e.buf = protowire.AppendString(e.buf, s)
	}
}

// fits reports whether all is well so far and there is room for more bytes.
func (e *encoder) fits(more int) bool {
	if more > MaxSize-(len(e.buf)-e.start) {
		e.fail(ErrTooLarge)
	}
	return e.err == nil
}

func (e *encoder) fail(err error) {
	if e.err == nil {
		e.err = err
	}
}
