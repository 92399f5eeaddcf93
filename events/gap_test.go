package events_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/podtape/podtape/events"
)

func TestOverlapsIncludesBothEnds(t *testing.T) {
	closed, open := events.Gap{From: at(10), To: at(20)}, events.Gap{From: at(10)}
	for _, test := range []struct {
		gap      events.Gap
		from, to int
		want     bool
	}{
		{closed, 0, 9, false}, {closed, 0, 10, true}, {closed, 15, 15, true}, {closed, 0, 30, true},
		{closed, 20, 30, true}, {closed, 21, 30, false}, {open, 0, 9, false}, {open, 50, 60, true},
	} {
		if got := test.gap.Overlaps(at(test.from), at(test.to)); got != test.want {
			t.Errorf("%+v from %d to %d: got %t", test.gap, test.from, test.to, got)
		}
	}
}

func TestGapKeysAreDistinctAndSortByEnd(t *testing.T) {
	var keys []string
	for _, gap := range []events.Gap{
		{Resource: "pods", Kind: events.Delayed, From: at(5), To: at(9)},
		{Resource: "pods", Kind: events.Lost, From: at(5), To: at(9)},
		{Resource: "pods", Namespace: "shop", Kind: events.Lost, From: at(5), To: at(9)},
		{Resource: "nodes", Kind: events.Lost, From: at(1), To: at(9).Add(1)},
		{Resource: "events", Kind: events.Lost, From: at(0), To: at(10)},
	} {
		event := gap.Event()
		if back, err := event.Gap(); err != nil || back != gap || !event.Time.Equal(gap.To) {
			t.Errorf("%+v came back as %+v, %v", gap, back, err)
		}
		keys = append(keys, event.Key.String())
	}
	if !slices.IsSorted(keys) || len(slices.Compact(slices.Clone(keys))) != len(keys) {
		t.Errorf("got %q", keys)
	}
}

func TestBadGaps(t *testing.T) {
	for want, gap := range map[string]events.Gap{
		"not lost or delayed": {Resource: "pods", Kind: events.Open, From: at(1)},
		"names no resource":   {Kind: events.Lost, From: at(1), To: at(2)},
		"needs a from":        {Resource: "pods", Kind: events.Lost, To: at(2)},
		"not before it":       {Resource: "pods", Kind: events.Lost, From: at(3), To: at(2)},
		"a slash":             {Resource: "pods/log", Kind: events.Lost, From: at(1), To: at(2)},
	} {
		if _, err := gap.Event().Gap(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", gap, err, want)
		}
	}
}
