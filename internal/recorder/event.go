package recorder

import (
	"cmp"
	"fmt"
	"net/http"

	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/podtape/podtape/events"
	"github.com/podtape/podtape/internal/kubejson"
)

const (
	bookmarkType events.Type = "BOOKMARK"
	errorType    events.Type = "ERROR"
)

// handle records one message of a watch.
func (w *watch) handle(m message) error {
	switch m.kind {
	case errorType:
		return statusError(http.StatusInternalServerError, m.object)
	case bookmarkType:
		return w.advance(m, func(*entry) {})
	case events.Added, events.Modified, events.Deleted:
	default:
		return fmt.Errorf("the watch sent an event of type %.40q", m.kind)
	}
	event, refusal := w.admit(m.kind, m.object)
	if refusal == nil {
		return w.advance(m, func(e *entry) { w.add(e, event) })
	}
	var deletion []events.Event
	if m.kind == events.Deleted {
		// The last state is lost, but the object must not live on.
		err := w.journal.sync()
		if err == nil {
			deletion, err = w.inferDeletion(event.Key, w.recorder.store.Revision())
		}
		if err != nil {
			return err
		}
	}
	return w.advance(m, func(e *entry) {
		w.add(e, deletion...)
		w.skip(e, event.Key, refusal)
	})
}

// advance moves the cursor past a message, in one update with what records it.
func (w *watch) advance(m message, record func(*entry)) error {
	version := kubejson.ResourceVersion(m.object)
	order, unordered := resourceversion.CompareResourceVersion(version, w.target)
	var current bool
	err := w.journal.update(func(e *entry) error {
		if w.overdue(e) {
			return errUnconfirmed
		}
		record(e)
		w.lastEvent, w.mark.Cursor = e.now, cmp.Or(version, w.mark.Cursor)
		e.save(w.source)
		// Within a backlog Until stands still, so a kill leaves the gap open.
		if current = w.mark.Problem == "" || (unordered == nil && order >= 0); current {
			w.closeGap(e)
			w.confirm(e)
		}
		return nil
	})
	w.working = true
	if current {
		w.recovered()
	}
	return err
}

// endBacklog takes a quiet watch as having caught up.
func (w *watch) endBacklog(e *entry) error {
	if w.mark.Problem != "" {
		w.closeGap(e)
		w.confirm(e)
		// Quiet is also how a dead connection sounds.
		w.proven = w.opened
	}
	return nil
}

func (w *watch) closeGap(e *entry) {
	if w.mark.Problem != "" {
		w.addGap(e, events.Gap{Namespace: w.namespace, Kind: events.Delayed, From: w.mark.Until, Reason: cmp.Or(w.cause, slowHandover)})
		w.cause = ""
	}
}

func (w *watch) recovered() {
	w.trouble = outage{}
	w.settle()
}
