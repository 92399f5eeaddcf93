package history

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/podtape/podtape/events"
	"github.com/podtape/podtape/internal/kubejson"
	"github.com/podtape/podtape/store/internal/delta"
	"github.com/podtape/podtape/store/internal/revlog"
	"github.com/podtape/podtape/store/internal/wire"
)

const (
	// maxDepth bounds the work of reading a version: each delta since the last
	// whole copy counts 1, and each step into an earlier segment counts hopDepth.
	maxDepth = 32
	hopDepth = 8
	// A segment is at least this many times as long as the live set that it
	// carries, so that carrying stays a small share of its size.
	segmentPerLive = 4
)

// Limits are a writer's sizes.
type Limits struct {
	// SegmentLength is the least number of revisions in a segment.
	SegmentLength int64
	// CachedBytes bounds the live objects held in memory as bases for deltas.
	CachedBytes int
}

// Writer applies log batches. It belongs to one goroutine, and must not be used after an error from Apply.
type Writer struct {
	db     *DB
	limits Limits
	state  *State
	// live is loaded on first use, so that opening a store to read it stays cheap.
	live *liveSet
	// chunk is the order index's unfinished chunk.
	chunk []byte

	deltas      delta.Encoder
	key, record []byte
}

// NewWriter returns the writer that continues state.
func (db *DB) NewWriter(state *State, limits Limits) *Writer {
	return &Writer{db: db, state: state, limits: limits}
}

func (w *Writer) load() error {
	if w.live != nil {
		return nil
	}
	return w.db.Read(w.state, func(r *Reader) (err error) {
		if revision := w.state.Position.Revision; revision%chunkLength != 0 {
			chunk, err := r.rawChunk(revision)
			if err != nil {
				return err
			}
			w.chunk = bytes.Clone(chunk)
		}
		w.live, err = r.liveSet()
		return err
	})
}

// Current returns the object now alive under path, or nil. It is valid until the next Apply.
func (w *Writer) Current(path string) (json.RawMessage, error) {
	if err := w.load(); err != nil {
		return nil, err
	}
	object, err := w.live.fetch(w.db, w.state, path)
	if object == nil {
		return nil, err
	}
	return object.Object, nil
}

// Apply adds a batch, atomically. It returns the new state, and the batch's
// versions, whose objects are the batch's own.
func (w *Writer) Apply(batch revlog.Batch) (*State, []Version, error) {
	if batch.After != w.state.Position {
		return nil, nil, fmt.Errorf("%w: the history ends at revision %d (batch %d), but the log goes on from revision %d (batch %d)",
			wire.ErrDamaged, w.state.Position.Revision, w.state.Position.Index, batch.After.Revision, batch.After.Index)
	}
	next := *w.state
	next.Position = batch.End()
	write := changes{batch: w.db.pebble.NewBatch()}
	defer write.batch.Close() //nolint:errcheck // Closing only recycles its memory.

	versions, err := w.addEvents(&write, &next, batch.Events)
	if err != nil {
		return nil, nil, err
	}
	addMarks(&write, &next, batch.Marks)
	summary, err := json.Marshal(&next)
	write.set([]byte(stateKey), summary)
	if err = errors.Join(err, write.err); err == nil {
		err = write.batch.Commit(pebble.NoSync)
	}
	if err != nil {
		return nil, nil, err
	}
	w.state = &next
	if w.live != nil {
		w.live.evict(w.limits.CachedBytes)
	}
	return w.state, versions, nil
}

func (w *Writer) addEvents(write *changes, next *State, added []events.Event) ([]Version, error) {
	if len(added) == 0 {
		return nil, nil
	}
	if err := w.load(); err != nil {
		return nil, err
	}
	next.Resources = maps.Clone(next.Resources)
	versions := make([]Version, len(added))
	for i := range added {
		event := &added[i]
		path := event.Key.String()
		if w.segmentIsFull(next, event.Revision) {
			w.openSegment(write, next, event.Revision)
		}
		var err error
		if versions[i], err = w.addVersion(write, next, path, event); err != nil {
			return nil, err
		}
		w.chunk = appendEntry(w.chunk, next.LastTime, event, path)
		if full := event.Revision%chunkLength == 0; full || i == len(added)-1 {
			write.set(chunkKey(len(next.Segments)-1, chunkOf(event.Revision)), w.chunk)
			if full {
				w.chunk = w.chunk[:0]
			}
		}
		next.count(event)
	}
	return versions, nil
}

