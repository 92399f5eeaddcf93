package history

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2"

	"github.com/podtape/podtape/events"
	"github.com/podtape/podtape/store/internal/wire"
)

// A page ends once it holds this many bytes of objects. Callers fetch one page
// a Read, so a slow consumer pins no tables and little memory.
const pageBytes = 4 << 20

// Reader reads one state. Its callers pass revisions from 1 to the state's last.
type Reader struct {
	state *State
	it    *pebble.Iterator

	key     []byte
	records []byte
	chain   []link
	spare   [2][]byte
	// entries is the last decoded chunk of the order index.
	entries []entry
}

// link is one record of a chain, as a span of Reader.records.
type link struct {
	revision   int64
	start, end int
}

// Read calls read with a reader that is valid until it returns.
func (db *DB) Read(state *State, read func(*Reader) error) error {
	it, err := db.pebble.NewIter(nil)
	if err != nil {
		return err
	}
	err = read(&Reader{state: state, it: it})
	// A failed seek looks like a missing key, so the iterator's error comes first.
	if failure := it.Close(); pebble.IsCorruptionError(failure) {
		return fmt.Errorf("%w: %w", wire.ErrDamaged, failure)
	} else if failure != nil {
		return failure
	}
	return err
}

func damaged(path string, revision int64, err error) error {
	return fmt.Errorf("read %s at revision %d: %w", path, revision, err)
}

// Alive returns the version of path that was alive at a revision. Its Object is nil if there was none.
func (r *Reader) Alive(path string, revision int64) (Version, error) {
	version, _, err := r.rebuild(path, revision, true)
	return version, err
}

// rebuild returns the last version of path that the revision's segment has up
// to that revision, and the depth of its chain.
func (r *Reader) rebuild(path string, revision int64, aliveOnly bool) (Version, int, error) {
	hops, err := r.gather(path, revision, aliveOnly)
	if err != nil || len(r.chain) == 0 {
		return Version{}, 0, err
	}
	var version Version
	for i, link := range slices.Backward(r.chain) {
		var buffer []byte // The last step's result is the caller's, so it gets no spare.
		if i > 0 {
			buffer = r.spare[i%2][:0]
		}
		if version, err = version.next(buffer, link.revision, r.records[link.start:link.end]); err != nil {
			return Version{}, 0, damaged(path, link.revision, err)
		}
		if i > 0 {
			r.spare[i%2] = version.Object
		}
	}
	return version, len(r.chain) - 1 + hops*hopDepth, nil
}

// gather fills r.chain with records, from the newest back to a whole one.
func (r *Reader) gather(path string, revision int64, aliveOnly bool) (hops int, err error) {
	r.chain, r.records = r.chain[:0], r.records[:0]
	segment := r.state.segmentOf(revision)
	r.key = versionKey(r.key[:0], segment, path, revision+1)
	for ok := r.it.SeekLT(r.key); ok && r.atSamePath(); {
		at, record := revisionOf(r.it.Key()), r.it.Value()
		form, flags, _, err := splitRecord(record)
		if err != nil {
			return 0, damaged(path, at, err)
		}
		if form == carried {
			earlier := r.state.segmentOf(at)
			if earlier < 0 || earlier >= segment {
				return 0, damaged(path, at, wire.ErrDamaged)
			}
			segment, hops = earlier, hops+1
			r.key = versionKey(r.key[:0], segment, path, at+1)
			ok = r.it.SeekLT(r.key)
			continue
		}
		if aliveOnly && len(r.chain) == 0 && flags.Type() == events.Deleted {
			return 0, nil
		}
		r.chain = append(r.chain, link{at, len(r.records), len(r.records) + len(record)})
		r.records = append(r.records, record...)
		if form == whole {
			return hops, nil
		}
		ok = r.it.Prev()
	}
	if err := r.it.Error(); err != nil || len(r.chain)+hops == 0 {
		return 0, err
	}
	return 0, damaged(path, revision, wire.ErrDamaged)
}

// atSamePath reports whether the iterator is at the segment and path of r.key.
func (r *Reader) atSamePath() bool {
	return len(r.it.Key()) == len(r.key) && bytes.HasPrefix(r.it.Key(), r.key[:len(r.key)-8])
}

// Listed is a version and its path.
type Listed struct {
	Path string
	Version
}

// List returns a page of the objects alive at a revision, with paths from start
// up to end ("" is no end), and the start of the next page ("" after the last).
func (r *Reader) List(start, end string, revision int64, limit int) (page []Listed, next string, err error) {
	segment := r.state.segmentOf(revision)
	prefix := objectsKey(nil, segment, "")
	var seek []byte
	for size := 0; ; {
		// A start may hold a NUL, as in "just after this key", which would land among a path's revisions.
		if nul := strings.IndexByte(start, 0); nul >= 0 {
			start = start[:nul] + "\x01"
		}
		seek = objectsKey(seek[:0], segment, start)
		if !r.it.SeekGE(seek) || !bytes.HasPrefix(r.it.Key(), prefix) {
			return page, "", r.it.Error()
		}
		path := string(pathOf(r.it.Key()))
		if end != "" && path >= end {
			return page, "", nil
		}
		if len(page) >= limit || size >= pageBytes {
			return page, path, nil
		}
		start = path + "\x01"
		if revisionOf(r.it.Key()) > revision {
			continue
		}
		version, err := r.Alive(path, revision)
		if err != nil {
			return nil, "", err
		}
		if version.Object != nil {
			page, size = append(page, Listed{path, version}), size+len(version.Object)
		}
	}
}

// run calls visit with the versions of path from one revision to another of the
// same segment, until it returns false. visit must not use the reader.
func (r *Reader) run(path string, from, to int64, visit func(Version) bool) error {
	segment := r.state.segmentOf(from)
	seek := func(revision int64) bool {
		r.key = versionKey(r.key[:0], segment, path, revision)
		return r.it.SeekGE(r.key)
	}
	var version Version
	for ok := seek(from); ok && r.atSamePath() && revisionOf(r.it.Key()) <= to; {
		revision, record := revisionOf(r.it.Key()), r.it.Value()
		form, _, _, err := splitRecord(record)
		if err == nil && form == edited && version.Object == nil {
			if version, _, err = r.rebuild(path, revision, false); err != nil {
				return err
			}
			ok = revision < to && seek(revision+1)
		} else if version, err = version.next(nil, revision, record); err != nil {
			return damaged(path, revision, err)
		} else {
			ok = r.it.Next()
		}
		if !visit(version) {
			break
		}
	}
	return r.it.Error()
}
