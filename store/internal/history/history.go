// Package history keeps every version of every object, compactly, in Pebble.
//
// Revisions are cut into segments. Within one, versions sort by path and then
// revision, so that an object's deltas, and a workload's pods, share a
// compressed block. Say segment 1 begins at revision 65, and a pod is created
// at 3, changed at 9 and 70, deleted at 72, and its name is used again at 80:
//
//	segment 0   pods/shop/db-0 @3   whole
//	            pods/shop/db-0 @9   edited
//	segment 1   pods/shop/db-0 @9   carried: alive at 65, found in segment 0
//	            pods/shop/db-0 @70  edited
//	            pods/shop/db-0 @72  edited, deleted
//	            pods/shop/db-0 @80  whole
//
// A list at revision 71 walks segment 1 alone, whatever lived before it.
//
// The database has no write-ahead log. The revisioned log plays that part, and
// is trimmed only to what Flush has made durable here.
package history

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sort"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/podtape/podtape/internal/engine"
	"github.com/podtape/podtape/store/internal/revlog"
	"github.com/podtape/podtape/store/internal/wire"
)

// State is what a history holds. Once handed out it never changes.
type State struct {
	Position  revlog.Position     `json:"position"`
	FirstTime time.Time           `json:"firstTime"`
	LastTime  time.Time           `json:"lastTime"`
	Resources map[string]Resource `json:"resources"`
	Marks     map[string][]byte   `json:"-"`
	// Segments holds each segment's first revision.
	Segments []int64 `json:"-"`
}

// Resource sums up one resource's events.
type Resource struct {
	Kind       string `json:"kind"`
	Namespaced bool   `json:"namespaced"`
	Events     int64  `json:"events"`
	// HighestVersion is the greatest numeric resourceVersion among them.
	HighestVersion uint64 `json:"highestVersion"`
}

// segmentOf returns the segment that holds a revision of 1 or more.
func (s *State) segmentOf(revision int64) int {
	return sort.Search(len(s.Segments), func(i int) bool { return s.Segments[i] > revision }) - 1
}

// segmentEnd returns a segment's last revision.
func (s *State) segmentEnd(segment int) int64 {
	if segment+1 < len(s.Segments) {
		return s.Segments[segment+1] - 1
	}
	return s.Position.Revision
}

// DB is a history on disk.
type DB struct{ pebble *pebble.DB }

// Open opens or creates a history in dir, and returns what it holds.
func Open(fs vfs.FS, dir string, logger *slog.Logger) (*DB, *State, error) {
	options := engine.Options(fs, logger)
	options.DisableWAL = true
	options.MemTableSize = 16 << 20
	// Pebble counts up to two memtables against its cache.
	options.CacheSize = 64 << 20
	opened, err := pebble.Open(dir, options)
	if err != nil {
		return nil, nil, fmt.Errorf("open the history: %w", err)
	}
	db := &DB{opened}
	state, err := db.load()
	if err != nil {
		return nil, nil, errors.Join(fmt.Errorf("read the history's state: %w", err), db.Close())
	}
	return db, state, nil
}

func (db *DB) load() (*State, error) {
	state := &State{Resources: map[string]Resource{}, Marks: map[string][]byte{}}
	it, err := db.pebble.NewIter(&pebble.IterOptions{LowerBound: []byte(markPrefix), UpperBound: []byte{nameIndex}})
	if err != nil {
		return nil, err
	}
	for it.First(); it.Valid() && err == nil; it.Next() {
		switch key, value := it.Key(), it.Value(); {
		case bytes.HasPrefix(key, []byte(markPrefix)):
			state.Marks[string(key[len(markPrefix):])] = bytes.Clone(value)
		case bytes.Equal(key, segmentStartKey(len(state.Segments))) && len(value) == 8:
			state.Segments = append(state.Segments, int64(binary.BigEndian.Uint64(value)))
		case string(key) == stateKey:
			err = json.Unmarshal(value, state)
		default:
			err = fmt.Errorf("%w: unknown key %q", wire.ErrDamaged, key)
		}
	}
	return state, errors.Join(err, it.Close())
}

// Flush makes all that has been applied durable.
func (db *DB) Flush() error { return db.pebble.Flush() }

// Merge rewrites the segments from first up to, and not including, end as one
// sorted run, which puts each object's versions side by side.
func (db *DB) Merge(ctx context.Context, first, end int) error {
	return db.pebble.Compact(ctx, segmentKey(first), segmentKey(end), false)
}

// Close closes the database, and drops what was not flushed.
func (db *DB) Close() error { return db.pebble.Close() }