// segmentIsFull depends on the events alone, not on how they were batched.
func (w *Writer) segmentIsFull(state *State, revision int64) bool {
	if len(state.Segments) == 0 {
		return true
	}
	length := revision - state.Segments[len(state.Segments)-1]
	return length%chunkLength == 0 && length >= max(w.limits.SegmentLength, segmentPerLive*int64(len(w.live.objects)))
}

func (w *Writer) openSegment(write *changes, state *State, revision int64) {
	segment := len(state.Segments)
	state.Segments = append(slices.Clip(state.Segments), revision)
	write.set(segmentStartKey(segment), binary.BigEndian.AppendUint64(nil, uint64(revision)))
	reference := []byte{header(carried, 0)}
	for path, object := range w.live.objects {
		w.key = versionKey(w.key[:0], segment, path, object.Revision)
		write.set(w.key, reference)
	}
}

func (w *Writer) addVersion(write *changes, state *State, path string, event *events.Event) (Version, error) {
	// What this batch has changed is still cached, so a miss reads committed data.
	previous, err := w.live.fetch(w.db, w.state, path)
	if err != nil {
		return Version{}, err
	}
	segment := len(state.Segments) - 1
	firstInSegment := previous == nil || previous.Revision < state.Segments[segment]
	if firstInSegment {
		w.key = nameKey(w.key[:0], event.Key, segment)
		write.set(w.key, nil)
	}

	version := Version{event.Revision, event.Revision, 1, wire.FlagsOf(event), event.Object}
	depth := maxDepth
	if previous != nil {
		version.CreateRevision, version.Number = previous.CreateRevision, previous.Number+1
		if depth = previous.depth + 1; firstInSegment {
			depth += hopDepth
		}
	}
	if depth < maxDepth {
		w.record = w.deltas.Append(append(w.record[:0], header(edited, version.Flags)), previous.Object, event.Object)
	} else {
		depth, w.record = 0, appendWhole(w.record[:0], version)
	}
	w.key = versionKey(w.key[:0], segment, path, event.Revision)
	write.set(w.key, w.record)
	w.live.update(path, version, depth)
	return version, nil
}

func (s *State) count(event *events.Event) {
	if s.LastTime = event.Time; event.Revision == 1 {
		s.FirstTime = event.Time
	}
	if event.Type == events.GapFound {
		return
	}
	resource, known := s.Resources[event.Key.Resource]
	if !known {
		resource.Kind = kubejson.Text(event.Object, "kind")
	}
	resource.Namespaced = resource.Namespaced || event.Key.Namespace != ""
	resource.Events++
	resource.HighestVersion = max(resource.HighestVersion, kubejson.VersionNumber(kubejson.ResourceVersion(event.Object)))
	s.Resources[event.Key.Resource] = resource
}

func addMarks(write *changes, next *State, marks map[string][]byte) {
	if len(marks) > 0 {
		next.Marks = maps.Clone(next.Marks)
	}
	for name, value := range marks {
		if key := []byte(markPrefix + name); len(value) == 0 {
			delete(next.Marks, name)
			write.err = errors.Join(write.err, write.batch.Delete(key, nil))
		} else {
			next.Marks[name] = bytes.Clone(value)
			write.set(key, value)
		}
	}
}

// changes is a Pebble batch that keeps its errors for the end.
type changes struct {
	batch *pebble.Batch
	err   error
}

func (c *changes) set(key, value []byte) {
	if err := c.batch.Set(key, value, nil); err != nil {
		c.err = err
	}
}
