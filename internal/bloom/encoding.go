package bloom

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/zeebo/xxh3"
)

// A snapshot is a header, then each layer's header and blocks, then the xxh3
// hash of all that. Numbers are little-endian. The version also stands for the
// way in which a hash picks its bits: change one and the other must change.
const (
	magic         = "LVBF"
	version       = 1
	checksumBytes = 8
)

type header struct {
	Magic   [len(magic)]byte
	Version uint32
	Rate    float64
	Layers  uint64
}

type layerHeader struct {
	Blocks, Probes, Capacity, Keys uint64
}

var (
	errNotSnapshot = errors.New("not a filter snapshot")
	errChecksum    = errors.New("filter snapshot fails its checksum")
	errMalformed   = errors.New("filter snapshot is malformed")
)

// AppendBinary appends a snapshot of the filter to dst. It doesn't hold up Add,
// and the snapshot has every hash whose Add returned before the call.
func (f *Filter) AppendBinary(dst []byte) ([]byte, error) {
	layers := f.snapshot()
	size := binary.Size(header{}) + checksumBytes
	for _, l := range layers {
		size += binary.Size(layerHeader{}) + len(l.blocks)*blockBytes
	}
	start := len(dst)
	dst, err := binary.Append(slices.Grow(dst, size), binary.LittleEndian,
		header{[len(magic)]byte([]byte(magic)), version, f.rate, uint64(len(layers))})
	if err != nil {
		return nil, err
	}
	for _, l := range layers {
		for _, n := range [...]int{len(l.blocks), l.probes, l.capacity, l.keys} { // a layerHeader
			dst = binary.LittleEndian.AppendUint64(dst, uint64(n))
		}
		for i := range l.blocks {
			for word := range len(block{}) {
				dst = binary.LittleEndian.AppendUint64(dst, atomic.LoadUint64(&l.blocks[i][word]))
			}
		}
	}
	return binary.LittleEndian.AppendUint64(dst, xxh3.Hash(dst[start:])), nil
}

// Decode returns the filter in a snapshot. It doesn't keep data, and allocates
// about as much as data is long, whatever data claims.
func Decode(data []byte) (*Filter, error) {
	var h header
	n, err := binary.Decode(data, binary.LittleEndian, &h)
	if err != nil || !bytes.HasPrefix(data, []byte(magic)) || len(data) < n+checksumBytes {
		return nil, errNotSnapshot
	}
	if h.Version != version {
		return nil, fmt.Errorf("filter snapshot has version %d, not %d", h.Version, version)
	}
	end := len(data) - checksumBytes
	if xxh3.Hash(data[:end]) != binary.LittleEndian.Uint64(data[end:]) {
		return nil, errChecksum
	}

	var layers []*layer
	for rest := data[n:end]; len(rest) > 0; {
		var l *layer
		if l, rest = decodeLayer(rest); l == nil {
			return nil, errMalformed
		}
		layers = append(layers, l)
	}
	rateSupported := h.Rate >= MinRate && h.Rate <= MaxRate // false for NaN
	if !rateSupported || len(layers) == 0 || uint64(len(layers)) != h.Layers {
		return nil, errMalformed
	}
	return newFilter(h.Rate, layers...), nil
}

// decodeLayer returns the layer at the start of data, or nil if it is malformed.
func decodeLayer(data []byte) (l *layer, rest []byte) {
	var h layerHeader
	n, err := binary.Decode(data, binary.LittleEndian, &h)
	if err != nil {
		return nil, nil
	}
	data = data[n:]
	// The capacity sizes the next layer, so it too is held to what data can bear out.
	if h.Blocks == 0 || h.Blocks > uint64(len(data)/blockBytes) ||
		h.Probes < minProbes || h.Probes > maxProbes ||
		h.Capacity == 0 || h.Capacity > h.Blocks*blockBits/minProbes || h.Keys > h.Capacity {
		return nil, nil
	}
	l = &layer{blocks: make([]block, h.Blocks), probes: int(h.Probes), capacity: int(h.Capacity), keys: int(h.Keys)}
	for i := range l.blocks {
		for word := range l.blocks[i] {
			l.blocks[i][word] = binary.LittleEndian.Uint64(data)
			data = data[8:]
		}
	}
	return l, data
}
