package main

import (
	"slices"
	"testing"

	"github.com/podtape/podtape/internal/query"
)

func TestReplayKeys(t *testing.T) {
	for _, c := range []struct {
		typed string
		state query.ReplayState
		want  []query.ReplayControl
	}{
		{" n", query.ReplayState{Speed: "1"}, []query.ReplayControl{{Pause: true}, {Step: true}}},
		{" ", query.ReplayState{Speed: "1", Paused: true}, []query.ReplayControl{{Resume: true}}},
		{"+-", query.ReplayState{Speed: "10"}, []query.ReplayControl{{Speed: "30"}, {Speed: "5"}}},
		{"+-", query.ReplayState{Speed: "7"}, []query.ReplayControl{{Speed: "10"}, {Speed: "5"}}},
		{"+-", query.ReplayState{Speed: "0.01"}, []query.ReplayControl{{Speed: "0.1"}, {Speed: "0.01"}}},
		{"+-g", query.ReplayState{Speed: "max"}, []query.ReplayControl{{Speed: "max"}, {Speed: "1800"}, {Seek: "start", Pause: true}}},
		// The second sequence is a mouse report, whose last letter is also a key.
		{"\x1b[D\x1b[0;1;1mé\x1bOA", query.ReplayState{Speed: "1"}, []query.ReplayControl{{Seek: "-10s"}, {}, {}, {Seek: "+1m"}}},
	} {
		var got []query.ReplayControl
		for _, key := range keyPattern.FindAllString(c.typed, -1) {
			got = append(got, controlOfKey(key, c.state))
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%q at speed %s: got %+v, want %+v", c.typed, c.state.Speed, got, c.want)
		}
	}
}
