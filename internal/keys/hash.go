package keys

import (
	"encoding/binary"
	"strings"

	"github.com/zeebo/xxh3"
)

// Hash returns the hash of a key's text. It is the same in every process.
// The text of an integer hashes as that integer, so that an integer key need not be formatted.
func Hash(text string) uint64 {
	digits, negative := strings.CutPrefix(text, "-")
	if digits == "" || len(digits) > maxDigits {
		return xxh3.HashString(text)
	}
	var n uint64
	for i := range len(digits) { // strconv would allocate an error for every other string
		digit := digits[i] - '0'
		if digit > 9 {
			return xxh3.HashString(text)
		}
		n = n*10 + uint64(digit)
	}
	if negative {
		n = -n
	}
	return hashInteger(n)
}

func hashInteger(bits uint64) uint64 {
	var bytes [8]byte
	binary.LittleEndian.PutUint64(bytes[:], bits)
	return xxh3.Hash(bytes[:])
}
