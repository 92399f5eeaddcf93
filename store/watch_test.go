package store

import (
	"errors"
	"fmt"
	"iter"
	"sync"
	"testing"
	"time"

	"github.com/podtape/podtape/events"
	"github.com/podtape/podtape/store/internal/history"
)

// Watchers of every pace follow concurrent writers while the compactor runs,
// moving between memory and history, and now and then resuming from progress.
func TestWatchersGetEverythingOnce(t *testing.T) {
	const writers, each = 4, 300
	s := openIn(t, t.TempDir(), Options{limits: history.Limits{SegmentLength: 64}, recentBytes: 2000, compactBytes: 20_000})
	even := func(key events.Key) bool { return key.Name[len(key.Name)-1]%2 == 0 }

	var group sync.WaitGroup
	got := make([][]Update, 4)
	for i := range got {
		group.Go(func() {
			for reached := int64(0); reached < writers*each; {
				for update, err := range s.Watch(t.Context(), WatchOptions{From: reached + 1, Match: even}) {
					if err != nil {
						t.Error(err)
						return
					}
					got[i], reached = append(got[i], update), update.Revision
					time.Sleep(time.Duration(i*i) * time.Millisecond)
					if len(got[i])%7 == 0 || reached == writers*each {
						break
					}
				}
			}
		})
	}
	for writer := range writers {
		group.Go(func() {
			for version := range each {
				if _, err := s.Append(t.Context(), Batch{Events: []events.Event{pod(fmt.Sprint("pod-", writer), version)}}); err != nil {
					t.Error(err)
				}
			}
		})
	}
	group.Wait()

	want := all(t, s.Events(t.Context(), 1, s.Revision(), even))
	same(t, "matching events", len(want), writers*each/2)
	for _, updates := range got {
		var seen []Change
		for _, update := range updates {
			if seen = append(seen, update.Changes...); len(seen) < len(want) && want[len(seen)].Revision <= update.Revision {
				t.Fatalf("progress %d ran ahead of revision %d", update.Revision, want[len(seen)].Revision)
			}
		}
		same(t, "watched events", seen, want)
	}
}

func TestWatchFromTheFuture(t *testing.T) {
	s := openIn(t, t.TempDir(), Options{})
	next, stop := iter.Pull2(s.Watch(t.Context(), WatchOptions{From: 3, Idle: time.Millisecond}))
	defer stop()
	expect := func(progress int64, changes int) {
		t.Helper()
		update, err, _ := next()
		must(t, err)
		same(t, "progress and changes", [2]int64{update.Revision, int64(len(update.Changes))}, [2]int64{progress, int64(changes)})
	}
	expect(0, 0)
	add(t, s, pod("a", 1))
	expect(1, 0)
	add(t, s, pod("a", 2), pod("a", 3), pod("a", 4))
	expect(4, 2)
	expect(4, 0)
	must(t, s.Close())
	if _, err, _ := next(); !errors.Is(err, ErrClosed) {
		t.Fatalf("after Close: %v", err)
	}
}
