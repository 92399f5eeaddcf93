package store

import (
	"context"
	"fmt"
	"strconv"

	"github.com/podtape/podtape/internal/revlog"
)

// sharedMark holds the epoch in which a store's log is a shared one. So a restored store is its own again.
const sharedMark = "shared"

var errReplica = fmt.Errorf("%w; to make a single store of a replica, back it up and restore that", revlog.ErrNotLeader)

// Copy is for podtape's own replicas, and of no use to other programs.
func (s *Store) Copy() revlog.Copy { return logCopy{s} }

type logCopy struct{ *Store }

func (c logCopy) Position() revlog.Position { return c.state().Position }

func (c logCopy) Shared() bool {
	return string(c.state().Marks[sharedMark]) == strconv.Itoa(c.identity.Epoch)
}

func (c logCopy) Follow(ctx context.Context, batch revlog.Batch) error {
	size := 0
	for _, event := range batch.Events {
		size += len(event.Object)
	}
	err := c.write(ctx, func() error {
		if at := c.Position(); batch.After != at {
			return fmt.Errorf("%w: it follows %+v, but the store is at %+v", revlog.ErrConflict, batch.After, at)
		}
		// As in Expire, what frees room needs none.
		if batch.Expired == 0 || size > 0 {
			if err := c.room.toAppend(size); err != nil {
				return err
			}
		}
		return c.commit(batch)
	})
	if err == nil && batch.Expired > 0 && c.history.HoldsExpired(c.state()) {
		c.compactor.rouse()
	}
	return err
}

func (c logCopy) Lead(ctx context.Context, term int64, share func(revlog.Batch) error) (resign func(), err error) {
	err = c.write(ctx, func() error {
		opening := revlog.Batch{After: c.Position(), Term: term, Marks: map[string][]byte{sharedMark: []byte(strconv.Itoa(c.identity.Epoch))}}
		if err := share(opening); err != nil {
			return err
		}
		if err := c.commit(opening); err != nil {
			return err
		}
		c.share = share
		return nil
	})
	return func() {
		c.writing.Lock()
		defer c.writing.Unlock()
		c.share = nil
	}, err
}

// write takes the committer's place for a moment.
func (c logCopy) write(ctx context.Context, change func() error) error {
	return c.use(func() error {
		c.writing.Lock()
		defer c.writing.Unlock()
		if c.failure != nil {
			return c.failure
		} else if err := ctx.Err(); err != nil {
			return err
		}
		return change()
	})
}

// offer puts a batch of the store's own into the shared log, if there is one. It needs s.writing.
func (s *Store) offer(batch revlog.Batch) error {
	switch {
	case s.share != nil:
		return s.share(batch)
	case s.Copy().Shared():
		return errReplica
	}
	return nil
}
