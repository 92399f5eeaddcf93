package revlog

import (
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/podtape/podtape/events"
)

func TestLocal(t *testing.T) {
	disk := vfs.NewCrashableMem()
	testLog(t, func() Log {
		disk = disk.CrashClone(vfs.CrashCloneCfg{})
		log, err := OpenLocal(disk, "log", slog.New(slog.DiscardHandler))
		must(t, err)
		t.Cleanup(func() { must(t, log.Close()) })
		return log
	})
}

// testLog is the suite that every Log passes. restart abandons the log that it
// returned last, as a crash would, and opens it again.
func testLog(t *testing.T, restart func() Log) {
	event := func(revision int64, kind events.Type, key events.Key) events.Event {
		return events.Event{Revision: revision, Time: time.Unix(revision, 7).UTC(), Type: kind, Inferred: revision == 2, Key: key, Object: []byte(`{"a":1}`)}
	}
	pod, node := events.Key{Resource: "pods", Namespace: "shop", Name: "a"}, events.Key{Resource: "nodes", Name: "n"}
	batches := []Batch{
		{After: Position{0, 0}, Events: []events.Event{event(1, events.Added, pod), event(2, events.Deleted, node)}},
		{After: Position{1, 2}, Marks: map[string][]byte{"cursor": []byte("17"), "gone": nil}},
		{After: Position{2, 2}, Events: []events.Event{event(3, events.Modified, pod)}, Marks: map[string][]byte{"cursor": []byte("18")}},
	}
	log := restart()
	expect := func(after int64, want []Batch) {
		t.Helper()
		var got []Batch
		for batch, err := range log.Read(t.Context(), after) {
			must(t, err)
			got = append(got, batch)
		}
		if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
			t.Fatalf("batches after %d (-want +got):\n%s", after, diff)
		}
		if tail := log.Tail(); tail != (Position{3, 3}) {
			t.Fatalf("the tail is %+v", tail)
		}
	}

	for _, batch := range batches {
		must(t, log.Append(t.Context(), batch))
	}
	for _, wrong := range []Position{{2, 2}, {3, 2}, {2, 3}, {4, 3}} {
		if err := log.Append(t.Context(), Batch{After: wrong}); !errors.Is(err, ErrConflict) {
			t.Fatalf("append after %+v: %v", wrong, err)
		}
	}
	log = restart()
	expect(0, batches)
	expect(2, batches[2:])
	expect(9, nil)

	must(t, log.Trim(t.Context(), 1))
	expect(0, batches[1:])
	must(t, log.Trim(t.Context(), 3))
	log = restart()
	expect(3, nil)
	must(t, log.Append(t.Context(), Batch{After: Position{3, 3}}))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
