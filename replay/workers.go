package replay

import (
	"context"
	"errors"
	"fmt"

	"github.com/podtape/podtape/replay/internal/index"
	"github.com/podtape/podtape/store"
)

func (t *Timelines) startWorkers() {
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	t.stopWorkers = func() {
		cancel()
		<-stopped
	}
	go func(db *index.DB) {
		defer close(stopped)
		err := t.follow(ctx, db)
		if ctx.Err() != nil {
			return
		}
		// Damage is left to the next question, which has it repaired.
		if !errors.Is(err, store.ErrClosed) && !errors.Is(err, index.ErrDamaged) {
			t.log.Error("timelines are no longer being built", "revision", db.Revision(), "error", err)
		}
		t.announce(fmt.Errorf("the timelines stopped at revision %d: %w", db.Revision(), err))
	}(t.current)
}

func (t *Timelines) follow(ctx context.Context, db *index.DB) (err error) {
	writer := db.Writer(t.history)
	defer func() { err = errors.Join(err, writer.Close()) }()
	for update, err := range t.history.Watch(ctx, store.WatchOptions{From: db.Revision() + 1}) {
		if err != nil {
			return err
		}
		if update.Revision > db.Revision() {
			if err := writer.Apply(ctx, update.Changes, update.Revision); err != nil {
				return err
			}
			t.announce(nil)
		}
		t.retirePrevious()
	}
	return ctx.Err()
}

// restart runs replace with no worker running and no question being answered.
func (t *Timelines) restart(replace func() error) error {
	t.control.Lock()
	defer t.control.Unlock()
	t.stopWorkers()
	t.use.Lock()
	defer t.use.Unlock()
	if t.current == nil {
		return ErrClosed
	}
	err := replace()
	t.announce(nil)
	t.startWorkers()
	return err
}

// renew makes an empty database the current one.
func (t *Timelines) renew(oldMayServe bool) error {
	fresh, err := t.folder.Create()
	if err != nil {
		return fmt.Errorf("rebuild the timelines: %w", err)
	}
	old := t.current
	t.current = fresh
	if oldMayServe && (t.previous == nil || t.previous.Revision() < old.Revision()) {
		old, t.previous = t.previous, old
	}
	t.remove(old)
	return nil
}

// discard does nothing if another question has already met the damage.
func (t *Timelines) discard(damaged *index.DB, cause error) error {
	switch damaged {
	case t.current:
		t.log.Warn("rebuilding the timelines", "cause", cause)
		return t.renew(false)
	case t.previous:
		t.remove(t.previous)
		t.previous = nil
	}
	return nil
}

// retirePrevious ends a rebuild if it has caught up.
func (t *Timelines) retirePrevious() {
	overtaken := func() bool { return t.previous != nil && t.previous.Revision() <= t.current.Revision() }
	t.use.RLock()
	due := overtaken()
	t.use.RUnlock()
	if !due {
		return
	}
	t.use.Lock()
	defer t.use.Unlock()
	if overtaken() {
		t.remove(t.previous)
		t.previous = nil
	}
}

// remove only warns of a failure, since the next Open clears up what is left.
func (t *Timelines) remove(db *index.DB) {
	if db == nil {
		return
	}
	if err := db.Remove(); err != nil {
		t.log.Warn("old timelines could not be removed", "dir", db.Dir, "error", err)
	}
}
