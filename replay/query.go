package replay

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/podtape/podtape/internal/instant"
	"github.com/podtape/podtape/replay/internal/fold"
	"github.com/podtape/podtape/replay/internal/index"
)

// Query selects pods. A pod must pass every field that is set; the zero Query
// selects every pod that lived in the history held.
type Query struct {
	// Revision is what the answer is as of: nothing later shows, so the answer
	// at a revision never changes. Zero means the store's newest.
	Revision int64
	// From keeps the pods that lived at or after it, and of their lists what
	// reaches that far. Spans keep their true times. Once history has
	// expired, it counts as no earlier than the oldest event held.
	From      time.Time
	Namespace string
	Name      string
	// Owner matches anywhere in a pod's chain of owners. Its Kind is compared
	// without regard to case, and an empty Kind or Name matches any.
	Owner Owner
	Node  string
	// Selector is given the pod's last labels. It must not use the Timelines.
	Selector func(labels map[string]string) bool
	// SkipEvents leaves Pod.Events empty.
	SkipEvents bool
}

// A page ends after this many pods, or states and Events. No lock is held
// between pages, so a slow caller holds up nothing.
const (
	pagePods  = 128
	pageItems = 8192
)

// Pods yields the timelines that a query selects, in order of namespace, name
// and creation. It first waits for the workers to reach the query's revision.
// A revision that the store lacks is store.ErrFutureRevision or store.ErrCompacted.
func (t *Timelines) Pods(ctx context.Context, query Query) iter.Seq2[Pod, error] {
	return func(yield func(Pod, error) bool) {
		search, err := t.newSearch(query)
		for more := err == nil && search.at.Revision > 0; more; {
			var page []Pod
			// The search moves on only if the page is read whole.
			var next candidates
			if err = t.readFrom(ctx, search.fromRevision-1, search.at.Revision, func(r *index.Reader) {
				page, next = search.page(r)
			}); err != nil {
				break
			}
			for _, pod := range page {
				if !yield(pod, nil) {
					return
				}
			}
			search.candidates, more = next, !next.done
		}
		if err != nil {
			yield(Pod{}, err)
		}
	}
}

// search is a query in progress.
type search struct {
	Query
	at fold.Stamp
	// fromRevision is the first at or after From, and at most one past at.
	fromRevision int64
	// horizon is the store's when the search began.
	horizon    int64
	candidates candidates
}

func (t *Timelines) newSearch(query Query) (*search, error) {
	at, err := t.stampOf(query.Revision)
	if err != nil {
		return nil, err
	}
	info := t.history.Info()
	horizon := index.HorizonOf(info)
	// So no answer depends on how much of what has expired is still on disk.
	if horizon > 0 {
		query.From = instant.Latest(query.From, info.FirstTime)
	}
	var before int64
	if !query.From.IsZero() {
		before, err = t.history.RevisionAt(query.From.Add(-time.Nanosecond))
	}
	return &search{Query: query, at: at, fromRevision: min(before, at.Revision) + 1, horizon: horizon}, err
}

// stampOf takes zero for the store's newest revision.
func (t *Timelines) stampOf(revision int64) (fold.Stamp, error) {
	if revision < 0 {
		return fold.Stamp{}, fmt.Errorf("%d is not a revision: they count from 1", revision)
	}
	revision = cmp.Or(revision, t.history.Revision())
	moment, err := t.history.TimeOf(revision)
	return fold.Stamp{Revision: revision, Nanos: moment.UnixNano()}, err
}

func (s *search) page(r *index.Reader) (page []Pod, next candidates) {
	next = s.candidates
	if !next.begun {
		next = s.findCandidates(r)
	}
	for examined, items := 0, 0; examined < pagePods && items < pageItems; examined++ {
		id := next.take(r, s.Namespace)
		if next.done {
			break
		}
		j := join{r: r, at: s.at, id: id, pod: r.Replay(id, s.at.Revision, s.at.Revision, nil)}
		if j.pod.Last.Revision == 0 || j.pod.Deleted && j.pod.Last.Revision < s.fromRevision {
			continue
		}
		if j.findOwners(); s.selects(&j) {
			pod := s.timeline(&j)
			page, items = append(page, pod), items+len(pod.States)+len(pod.Events)
		}
	}
	return page, next
}

func (s *search) selects(j *join) bool {
	return (s.Node == "" || j.pod.Node() == s.Node) &&
		(s.Owner == Owner{} || j.ownedBy(s.Owner)) &&
		(s.Selector == nil || s.Selector(labelsOf(j.pod)))
}
