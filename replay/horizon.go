package replay

import (
	"context"
	"fmt"

	"github.com/podtape/podtape/replay/internal/index"
	"github.com/podtape/podtape/store"
)

// Needs returns the oldest revision that the workers would have to read again after
// a crash. A store that is expired past it makes them start again from its horizon.
//
// Needs keeps up by itself: within seconds if it trails by a sixteenth of the history
// held, and else within five minutes. Workers that have stopped, as for want
// of room, need nothing: it is then one more than the store's revision.
func (t *Timelines) Needs() int64 {
	t.use.RLock()
	defer t.use.RUnlock()
	t.news.Lock()
	stopped := t.failure != nil
	t.news.Unlock()
	info := t.history.Info()
	if stopped || t.current == nil {
		return info.Revision + 1
	}
	return max(t.current.Durable()+1, info.FirstRevision)
}

// holds fails if an event has expired.
func (t *Timelines) holds(revision int64) error {
	if info := t.history.Info(); revision <= index.HorizonOf(info) {
		return fmt.Errorf("%w: the history holds revisions %d to %d", store.ErrCompacted, info.FirstRevision, info.Revision)
	}
	return nil
}

// readFrom is read for a function that also needs the state at an earlier revision, and all since.
func (t *Timelines) readFrom(ctx context.Context, earliest, revision int64, read func(*index.Reader)) error {
	return t.read(ctx, revision, func(db *index.DB) error {
		err := db.Read(func(r *index.Reader) error {
			read(r)
			return nil
		})
		if horizon := db.Horizon(); err == nil && horizon > earliest {
			return fmt.Errorf("%w: the timelines now begin at revision %d", store.ErrCompacted, horizon+1)
		}
		return err
	})
}
