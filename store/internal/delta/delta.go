// Package delta describes a version of an object as byte edits to the one before.
//
// A delta is a run of steps. Each is a length and that many new bytes, then a
// count of bytes to copy from the base and, if the count is not zero, where
// from: a signed distance from the place reached had the new bytes replaced as
// many old ones. So a changed timestamp costs its changed digits and three or
// four small numbers, most of which repeat from object to object.
package delta

import (
	"encoding/binary"
	"math/bits"

	"github.com/podtape/podtape/events"
	"github.com/podtape/podtape/store/internal/wire"
)

const (
	// window is how many bytes must agree before a copy is worth its step.
	window = 16
	// stride is the distance between indexed places in the base.
	stride = 4
	// patience is how many new bytes may pass before the base is indexed. Most
	// edits keep their length, and never need the index.
	patience = 12
)

// Encoder makes deltas. The zero value is ready; it is not safe for concurrent use.
type Encoder struct {
	// places maps a window's hash to its place in the base, plus one.
	places []int32
	shift  int
}

// Append appends the delta that turns base into target.
func (e *Encoder) Append(dst, base, target []byte) []byte {
	indexed := false
	written, expected := 0, 0 // How far target is encoded, and the matching place in base.
	for at := 0; at+window <= len(target); {
		from := expected + at - written
		if !agree(base, from, target[at:]) {
			if !indexed && at-written >= patience {
				e.index(base)
				indexed = true
			}
			if from = -1; indexed {
				from = int(e.places[e.hash(target[at:])]) - 1
			}
			if !agree(base, from, target[at:]) {
				at++
				continue
			}
		}
		for at > written && from > 0 && base[from-1] == target[at-1] {
			at, from = at-1, from-1
		}
		length := commonPrefix(base[from:], target[at:])
		dst = wire.AppendBytes(dst, target[written:at])
		dst = binary.AppendUvarint(dst, uint64(length))
		dst = binary.AppendVarint(dst, int64(from-(expected+at-written)))
		at += length
		written, expected = at, from+length
	}
	if written < len(target) {
		dst = append(wire.AppendBytes(dst, target[written:]), 0)
	}
	return dst
}

func (e *Encoder) index(base []byte) {
	size := bits.Len(uint(len(base)/stride)) + 1
	if e.shift = 64 - size; cap(e.places) < 1<<size {
		e.places = make([]int32, 1<<size)
	}
	e.places = e.places[:1<<size]
	clear(e.places)
	for at := 0; at+window <= len(base); at += stride {
		e.places[e.hash(base[at:])] = int32(at + 1)
	}
}

func (e *Encoder) hash(data []byte) uint64 {
	const odd = 0x9e3779b97f4a7c15
	return (binary.LittleEndian.Uint64(data)*odd + binary.LittleEndian.Uint64(data[8:])) * odd >> e.shift
}

func agree(base []byte, from int, target []byte) bool {
	return from >= 0 && from+window <= len(base) && [window]byte(base[from:]) == [window]byte(target)
}

func commonPrefix(a, b []byte) int {
	limit, n := min(len(a), len(b)), 0
	for ; n+8 <= limit; n += 8 {
		if differing := binary.LittleEndian.Uint64(a[n:]) ^ binary.LittleEndian.Uint64(b[n:]); differing != 0 {
			return n + bits.TrailingZeros64(differing)/8
		}
	}
	for n < limit && a[n] == b[n] {
		n++
	}
	return n
}

// Apply appends the target that a delta makes of base. dst must not overlap base.
func Apply(dst, base, delta []byte) ([]byte, error) {
	steps := wire.Reader{Rest: delta}
	limit := len(dst) + events.MaxObjectSize
	for expected := int64(0); steps.More(); {
		added := steps.Bytes()
		dst = append(dst, added...)
		length := steps.Uint()
		if length == 0 {
			continue
		}
		from := expected + int64(len(added)) + steps.Int()
		if from < 0 || length > int64(len(base))-from || len(dst)+int(length) > limit {
			return nil, wire.ErrDamaged
		}
		expected = from + length
		dst = append(dst, base[from:expected]...)
	}
	return dst, steps.Err()
}
