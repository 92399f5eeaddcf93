package history

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"sort"
	"time"

	"github.com/podtape/podtape/events"
	"github.com/podtape/podtape/store/internal/wire"
)

// The order index gives each revision's time and path, in chunks.
const (
	chunkLength = 64
	// sizeUnit is coarse, so that sizes cost nearly nothing to store and still bound a page.
	sizeUnit = 8 << 10
	// scanBytes bounds a page of events by those sizes. It is larger than
	// pageBytes since each page visits the blocks of all that is active.
	scanBytes = 16 << 20
)

func chunkOf(revision int64) int64 { return (revision - 1) / chunkLength }

type entry struct {
	revision int64
	nanos    int64
	// size is no less than the object's.
	size int64
	path string
}

// appendEntry adds an event to a chunk, whose first time counts from 1970 and
// each later one from the one before.
func appendEntry(chunk []byte, previous time.Time, event *events.Event, path string) []byte {
	nanos := event.Time.UnixNano()
	if len(chunk) > 0 {
		nanos -= previous.UnixNano()
	}
	chunk = binary.AppendVarint(chunk, nanos)
	chunk = binary.AppendUvarint(chunk, uint64(len(event.Object)/sizeUnit))
	return wire.AppendBytes(chunk, path)
}

func (r *Reader) rawChunk(revision int64) ([]byte, error) {
	key := chunkKey(r.state.segmentOf(revision), chunkOf(revision))
	if !r.it.SeekGE(key) || !bytes.Equal(r.it.Key(), key) {
		return nil, notIndexed(revision)
	}
	return r.it.Value(), nil
}

func notIndexed(revision int64) error {
	return fmt.Errorf("%w: revision %d is missing from its index", wire.ErrDamaged, revision)
}

func (r *Reader) entry(revision int64) (entry, error) {
	first := chunkOf(revision)*chunkLength + 1
	if len(r.entries) == 0 || r.entries[0].revision != first {
		chunk, err := r.rawChunk(revision)
		if err != nil {
			return entry{}, err
		}
		r.entries = r.entries[:0]
		// One string backs every path in the chunk.
		text, fields := string(chunk), wire.Reader{Rest: chunk}
		for nanos := int64(0); fields.More(); {
			nanos += fields.Int()
			size, length := (fields.Uint()+1)*sizeUnit, len(fields.Bytes())
			if fields.Err() != nil {
				break
			}
			end := len(chunk) - len(fields.Rest)
			r.entries = append(r.entries, entry{first + int64(len(r.entries)), nanos, size, text[end-length : end]})
		}
	}
	if revision-first >= int64(len(r.entries)) {
		return entry{}, notIndexed(revision)
	}
	return r.entries[revision-first], nil
}

// TimeOf returns a revision's time.
func (r *Reader) TimeOf(revision int64) (time.Time, error) {
	entry, err := r.entry(revision)
	return time.Unix(0, entry.nanos).UTC(), err
}

// RevisionAt returns the last revision at or before a moment, or 0.
func (r *Reader) RevisionAt(moment time.Time) (int64, error) {
	var failure error
	count := sort.Search(int(r.state.Position.Revision), func(i int) bool {
		at, err := r.TimeOf(int64(i) + 1)
		if err != nil {
			failure = err
		}
		return at.After(moment)
	})
	return int64(count), failure
}

// Ordered is a version with its key and time.
type Ordered struct {
	Key  events.Key
	Time time.Time
	Version
}

// Scan returns a page of the matching versions between two revisions, in
// revision order, and the revision at which the next page begins.
func (r *Reader) Scan(from, to int64, match func(events.Key) bool) (page []Ordered, next int64, err error) {
	to = min(to, r.state.segmentEnd(r.state.segmentOf(from)))
	places := map[string][]int{}
	next = from
	for size := int64(0); next <= to && size < scanBytes; next++ {
		entry, err := r.entry(next)
		if err != nil {
			return nil, 0, err
		}
		if key := wire.ParseKey(entry.path); match == nil || match(key) {
			places[entry.path] = append(places[entry.path], len(page))
			page = append(page, Ordered{key, time.Unix(0, entry.nanos).UTC(), Version{Revision: next}})
			size += entry.size
		}
	}
	// In path order each block is unpacked once, and each delta applied once.
	for _, path := range slices.Sorted(maps.Keys(places)) {
		left := places[path]
		err := r.run(path, page[left[0]].Revision, page[left[len(left)-1]].Revision, func(version Version) bool {
			if version.Revision != page[left[0]].Revision {
				return false
			}
			page[left[0]].Version, left = version, left[1:]
			return len(left) > 0
		})
		if err != nil {
			return nil, 0, err
		}
		if len(left) > 0 {
			return nil, 0, damaged(path, page[left[0]].Revision, wire.ErrDamaged)
		}
	}
	return page, next, nil
}
