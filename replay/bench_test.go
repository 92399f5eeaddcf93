package replay

import (
	"testing"
	"time"

	"github.com/podtape/podtape/events"
)

func BenchmarkRebuild(b *testing.B) {
	f := newShop(b)
	for b.Loop() {
		check(f.Rebuild(b.Context()))
	}
	b.ReportMetric(float64(b.N)*float64(f.history.Revision())/b.Elapsed().Seconds(), "events/s")
}

func BenchmarkShopTimelines(b *testing.B) {
	f := newShop(b)
	for b.Loop() {
		f.pods(Query{})
	}
}

func BenchmarkTransitionsOfALongLife(b *testing.B) {
	f := newFixture(b)
	const states, page = 100_000, 1000
	for first := 0; first < states; first += page {
		batch := make([]events.Event, page)
		for i := range batch {
			batch[i] = restarted(first+i).event(noon.Add(time.Duration(first+i)*time.Second), "")
		}
		check(f.Wait(b.Context(), f.append(batch...)))
	}
	newest := f.changes(states-page+1, states)
	for b.Loop() {
		must(f.Transitions(b.Context(), newest))
	}
	b.ReportMetric(float64(b.N)*page/b.Elapsed().Seconds(), "changes/s")
}
