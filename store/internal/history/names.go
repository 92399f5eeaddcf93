package history

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/podtape/podtape/events"
	"github.com/podtape/podtape/store/internal/wire"
)

// nextSegment returns the first segment, from one on and begun by revision to,
// that the name index gives for a key.
func (r *Reader) nextSegment(key events.Key, from int, to int64) (segment int, ok bool) {
	name := nameKey(nil, key, from)
	if !r.it.SeekGE(name) || !bytes.HasPrefix(r.it.Key(), name[:1+nameHashBytes]) {
		return 0, false
	}
	segment = int(binary.BigEndian.Uint32(r.it.Key()[1+nameHashBytes:]))
	// The index may already know a segment that this state does not.
	return segment, segment < len(r.state.Segments) && r.state.Segments[segment] <= to
}

// Versions returns a page of one key's versions between two revisions, and the
// revision at which the next page begins.
func (r *Reader) Versions(key events.Key, from, to int64, limit int) (page []Version, next int64, err error) {
	segment, ok := r.nextSegment(key, r.state.segmentOf(from), to)
	if !ok {
		return nil, to + 1, r.it.Error()
	}
	last, size := min(to, r.state.segmentEnd(segment)), 0
	next = last + 1
	err = r.run(key.String(), max(from, r.state.Segments[segment]), last, func(version Version) bool {
		page, size = append(page, version), size+len(version.Object)
		if len(page) >= limit || size >= pageBytes {
			next = version.Revision + 1
			return false
		}
		return true
	})
	return page, next, err
}

// Find returns the keys with wanted's resource and name, sorted by namespace,
// that were alive at from or changed between from and to.
func (r *Reader) Find(wanted events.Key, from, to int64) ([]events.Key, error) {
	var found []events.Key
	for segment, ok := r.state.segmentOf(from), true; ok; segment, ok = r.nextSegment(wanted, segment+1, to) {
		namespaces, err := r.namespaces(segment, wanted.Resource)
		if err != nil {
			return nil, err
		}
		for _, namespace := range namespaces {
			key := events.Key{Resource: wanted.Resource, Namespace: namespace, Name: wanted.Name}
			if slices.Contains(found, key) {
				continue
			}
			if lived, err := r.lived(key.String(), segment, from, to); err != nil {
				return nil, err
			} else if lived {
				found = append(found, key)
			}
		}
	}
	slices.SortFunc(found, func(a, b events.Key) int { return strings.Compare(a.Namespace, b.Namespace) })
	return found, r.it.Error()
}

// namespaces returns "" and those in which a segment has the resource, with a seek for each.
func (r *Reader) namespaces(segment int, resource string) ([]string, error) {
	namespaces := []string{""}
	prefix := objectsKey(nil, segment, resource+"/")
	for ok := r.it.SeekGE(prefix); ok && bytes.HasPrefix(r.it.Key(), prefix); {
		namespace := wire.ParseKey(string(pathOf(r.it.Key()))).Namespace
		if namespace == "" {
			ok = r.it.SeekGE(objectsKey(nil, segment, string(pathOf(r.it.Key()))+"\x01"))
			continue
		}
		namespaces = append(namespaces, namespace)
		ok = r.it.SeekGE(objectsKey(nil, segment, resource+"/"+namespace+"0")) // '0' follows '/'.
	}
	return namespaces, r.it.Error()
}

// lived reports whether a segment shows path as alive at from, or changed between from and to.
func (r *Reader) lived(path string, segment int, from, to int64) (bool, error) {
	r.key = versionKey(r.key[:0], segment, path, to+1)
	if !r.it.SeekLT(r.key) || !r.atSamePath() {
		return false, r.it.Error()
	}
	_, flags, _, err := splitRecord(r.it.Value())
	return revisionOf(r.it.Key()) >= from || flags.Type() != events.Deleted, err
}
