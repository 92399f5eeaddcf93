// Package index keeps what package fold derives in a Pebble database, and reads
// it as of any revision.
package index

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/podtape/podtape/internal/engine"
)

// ErrDamaged means that the database cannot be trusted, and must be built again.
var ErrDamaged = errors.New("the timelines are damaged")

// Origin says what a database was derived from, and by which code.
type Origin struct {
	Store  string `json:"store"`
	Epoch  int    `json:"epoch"`
	Fold   int    `json:"fold"`
	Layout int    `json:"layout"`
}

// DB is a database of timelines.
//
// It has no write-ahead log. Each batch carries the cursor, and batches reach
// the disk whole and in order, so a crash only sets the cursor back.
type DB struct {
	Dir    string
	Origin Origin

	pebble   *pebble.DB
	revision atomic.Int64
}

// create makes an empty database.
func create(dir string, origin Origin, log *slog.Logger) (*DB, error) {
	origin.Layout = layout
	stamp, err := json.Marshal(origin)
	if err != nil {
		return nil, err
	}
	settings := options(log)
	settings.ErrorIfExists = true
	opened, err := pebble.Open(dir, settings)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(opened.Set([]byte(originKey), stamp, pebble.NoSync), opened.Flush()); err != nil {
		return nil, errors.Join(err, opened.Close())
	}
	return &DB{Dir: dir, Origin: origin, pebble: opened}, nil
}

// open opens a database that this code can read, whatever its Origin.
func open(dir string, log *slog.Logger) (*DB, error) {
	settings := options(log)
	settings.ErrorIfNotExists = true
	opened, err := pebble.Open(dir, settings)
	if err != nil {
		return nil, err
	}
	db := &DB{Dir: dir, pebble: opened}
	if err := db.Read(db.load); err != nil {
		return nil, errors.Join(err, opened.Close())
	}
	return db, nil
}

func (db *DB) load(r *Reader) error {
	if !r.last(key(originKey), key(originKey).end()) || json.Unmarshal(r.it.Value(), &db.Origin) != nil {
		return errors.New("it does not say what it was derived from")
	}
	if db.Origin.Layout != layout {
		return fmt.Errorf("it has layout %d, not %d", db.Origin.Layout, layout)
	}
	if r.last(key(cursorKey), key(cursorKey).end()) {
		db.revision.Store(key(r.it.Value()).lastNumber(0))
	}
	return nil
}

// Revision is the revision up to which the database is complete.
func (db *DB) Revision() int64 { return db.revision.Load() }

// Close saves what is in memory, and closes the database.
func (db *DB) Close() error { return errors.Join(db.pebble.Flush(), db.pebble.Close()) }

// Remove closes the database and deletes it.
func (db *DB) Remove() error { return errors.Join(db.pebble.Close(), vfs.Default.RemoveAll(db.Dir)) }

func options(log *slog.Logger) *pebble.Options {
	options := engine.Options(vfs.Default, log)
	options.DisableWAL = true
	options.MemTableSize = 8 << 20
	// Memtables are charged to the cache.
	options.CacheSize = 40 << 20
	options.Merger = &pebble.Merger{
		Name: "podtape.concatenate",
		Merge: func(_, value []byte) (pebble.ValueMerger, error) {
			return &concatenation{newer: slices.Clone(value)}, nil
		},
	}
	return options
}

// concatenation is Pebble's default merge without its quadratic copying.
type concatenation struct {
	// older is newest first.
	older [][]byte
	newer []byte
}

func (c *concatenation) MergeNewer(value []byte) error {
	c.newer = append(c.newer, value...)
	return nil
}

func (c *concatenation) MergeOlder(value []byte) error {
	c.older = append(c.older, slices.Clone(value))
	return nil
}

func (c *concatenation) Finish(bool) ([]byte, io.Closer, error) {
	if len(c.older) == 0 {
		return c.newer, nil, nil
	}
	slices.Reverse(c.older)
	return slices.Concat(append(c.older, c.newer)...), nil, nil
}
