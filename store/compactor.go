package store

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// compactor finishes what commit begins. A committed batch is already encoded in
// the history's memtable; the compactor flushes that, trims the log behind it,
// and merges each segment's tables once it is sealed.
type compactor struct {
	wake      chan struct{}
	untrimmed atomic.Int64

	// mu is taken after Store.open.
	mu sync.Mutex
	// trimmed is the last batch that the history holds durably.
	trimmed int64
	// unmerged is the first segment that may be spread over several sorted runs.
	unmerged int
}

// logged counts bytes added to the log, and wakes the compactor at the limit.
func (c *compactor) logged(size, limit int64) {
	if c.untrimmed.Add(size) >= limit {
		c.untrimmed.Store(0)
		c.rouse()
	}
}

func (c *compactor) rouse() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

func (s *Store) compactOnSchedule() {
	ticker := time.NewTicker(s.options.CompactEvery)
	defer ticker.Stop()
	for {
		select {
		case <-s.closing.Done():
			return
		case <-ticker.C:
		case <-s.compactor.wake:
		}
		sealed := len(s.view.Load().Segments) - 1
		if err := s.compact(s.closing, sealed); err != nil && s.closing.Err() == nil && !errors.Is(err, ErrDiskFull) {
			s.options.Logger.Error("compaction failed, and will be tried again", "error", err)
		}
	}
}

// Compact brings the store to its smallest now, as after a large import. It is
// never required: an open store compacts itself.
func (s *Store) Compact(ctx context.Context) error {
	if err := s.compact(ctx, len(s.view.Load().Segments)); err != nil {
		return err
	}
	return s.use(func() error { return s.history.MergeIndexes(ctx) })
}

// compact trims the log, and merges the segments before end.
func (s *Store) compact(ctx context.Context, end int) error {
	return s.use(func() error {
		c := &s.compactor
		c.mu.Lock()
		defer c.mu.Unlock()
		if err := s.room.toWork(); err != nil {
			return err
		}
		if err := errors.Join(s.dropExpired(ctx), s.trimLog(ctx)); err != nil || end <= c.unmerged {
			return err
		}
		sealed := len(s.view.Load().Segments) - 1
		if err := s.history.Merge(ctx, c.unmerged, end); err != nil {
			return fmt.Errorf("merge the history's tables: %w", err)
		}
		c.unmerged = min(end, sealed)
		return nil
	})
}

// trimLog needs compactor.mu, or Store.open held alone.
func (s *Store) trimLog(ctx context.Context) error {
	applied := s.view.Load().Position.Index
	if applied == s.compactor.trimmed {
		return nil
	}
	if err := s.history.Flush(); err != nil {
		return fmt.Errorf("flush the history: %w", err)
	}
	if err := s.log.Trim(ctx, applied); err != nil {
		return fmt.Errorf("trim the log: %w", err)
	}
	s.compactor.trimmed = applied
	return nil
}
