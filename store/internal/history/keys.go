package history

import (
	"encoding/binary"

	"github.com/cespare/xxhash/v2"

	"github.com/podtape/podtape/events"
)

// The layout is in docs/format.md; change both together. Segments sort first
// and in order, so the keys that are still written (the newest segment, the
// meta keys and the name index) are neighbours, and a flush never overlaps a
// sealed segment.
const (
	segmentData = 'd'
	objectPart  = 'o'
	orderPart   = 'r'

	markPrefix    = "mm"
	segmentPrefix = "ms"
	stateKey      = "mt"

	nameIndex     = 'n'
	nameHashBytes = 5
)

func segmentKey(segment int) []byte {
	return binary.BigEndian.AppendUint32([]byte{segmentData}, uint32(segment))
}

// objectsKey is the beginning of a segment's versions of path and all later paths.
func objectsKey(dst []byte, segment int, path string) []byte {
	dst = binary.BigEndian.AppendUint32(append(dst, segmentData), uint32(segment))
	return append(append(dst, objectPart), path...)
}

// versionKey ends a path with a NUL, which no path holds, so paths keep their order.
func versionKey(dst []byte, segment int, path string, revision int64) []byte {
	return binary.BigEndian.AppendUint64(append(objectsKey(dst, segment, path), 0), uint64(revision))
}

const (
	versionKeyHead = 1 + 4 + 1
	versionKeyTail = 1 + 8
)

func pathOf(versionKey []byte) []byte {
	return versionKey[versionKeyHead : len(versionKey)-versionKeyTail]
}

func revisionOf(versionKey []byte) int64 {
	return int64(binary.BigEndian.Uint64(versionKey[len(versionKey)-8:]))
}

func chunkKey(segment int, chunk int64) []byte {
	return binary.BigEndian.AppendUint64(append(segmentKey(segment), orderPart), uint64(chunk))
}

func segmentStartKey(segment int) []byte {
	return binary.BigEndian.AppendUint32([]byte(segmentPrefix), uint32(segment))
}

// nameKey says that a segment holds versions of a resource's objects with some
// name, in whichever namespace. A false match costs one fruitless seek.
func nameKey(dst []byte, key events.Key, segment int) []byte {
	dst = binary.BigEndian.AppendUint64(append(dst, nameIndex), xxhash.Sum64String(key.Resource+"/"+key.Name))
	return binary.BigEndian.AppendUint32(dst[:len(dst)-8+nameHashBytes], uint32(segment))
}
