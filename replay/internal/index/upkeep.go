package index

import (
	"context"
	"errors"
	"time"
)

const (
	// A sweep reads every key, so it waits until this share of the database has expired.
	sweepShare = 8
	// A step reads sweepKeys, and more for each change folded, so that no pace of ingest outruns it.
	sweepKeys, sweepKeysPerChange = 1024, 8
	// quietAfter is how long there must have been no change for the database to be tidied.
	quietAfter = 3 * time.Second
)

// upkeep is the work that a Writer does between changes.
type upkeep struct {
	sweep *sweep
	// tended is the cursor at the last call of Tend, and movedAt when it last differed.
	tended  int64
	movedAt time.Time
	// tidy means that nothing has been written since the last look at the tables, and
	// littered that a sweep has ended since the last compaction began.
	tidy, littered bool

	cancelCompaction context.CancelFunc
	compacted        chan error
}

// Tend takes one small step of upkeep: it saves the detector, deletes what has expired,
// and has the disk given back. It should be called after each Apply, and now and
// then without one. It reports whether another step is waiting.
func (w *Writer) Tend(ctx context.Context) (more bool, err error) {
	if damage := w.db.damage.Load(); damage != nil {
		return false, *damage
	}
	info, revision := w.history.Info(), w.db.Revision()
	horizon, folded := HorizonOf(info), min(revision-w.tended, batchChanges*sweepShare)
	if folded > 0 {
		w.tended, w.movedAt, w.tidy = revision, time.Now(), false
	}
	if w.watch.due(info.Revision - horizon) {
		if err := w.watch.resume(ctx); err != nil {
			return false, err
		}
		if err := w.watch.save(); err != nil {
			return false, err
		}
	}
	if expired := horizon - w.db.swept; w.sweep == nil && expired > 0 && horizon <= revision && expired*sweepShare >= revision-w.db.swept {
		w.sweep = newSweep(horizon, info.FirstTime)
	}
	if w.sweep != nil {
		if err := w.stepSweep(sweepKeys + sweepKeysPerChange*int(folded)); err != nil {
			return false, err
		}
	}
	return w.sweep != nil, w.compactIfDue(ctx)
}

func (w *Writer) stepSweep(budget int) error {
	if err := w.checkRoom(); err != nil {
		return err
	}
	batch, horizon := w.db.pebble.NewBatch(), w.sweep.horizon
	if horizon > w.db.Horizon() {
		w.db.horizon.Store(horizon)
		setNumber(batch, horizonKey, horizon)
	}
	if err := w.db.Read(func(r *Reader) error {
		w.sweep.step(r, batch, budget)
		return nil
	}); err != nil {
		return errors.Join(err, batch.Close())
	}
	if w.sweep.done() {
		setNumber(batch, sweptKey, horizon)
		w.sweep, w.db.swept, w.littered = nil, horizon, true
	}
	w.allowance -= batch.Len()
	return commit(batch)
}

// compactIfDue leaves the work to a goroutine, since it can take minutes.
func (w *Writer) compactIfDue(ctx context.Context) error {
	if w.compacted != nil {
		select {
		case err := <-w.compacted:
			w.cancelCompaction()
			w.compacted = nil
			if errors.Is(err, ErrDamaged) {
				return err
			} else if err != nil && ctx.Err() == nil {
				w.db.folder.log.Warn("the timelines could not be compacted", "error", err)
			}
		default:
			return nil
		}
	}
	due := w.littered
	if !due && !w.tidy && time.Since(w.movedAt) >= quietAfter {
		due, w.tidy = w.db.scattered(), true
	}
	if due {
		ctx, w.cancelCompaction = context.WithCancel(ctx)
		w.compacted, w.littered = make(chan error, 1), false
		go func(result chan<- error) { result <- w.db.Compact(ctx) }(w.compacted)
	}
	return nil
}

func (w *Writer) stopCompacting() {
	if w.compacted != nil {
		w.cancelCompaction()
		<-w.compacted
		w.compacted = nil
	}
}
