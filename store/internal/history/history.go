// Package history keeps every version of every object, compactly, in Pebble.
//
// Revisions are cut into segments. Within one, versions sort by path, so that a
// workload's pods share a compressed block, and an object's versions form chains
// of deltas, a chain to a value. Say segment 1 begins at revision 65, and a pod is
// created at 3, changed at 9 and 70, deleted at 72, and its name is used again at 80:
//
//	segment 0   pods/shop/db-0 @3   whole, edited at 9
//	segment 1   pods/shop/db-0 @9   carried from segment 0, edited at 70, deleted at 72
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
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/podtape/podtape/internal/damage"
	"github.com/podtape/podtape/internal/engine"
	"github.com/podtape/podtape/internal/wire"
)

// DB is a history on disk.
type DB struct {
	pebble *pebble.DB
	// first is the oldest segment on disk. dropping is held alone to change it, and
	// shared while a reader takes it together with a state and an iterator.
	first    int
	dropping sync.RWMutex

	dictionaries dictionaries
	orders       orders
}

// Open opens or creates a history in dir, and returns what it holds.
func Open(fs vfs.FS, dir string, logger *slog.Logger) (*DB, *State, error) {
	options := engine.Options(fs, logger)
	options.DisableWAL = true
	options.MemTableSize = 8 << 20
	// Pebble counts up to two memtables against its cache.
	options.CacheSize = 36 << 20
	// A segment is flushed quickly in pieces, and as a rule meets zstd once, when it is sealed.
	options.Levels[0].Compression = func() *sstable.CompressionProfile { return sstable.SnappyCompression }
	options.Levels[0].BlockSize = 16 << 10
	options.L0CompactionThreshold, options.L0StopWritesThreshold = 16, 64
	for level := range options.TargetFileSizes {
		options.TargetFileSizes[level] = 32 << 20
	}
	options.Experimental.SpanPolicyFunc = func(start []byte) (pebble.SpanPolicy, []byte, error) {
		return pebble.SpanPolicy{}, tableEnd(start), nil
	}
	opened, err := damage.Open(dir, options)
	if err != nil {
		return nil, nil, fmt.Errorf("open the history: %w", err)
	}
	db := &DB{pebble: opened}
	state, err := db.load()
	if err != nil {
		return nil, nil, errors.Join(fmt.Errorf("read the history's state: %w", damage.In(dir, err)), db.Close())
	}
	return db, state, nil
}

func (db *DB) load() (*State, error) {
	state := &State{Resources: map[string]Resource{}, Marks: map[string][]byte{}}
	it, err := db.pebble.NewIter(&pebble.IterOptions{LowerBound: []byte{metaData}, UpperBound: []byte{nameIndex}})
	if err != nil {
		return nil, err
	}
	for it.First(); it.Valid() && err == nil; it.Next() {
		key, fields := it.Key(), wire.Reader{Rest: it.Value()}
		switch {
		case string(key) == firstKey:
			db.first = int(fields.Uint())
		case bytes.HasPrefix(key, []byte(markPrefix)):
			state.Marks[string(key[len(markPrefix):])] = bytes.Clone(fields.Rest)
		case bytes.Equal(key, segmentStartKey(len(state.Segments))):
			state.Segments = append(state.Segments, Segment{fields.Uint(), fields.Uint(), time.Duration(fields.Uint())})
		case string(key) == stateKey:
			err = json.Unmarshal(fields.Rest, state)
		default:
			err = fmt.Errorf("%w: unknown key %q", wire.ErrDamaged, key)
		}
		err = errors.Join(err, fields.Err())
	}
	return state, errors.Join(err, it.Close())
}

func (s Segment) encode() (value []byte) {
	for _, field := range []int64{s.Start, s.Nanos, int64(s.Age)} {
		value = binary.AppendUvarint(value, uint64(field))
	}
	return value
}

// Flush makes all that has been applied durable.
func (db *DB) Flush() error { return db.pebble.Flush() }

// Merge rewrites the segments from first up to, and not including, end as one
// sorted run, which puts each object's versions side by side.
func (db *DB) Merge(ctx context.Context, first, end int) error {
	return db.compact(ctx, segmentKey(nil, first), segmentKey(nil, end))
}

// MergeIndexes does the same for all that is in no segment.
func (db *DB) MergeIndexes(ctx context.Context) error {
	return db.compact(ctx, []byte{metaData}, []byte{nameIndex + 1})
}

func (db *DB) compact(ctx context.Context, start, end []byte) error {
	return damage.Of(db.pebble.Compact(ctx, start, end, false))
}

// Close closes the database, and drops what was not flushed.
func (db *DB) Close() error { return db.pebble.Close() }
