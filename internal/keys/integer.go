package keys

import (
	"reflect"
	"strconv"
	"unsafe"
)

const maxDigits = 20

func appendInteger(dst []byte, kind reflect.Kind, p unsafe.Pointer) []byte {
	if kind <= reflect.Int64 {
		return strconv.AppendInt(dst, int64(integerAt(kind, p)), 10)
	}
	return strconv.AppendUint(dst, integerAt(kind, p), 10)
}

// integerAt returns the integer at p, a signed one extended to 64 bits.
func integerAt(kind reflect.Kind, p unsafe.Pointer) uint64 {
	switch kind {
	case reflect.Int:
		return uint64(*(*int)(p))
	case reflect.Int8:
		return uint64(*(*int8)(p))
	case reflect.Int16:
		return uint64(*(*int16)(p))
	case reflect.Int32:
		return uint64(*(*int32)(p))
	case reflect.Uint, reflect.Uintptr:
		return uint64(*(*uint)(p))
	case reflect.Uint8:
		return uint64(*(*uint8)(p))
	case reflect.Uint16:
		return uint64(*(*uint16)(p))
	case reflect.Uint32:
		return uint64(*(*uint32)(p))
	}
	return *(*uint64)(p)
}
