package index

import (
	"context"
	"fmt"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/podtape/podtape/replay/internal/codec"
	"github.com/podtape/podtape/replay/internal/fold"
	"github.com/podtape/podtape/replay/internal/trouble"
	"github.com/podtape/podtape/store"
)

// The detector is saved whole, and seldom: to write what changed with each batch
// would cost more than the incidents do. After a crash it reads again what it
// had seen since, which these bound. The age counts only once some events have passed.
const (
	saveEvents    = 100_000
	savePerObject = 20
	saveAge       = int64(time.Hour)
)

// watch runs the detector over every change, in order, and files what it finds.
type watch struct {
	db      *DB
	history *store.Store
	// detector is nil until the first change, so that a store that is only read never loads it.
	detector *trouble.Detector
	saved    fold.Stamp
}

func (w *watch) resume(ctx context.Context) error {
	if w.detector != nil {
		return nil
	}
	var detector *trouble.Detector
	if err := w.db.Read(func(r *Reader) (err error) {
		var saved []byte
		if r.last(key(detectorKey), key(detectorKey).end()) {
			saved = r.it.Value()
		}
		if detector, err = trouble.Load(saved); err != nil {
			return fmt.Errorf("%w: %w", ErrDamaged, err)
		}
		return nil
	}); err != nil {
		return err
	}
	w.saved = detector.At
	for change, err := range w.history.Events(ctx, detector.At.Revision+1, w.db.Revision(), nil) {
		if err != nil {
			return err
		}
		detector.See(&change, trouble.Read(&change.Event))
	}
	w.detector = detector
	return nil
}

func (w *watch) see(tasks []task, batch *pebble.Batch) error {
	for i := range tasks {
		for _, entry := range w.detector.See(tasks[i].Change, tasks[i].sight) {
			file(batch, entry)
		}
	}
	at, size := w.detector.At, int64(w.detector.Size())
	if unsaved := at.Revision - w.saved.Revision; unsaved < max(saveEvents, savePerObject*size) && (unsaved < savePerObject*size || at.Nanos-w.saved.Nanos < saveAge) {
		return nil
	}
	return w.save(batch)
}

func (w *watch) save(to pebble.Writer) error {
	saved, err := w.detector.Save()
	if err != nil {
		return fmt.Errorf("save the open incidents: %w", err)
	}
	w.saved = w.detector.At
	return to.Set([]byte(detectorKey), saved, pebble.NoSync)
}

// close saves nothing that a failed batch has put ahead of the cursor.
func (w *watch) close() error {
	if w.detector == nil || w.detector.At == w.saved || w.detector.At.Revision != w.db.Revision() {
		return nil
	}
	return w.save(w.db.pebble)
}

// file cannot fail, since the batch is not indexed.
func file(batch *pebble.Batch, entry *trouble.Entry) {
	var c codec.Codec
	entry.Code(&c)
	_ = batch.Set(entriesKey(entry.ID).number(entry.Revision), c.Out, nil)
	if entry.Revision != entry.Opened && !entry.Resolved {
		return
	}
	_ = batch.Set(newKey(newsSpace).number(entry.Revision).text(entry.ID), nil, nil)
	interval := func(level byte) key { return levelKey(incidentSpace, level).number(entry.Opened).text(entry.ID) }
	if !entry.Resolved {
		_ = batch.Set(interval(openLevel), nil, nil)
		return
	}
	length, c := entry.Revision-entry.Opened, codec.Codec{}
	c.Int64(&length)
	// Every question steps over a deletion until it is compacted away.
	if length > 0 {
		_ = batch.Delete(interval(openLevel), nil)
	}
	_ = batch.Set(interval(levelOf(length)), c.Out, nil)
}
