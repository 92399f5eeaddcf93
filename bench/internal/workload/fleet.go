package workload

import (
	"time"

	"github.com/podtape/podtape/events"
)

// fleetPace is the time between a fleet's events.
const fleetPace = time.Millisecond

// Fleet returns a cluster of many pods that all stay alive: their additions, and
// then one update of each. They are copies of the pods that outlive the
// recording, in the last two versions that it has of them.
func (s *Script) Fleet(pods int, seed uint64) (additions, updates Stream) {
	versions := map[string][]*step{}
	var survivors [][]*step
	for i := range s.steps {
		switch next, held := &s.steps[i], versions[s.steps[i].uid]; {
		case next.resource != "pods":
		case !next.sweeping:
			versions[next.uid] = append(held, next)
		case len(held) >= 2:
			survivors = append(survivors, held[len(held)-2:])
		}
	}
	round := func(number int, kind events.Type) Stream {
		return func(yield func(events.Event) bool) {
			var current *take
			var event events.Event
			for i := range pods {
				if i%len(survivors) == 0 {
					// Each copy is older than the one before, so that their timestamps differ.
					age := i / len(survivors)
					current = s.newTake(seed, age, s.begin.Add(-time.Duration(age)*s.Interval()), 1)
				}
				version := number*pods + i + 1
				event = current.event(survivors[i%len(survivors)][number], int64(version), event.Object)
				event.Time, event.Type = s.begin.Add(s.length()+time.Duration(version)*fleetPace), kind
				if !yield(event) {
					return
				}
			}
		}
	}
	return round(0, events.Added), round(1, events.Modified)
}
