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
	"slices"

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
type Encoder struct{ index index }

// Append appends the delta that turns base into target.
func (e *Encoder) Append(dst, base, target []byte) []byte {
	e.index.places = e.index.places[:0]
	return encode(dst, base, target, &e.index)
}

// encode fills an empty index if it comes to need one.
func encode(dst, base, target []byte, index *index) []byte {
	written, expected := 0, 0 // How far target is encoded, and the matching place in base.
	for at := 0; at+window <= len(target); {
		from := expected + at - written
		if !agree(base, from, target[at:]) {
			if len(index.places) == 0 && at-written >= patience {
				index.reset(len(base))
				index.add(base, 0)
			}
			if from = index.find(target[at:]); !agree(base, from, target[at:]) {
				at++
				continue
			}
		}
		for at > written && from > 0 && base[from-1] == target[at-1] {
			at, from = at-1, from-1
		}
		length := commonPrefix(base[from:], target[at:])
		dst = appendStep(dst, target[written:at], length, from-(expected+at-written))
		at += length
		written, expected = at, from+length
	}
	if written < len(target) {
		dst = appendStep(dst, target[written:], 0, 0)
	}
	return dst
}

func appendStep(dst, added []byte, copied, shift int) []byte {
	dst = binary.AppendUvarint(wire.AppendBytes(dst, added), uint64(copied))
	if copied == 0 {
		return dst
	}
	return binary.AppendVarint(dst, int64(shift))
}

// index maps a window's hash to its last place in a base, plus one.
type index struct {
	places []int32
	shift  int
}

// reset makes room for a base of some length.
func (x *index) reset(length int) {
	size := bits.Len(uint(length/stride)) + 1
	x.places, x.shift = slices.Grow(x.places[:0], 1<<size)[:1<<size], 64-size
	clear(x.places)
}

func (x *index) add(base []byte, from int) {
	for at := from; at+window <= len(base); at += stride {
		x.places[x.hash(base[at:])] = int32(at + 1)
	}
}

// find returns a place that may match, or -1.
func (x *index) find(target []byte) int {
	if len(x.places) == 0 {
		return -1
	}
	return int(x.places[x.hash(target)]) - 1
}

func (x *index) hash(data []byte) uint64 {
	const odd = 0x9e3779b97f4a7c15
	return (binary.LittleEndian.Uint64(data)*odd + binary.LittleEndian.Uint64(data[8:])) * odd >> (x.shift & 63)
}

func agree(base []byte, from int, target []byte) bool {
	return from >= 0 && from+window <= len(base) && [window]byte(base[from:]) == [window]byte(target)
}

func commonPrefix(a, b []byte) int {
	limit, n := min(len(a), len(b)), 0
	for n+64 <= limit && [64]byte(a[n:]) == [64]byte(b[n:]) {
		n += 64
	}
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

// Length returns the length of a delta's target, and for damage no more than an object's limit.
func Length(delta []byte) int64 {
	length := int64(0)
	for steps := (wire.Reader{Rest: delta}); steps.More(); {
		length += int64(len(steps.Bytes()))
		if copied := steps.Uint(); copied > 0 {
			length += min(copied, events.MaxObjectSize)
			steps.Int()
		}
	}
	return min(length, events.MaxObjectSize)
}

// AppendLiteral appends a delta that needs no base.
func AppendLiteral(dst, target []byte) []byte { return appendStep(dst, target, 0, 0) }
