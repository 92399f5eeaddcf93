package index

import (
	"context"
	"runtime"

	"github.com/cockroachdb/pebble/v2"
	"golang.org/x/sync/errgroup"

	"github.com/podtape/podtape/store"
)

// parallelChanges is the size from which a page is worth handing to goroutines.
const parallelChanges = 128

// Writer brings a database up to date. There must be one at most, and it must
// not be used again after an error.
type Writer struct {
	db      *DB
	workers []*worker
	watch   *watch
}

// Writer returns a writer with a worker for each processor. It starts with
// nothing in memory, and reads an object's state back when it next changes.
func (db *DB) Writer(history *store.Store) *Writer {
	writer := &Writer{db: db, watch: &watch{db: db, history: history}}
	for range runtime.GOMAXPROCS(0) {
		writer.workers = append(writer.workers, &worker{db: db, pods: map[int64]livePod{}, standings: map[int64]string{}})
	}
	return writer
}

// Apply folds the changes that follow the cursor, and moves the cursor to
// revision in the same commit.
func (w *Writer) Apply(ctx context.Context, changes []store.Change, revision int64) error {
	if err := w.watch.resume(ctx); err != nil {
		return err
	}
	tasks := make([]task, len(changes))
	// The revision that created an object stands for its UID, and needs no parsing.
	for i := range changes {
		worker := w.workers[changes[i].CreateRevision%int64(len(w.workers))]
		tasks[i].Change = &changes[i]
		worker.queue = append(worker.queue, &tasks[i])
	}
	var group errgroup.Group
	for _, worker := range w.workers {
		switch {
		case len(worker.queue) == 0:
		case len(changes) >= parallelChanges:
			group.Go(worker.drain)
		default:
			if err := worker.drain(); err != nil {
				return err
			}
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}

	batch := w.db.pebble.NewBatch()
	defer func() { _ = batch.Close() }() // It only returns the batch to a pool.
	for _, worker := range w.workers {
		if err := batch.Apply(&worker.batch, nil); err != nil {
			return err
		}
		worker.batch.Reset()
	}
	if err := w.watch.see(tasks, batch); err != nil {
		return err
	}
	if err := batch.Set([]byte(cursorKey), key{}.number(revision), nil); err != nil {
		return err
	}
	if err := batch.Commit(pebble.NoSync); err != nil {
		return err
	}
	w.db.revision.Store(revision)
	return nil
}

// Close spares the next writer from reading any of the history again. It may follow an error.
func (w *Writer) Close() error { return w.watch.close() }
