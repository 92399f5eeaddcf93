package store

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/podtape/podtape/events"
	"github.com/podtape/podtape/store/internal/history"
	"github.com/podtape/podtape/store/internal/wire"
)

// Object is a version of an object that was alive at some revision.
type Object struct {
	Key events.Key
	// Revision wrote this version, and CreateRevision the object's first.
	Revision, CreateRevision int64
	// Version counts the object's versions from 1.
	Version int64
	JSON    json.RawMessage
}

// Change is a stored event. A deletion counts as the object's last version.
type Change struct {
	events.Event
	CreateRevision int64
	Version        int64
}

// Range is the keys whose String is at least Start and less than End. An empty
// End is no bound, so the zero Range holds everything, gaps included.
type Range struct{ Start, End string }

// Within returns the range of one resource in a namespace, or in all if it is "".
func Within(resource, namespace string) Range {
	if namespace != "" {
		resource += "/" + namespace
	}
	return Range{Start: resource + "/", End: resource + "0"} // '0' follows '/'.
}

// Pages start small and double, so a caller that stops early pays for little more than it took.
const (
	firstPage = 4
	lastPage  = 1024
)

// read runs f on a state that has reached revision.
func (s *Store) read(ctx context.Context, revision int64, f func(*history.Reader) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return s.use(func() error {
		state := s.view.Load().State
		if revision > state.Position.Revision {
			return fmt.Errorf("%w: asked for %d, and the newest is %d", ErrFutureRevision, revision, state.Position.Revision)
		}
		return s.history.Read(state, f)
	})
}

// paged yields the pages that fetch returns, until it says that there are no more.
// It calls begin at the start of each pass, so that a sequence can be used again.
func paged[T any](ctx context.Context, s *Store, revision int64, begin func() pager[T]) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		fetch := begin()
		for limit, more := firstPage, true; more; limit = min(2*limit, lastPage) {
			var page []T
			err := s.read(ctx, revision, func(r *history.Reader) (err error) {
				page, more, err = fetch(r, limit)
				return err
			})
			if err != nil {
				yield(*new(T), err)
				return
			}
			for _, item := range page {
				if !yield(item, nil) {
					return
				}
			}
		}
	}
}

type pager[T any] func(r *history.Reader, limit int) (page []T, more bool, err error)

// Get returns the object that was alive under a key at a revision, or ErrNotFound.
func (s *Store) Get(key events.Key, revision int64) (Object, error) {
	var version history.Version
	err := s.read(context.Background(), revision, func(r *history.Reader) (err error) {
		if revision > 0 {
			version, err = r.Alive(key.String(), revision)
		}
		return err
	})
	if err != nil {
		return Object{}, err
	}
	if version.Object == nil {
		return Object{}, ErrNotFound
	}
	return objectOf(key, version), nil
}

// List yields the objects in a range that were alive at a revision, in key order.
func (s *Store) List(ctx context.Context, keys Range, revision int64) iter.Seq2[Object, error] {
	return paged(ctx, s, revision, func() pager[Object] {
		start := keys.Start
		return func(r *history.Reader, limit int) ([]Object, bool, error) {
			if revision < 1 {
				return nil, false, nil
			}
			listed, next, err := r.List(start, keys.End, revision, limit)
			page := make([]Object, len(listed))
			for i, item := range listed {
				page[i] = objectOf(wire.ParseKey(item.Path), item.Version)
			}
			start = next
			return page, next != "", err
		}
	})
}

// Versions yields the changes under one key from one revision to another, both included.
func (s *Store) Versions(ctx context.Context, key events.Key, from, to int64) iter.Seq2[Change, error] {
	return s.versions(ctx, key, from, to, true)
}

// versions can leave out the times, each of which costs a read of the order index.
func (s *Store) versions(ctx context.Context, key events.Key, from, to int64, timed bool) iter.Seq2[Change, error] {
	return paged(ctx, s, to, func() pager[Change] {
		next := max(from, 1)
		return func(r *history.Reader, limit int) (page []Change, more bool, err error) {
			var versions []history.Version
			if next <= to {
				versions, next, err = r.Versions(key, next, to, limit)
			}
			for i := 0; i < len(versions) && err == nil; i++ {
				var at time.Time
				if timed {
					at, err = r.TimeOf(versions[i].Revision)
				}
				page = append(page, changeOf(key, at, versions[i]))
			}
			return page, next <= to, err
		}
	})
}

// Find returns the keys under which an object of a resource with this name, in
// any namespace, was alive at revision from or changed between from and to.
func (s *Store) Find(ctx context.Context, resource, name string, from, to int64) (keys []events.Key, err error) {
	err = s.read(ctx, to, func(r *history.Reader) error {
		if from = max(from, 1); from <= to && !strings.Contains(name, "/") {
			keys, err = r.Find(events.Key{Resource: resource, Name: name}, from, to)
		}
		return err
	})
	return keys, err
}

// Events yields the changes from one revision to another, both included, in
// order. A match that is not nil picks them by key; it must not use the store.
func (s *Store) Events(ctx context.Context, from, to int64, match func(events.Key) bool) iter.Seq2[Change, error] {
	return paged(ctx, s, to, func() pager[Change] {
		next := max(from, 1)
		return func(r *history.Reader, _ int) (page []Change, more bool, err error) {
			if next <= to {
				page, next, err = scan(r, next, to, match)
			}
			return page, next <= to, err
		}
	})
}

func scan(r *history.Reader, from, to int64, match func(events.Key) bool) (page []Change, next int64, err error) {
	ordered, next, err := r.Scan(from, to, match)
	page = make([]Change, len(ordered))
	for i, item := range ordered {
		page[i] = changeOf(item.Key, item.Time, item.Version)
	}
	return page, next, err
}

// RevisionAt returns the last revision at or before a moment, or 0 if there is none.
func (s *Store) RevisionAt(moment time.Time) (revision int64, err error) {
	err = s.read(context.Background(), 0, func(r *history.Reader) error {
		revision, err = r.RevisionAt(moment)
		return err
	})
	return revision, err
}

// TimeOf returns a revision's time. Revision 0 has the zero time.
func (s *Store) TimeOf(revision int64) (at time.Time, err error) {
	err = s.read(context.Background(), revision, func(r *history.Reader) error {
		if revision > 0 {
			at, err = r.TimeOf(revision)
		}
		return err
	})
	return at, err
}

// Gaps returns the recorded gaps that touch the time from one moment to another,
// whenever they were recorded, in the order of their ends.
func (s *Store) Gaps(ctx context.Context, from, to time.Time) ([]events.Gap, error) {
	keys := Within(events.GapResource, "")
	keys.Start = events.Gap{To: from}.Event().Key.String()
	var gaps []events.Gap
	for object, err := range s.List(ctx, keys, s.Revision()) {
		if err != nil {
			return nil, err
		}
		gap, err := events.Event{Object: object.JSON}.Gap()
		if err != nil {
			return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
		}
		if gap.Overlaps(from, to) {
			gaps = append(gaps, gap)
		}
	}
	return gaps, nil
}

func objectOf(key events.Key, v history.Version) Object {
	return Object{Key: key, Revision: v.Revision, CreateRevision: v.CreateRevision, Version: v.Number, JSON: v.Object}
}

func changeOf(key events.Key, at time.Time, v history.Version) Change {
	event := events.Event{Revision: v.Revision, Time: at, Type: v.Flags.Type(), Inferred: v.Flags.Inferred(), Late: v.Flags.Late(), Key: key, Object: v.Object}
	return Change{event, v.CreateRevision, v.Number}
}
