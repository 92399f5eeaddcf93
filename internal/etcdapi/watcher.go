package etcdapi

import (
	"context"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/podtape/podtape/events"
	"github.com/podtape/podtape/store"
)

// watcher is a place in the history, and holds nothing between its turns.
// Its WatchId is the one that it was given.
type watcher struct {
	*pb.WatchCreateRequest
	keys span
	// next is the first revision not yet dealt with. It is never before the start.
	next        int64
	progressDue bool
}

// turn sends a watcher its next page of events, and then any progress that is due.
func (s *watchStream) turn(ctx context.Context, w *watcher, held store.Info) error {
	if w.next < held.FirstRevision {
		return s.end(w, held.FirstRevision)
	}
	if w.next <= held.Revision {
		if err := s.advance(ctx, w); err != nil {
			if first := s.history.Info().FirstRevision; w.next < first {
				return s.end(w, first)
			}
			return err
		}
	} else if w.next-1 > held.Revision {
		// Progress has to wait. The store's revision would make clientv3 resume from
		// before the watcher's start, and any later one has not been reached.
		return nil
	}
	if !w.progressDue {
		return nil
	}
	w.progressDue = false
	return s.send(w, nil, w.next-1)
}

// advance sends the first update of a watch from the watcher's place.
func (s *watchStream) advance(ctx context.Context, w *watcher) (err error) {
	var update store.Update
	for update, err = range s.history.Watch(ctx, store.WatchOptions{From: w.next, Match: w.keys.contains}) {
		break
	}
	if err != nil {
		return err
	}
	var batch []*mvccpb.Event
	size, earlier := 0, map[events.Key]*store.Change{}
	for i := range update.Changes {
		change := &update.Changes[i]
		event := w.eventOf(change)
		if w.PrevKv {
			if event != nil {
				if event.PrevKv, err = s.previous(change, earlier[change.Key]); err != nil {
					return err
				}
			}
			earlier[change.Key] = change
		}
		if event == nil {
			continue
		}
		// A revision is one event, so a response can end anywhere and needs no fragments.
		eventSize := sizeOf(event.Kv) + sizeOf(event.PrevKv)
		if size+eventSize > responseBytes && len(batch) > 0 {
			if err := s.send(w, batch, change.Revision-1); err != nil {
				return err
			}
			batch, size = nil, 0
		}
		batch, size = append(batch, event), size+eventSize
	}
	if len(batch) == 0 {
		w.next = update.Revision + 1
		return nil
	}
	return s.send(w, batch, update.Revision)
}

// send moves a watcher past a revision. Unlike etcd's, every header is a safe place to resume after.
func (s *watchStream) send(w *watcher, batch []*mvccpb.Event, reached int64) error {
	w.next = reached + 1
	return s.rpc.Send(&pb.WatchResponse{Header: s.header(reached), WatchId: w.WatchId, Events: batch})
}

// eventOf returns nil for a change that the watcher's filters leave out.
func (w *watcher) eventOf(change *store.Change) *mvccpb.Event {
	switch deleted := change.Type == events.Deleted; {
	case deleted && !slices.Contains(w.Filters, pb.WatchCreateRequest_NODELETE):
		return &mvccpb.Event{Type: mvccpb.Event_DELETE, Kv: &mvccpb.KeyValue{Key: keyOf(change.Key), ModRevision: change.Revision}}
	case !deleted && !slices.Contains(w.Filters, pb.WatchCreateRequest_NOPUT):
		return &mvccpb.Event{Type: mvccpb.Event_PUT, Kv: keyValueOf(objectOf(change))}
	}
	return nil
}

// previous returns the version that a change replaced, if there was one and it is
// still held. Earlier is the key's last change in this page, if any, and saves a read.
func (s *watchStream) previous(change, earlier *store.Change) (*mvccpb.KeyValue, error) {
	if change.Version == 1 {
		return nil, nil
	}
	if earlier != nil {
		return keyValueOf(objectOf(earlier)), nil
	}
	object, err := s.history.Get(change.Key, change.Revision-1)
	switch {
	case err == nil:
		return keyValueOf(object), nil
	case s.history.Info().FirstRevision == change.Revision:
		return nil, nil
	}
	return nil, err
}

func objectOf(change *store.Change) store.Object {
	return store.Object{
		Key: change.Key, JSON: change.Object,
		Revision: change.Revision, CreateRevision: change.CreateRevision, Version: change.Version,
	}
}
