package keys

import (
	"encoding/binary"
	"math/bits"
	"reflect"
	"unsafe"
)

// digits is room for any integer in decimal. Every memory hit hashes its key,
// and hashing what strconv has just written stalls the processor on the small
// stores. So digits are made eight at a time in a register, and stored at once.
type digits [24]byte

// format returns the text of the integer at p.
func (d *digits) format(kind reflect.Kind, p unsafe.Pointer) []byte {
	const (
		zeros = 0x3030303030303030 // "00000000"
		chunk = 100_000_000
	)
	x, negative := magnitude(kind, p)
	start := len(d) - 8
	for ; x >= chunk; x, start = x/chunk, start-8 {
		binary.LittleEndian.PutUint64(d[start:], spread(x%chunk)|zeros)
	}
	first := spread(x)
	binary.LittleEndian.PutUint64(d[start:], first|zeros)
	start += min(bits.TrailingZeros64(first)/8, 7) // skip leading zeros, but keep a lone one
	if negative {
		start--
		d[start] = '-'
	}
	return d[start:]
}

// spread puts the eight decimal digits of x in a byte each, the first in the
// lowest. Each step splits all lanes in two; the multiplications and shifts
// divide by 100 and by 10, exactly for numbers below 10,000 and 100.
func spread(x uint64) uint64 {
	fours := x/10_000 | x%10_000<<32
	high := fours * 10486 >> 20 & 0x0000007f_0000007f
	twos := high | (fours-100*high)<<16
	high = twos * 103 >> 10 & 0x000f_000f_000f_000f
	return high | (twos-10*high)<<8
}

func magnitude(kind reflect.Kind, p unsafe.Pointer) (x uint64, negative bool) {
	var signed int64
	switch kind {
	case reflect.Int:
		signed = int64(*(*int)(p))
	case reflect.Int8:
		signed = int64(*(*int8)(p))
	case reflect.Int16:
		signed = int64(*(*int16)(p))
	case reflect.Int32:
		signed = int64(*(*int32)(p))
	case reflect.Int64:
		signed = *(*int64)(p)
	case reflect.Uint8:
		return uint64(*(*uint8)(p)), false
	case reflect.Uint16:
		return uint64(*(*uint16)(p)), false
	case reflect.Uint32:
		return uint64(*(*uint32)(p)), false
	case reflect.Uint64:
		return *(*uint64)(p), false
	default: // uint and uintptr
		return uint64(*(*uint)(p)), false
	}
	if signed < 0 {
		return -uint64(signed), true
	}
	return uint64(signed), false
}
