// Package exporter writes a store, or part of one, as a recording.
package exporter

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/podtape/podtape/events"
	"github.com/podtape/podtape/internal/coverage"
	"github.com/podtape/podtape/internal/recording"
	"github.com/podtape/podtape/store"
)

// Options selects what to export. The zero value is everything.
type Options struct {
	// Namespace keeps one namespace's objects, that Namespace itself, and Nodes.
	Namespace string
	// Selector keeps objects while their labels match, Events about them, and Nodes.
	Selector labels.Selector

	// The state at revision From-1 opens the export, and events From to To follow.
	// A zero From is the first revision. A zero To is the last at End, or else the newest.
	From, To int64
	// Start is the opening state's time, and End the last PROGRESS line's. Each is
	// optional, and is kept to the time during which its state held.
	Start, End time.Time
}

// Result says what was written, up to the error if there is one.
type Result struct {
	// Events counts object events and gaps, the opening state's included.
	Events int64 `json:"events"`
	// Revision is the last that the export covers.
	Revision int64 `json:"revision"`
}

// Export writes a HEADER line, the events, and a PROGRESS line. An export that
// fails lacks the last, by which import knows it.
func Export(ctx context.Context, history *store.Store, out io.Writer, options Options) (Result, error) {
	// Marks are read before revisions, so that they cannot claim what came later.
	covered, err := coverage.Read(history.Marks())
	if err != nil {
		return Result{}, err
	}
	info := history.Info()
	span, err := newWindow(history, info, covered.Until(), options)
	if err != nil {
		return Result{}, err
	}
	x := &export{
		history: history, window: span, newest: info.Revision,
		selection: newSelection(history, info, options),
		out:       bufio.NewWriterSize(out, 256<<10),
	}
	err = x.writeAll(ctx, header(covered, info, span, x.selection))
	return Result{Events: x.events, Revision: span.to}, err
}

type export struct {
	history   *store.Store
	window    window
	selection *selection
	newest    int64

	out    *bufio.Writer
	line   []byte
	events int64
}

func (x *export) writeAll(ctx context.Context, header recording.Header) error {
	line, err := header.Line()
	if err != nil {
		return fmt.Errorf("encode the header: %w", err)
	}
	if err := x.writeLine(line); err != nil {
		return err
	}
	if err := x.writeOpening(ctx); err != nil {
		return err
	}
	for change, err := range x.history.Events(ctx, x.window.from, x.window.to, x.selection.inScope) {
		if err == nil {
			err = x.write(change)
		}
		if err != nil {
			return err
		}
	}
	if err := x.writeLaterGaps(ctx); err != nil {
		return err
	}
	if err := x.writeLine(recording.ProgressLine(x.window.end, x.window.to)); err != nil {
		return err
	}
	return x.out.Flush()
}

// writeOpening writes the state before the window. Events go last, since a
// selector keeps them for the sake of other objects.
func (x *export) writeOpening(ctx context.Context) error {
	if !x.window.opens() {
		return nil
	}
	for _, eventsPass := range []bool{false, true} {
		for _, resource := range x.selection.resources {
			if isEvents(resource.Name) != eventsPass || !x.selection.keepsResource(resource.Name) {
				continue
			}
			keys := store.Within(resource.Name, "")
			if resource.Namespaced {
				keys = store.Within(resource.Name, x.selection.namespace)
			}
			for object, err := range x.history.List(ctx, keys, x.window.from-1) {
				if err == nil && x.selection.inScope(object.Key) {
					added := events.Event{Time: x.window.start, Type: events.Added, Inferred: true, Key: object.Key, Object: object.JSON}
					err = x.write(store.Change{Event: added})
				}
				if err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// writeLaterGaps writes the gaps that began in the window. A gap is stored when it ends.
func (x *export) writeLaterGaps(ctx context.Context) error {
	if x.window.to == x.newest {
		return nil
	}
	for object, err := range x.history.List(ctx, store.Within(events.GapResource, ""), x.newest) {
		if err != nil {
			return err
		}
		event := events.Event{Time: x.window.end, Type: events.GapFound, Key: object.Key, Object: object.JSON}
		gap, err := event.Gap()
		if err == nil && object.Revision > x.window.to && gap.Overlaps(x.window.start, x.window.end) {
			err = x.write(store.Change{Event: event})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (x *export) write(change store.Change) error {
	event, kept, err := x.selection.filter(change)
	if err != nil || !kept {
		return err
	}
	x.events++
	x.line = event.AppendJSON(x.line[:0])
	return x.writeLine(x.line)
}

func (x *export) writeLine(line []byte) error {
	if _, err := x.out.Write(line); err != nil {
		return err
	}
	return x.out.WriteByte('\n')
}
