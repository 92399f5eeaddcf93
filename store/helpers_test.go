package store

import (
	"fmt"
	"iter"
	"log/slog"
	"reflect"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"

	"github.com/podtape/podtape/events"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	epoch = time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	quiet = slog.New(slog.DiscardHandler)
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s differs (-want +got):\n%.3000s", what, cmp.Diff(want, got))
	}
}

func all[T any](t testing.TB, sequence iter.Seq2[T, error]) (items []T) {
	t.Helper()
	for item, err := range sequence {
		must(t, err)
		items = append(items, item)
	}
	return items
}

// watchTo watches until progress reaches a revision.
func watchTo(t testing.TB, s *Store, options WatchOptions, revision int64) (changes []Change) {
	t.Helper()
	for update, err := range s.Watch(t.Context(), options) {
		must(t, err)
		if changes = append(changes, update.Changes...); update.Revision >= revision {
			break
		}
	}
	return changes
}

func openIn(t testing.TB, dir string, options Options) *Store {
	t.Helper()
	options.Logger = quiet
	s, err := Open(dir, options)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func add(t testing.TB, s *Store, batch ...events.Event) {
	t.Helper()
	_, err := s.Append(t.Context(), Batch{Events: batch})
	must(t, err)
}

func pod(name string, version int) events.Event {
	return events.Event{Object: fmt.Appendf(nil,
		`{"kind":"Pod","apiVersion":"v1","metadata":{"name":%q,"namespace":"shop","uid":"uid-%[1]s","resourceVersion":"%d"}}`, name, version)}
}

// firstError returns the error of a sequence's first element.
func firstError[T any](sequence iter.Seq2[T, error]) error {
	for _, err := range sequence {
		return err
	}
	return nil
}
