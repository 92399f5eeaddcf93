package index

import (
	"github.com/cockroachdb/pebble/v2"

	"github.com/podtape/podtape/events"
	"github.com/podtape/podtape/internal/podstatus"
	"github.com/podtape/podtape/replay/internal/codec"
	"github.com/podtape/podtape/replay/internal/fold"
	"github.com/podtape/podtape/replay/internal/trouble"
	"github.com/podtape/podtape/store"
)

// worker folds the changes of its share of the objects into a batch.
type worker struct {
	db    *DB
	queue []*task
	batch pebble.Batch
	// The live objects that have changed since the writer started, by the revision
	// that created them. So what is missing here is committed, and can be read back.
	pods      map[int64]livePod
	standings map[int64]string

	// These are kept only to be used again.
	pod    fold.Pod
	buffer []byte
}

// task is a change, and what a worker has read from it for the detector.
type task struct {
	*store.Change
	sight trouble.Sight
}

type livePod struct {
	packed string
	tail
}

func (w *worker) drain() (err error) {
	for _, change := range w.queue {
		switch change.Key.Resource {
		case events.GapResource:
		case "pods":
			err = w.foldPod(change)
		case "events", "events.events.k8s.io":
			w.addReport(change)
		default:
			err = w.foldStanding(change)
		}
		if err != nil {
			return err
		}
	}
	clear(w.queue)
	w.queue = w.queue[:0]
	return nil
}

func (w *worker) foldPod(change *task) error {
	id := PodID{change.Key.Namespace, change.Key.Name, change.CreateRevision}
	live, err := w.recall(id, change.Revision)
	if err != nil {
		return err
	}
	pod, status := &w.pod, podstatus.Read(change.Object)
	change.sight = trouble.OfPod(status)
	step := pod.Next(&change.Event, status)
	if len(step.Edits) == 0 && !step.Deleted {
		return nil
	}

	c := w.packing()
	if live.steps == 0 || live.steps == chunkSteps {
		live.tail = tail{offset: change.Revision - id.Created}
		pod.Code(&c)
	}
	step.Code(&c, pod.Last)
	w.merge(podKey(id).number(live.offset), &c)
	live.steps++
	pod.Apply(&step)
	w.fileNames(id, pod)

	switch life := (Interval{PodID: id, Node: pod.Node()}); {
	case pod.Deleted:
		w.closeInterval(lifeSpace, life, change.Revision)
		delete(w.pods, id.Created)
		return nil
	case change.Revision == id.Created || pod.Began(fold.NodeTrack):
		w.putInterval(lifeSpace, openLevel, life)
	}
	w.remember(id, live.tail)
	return nil
}

// recall sets w.pod to the pod's state before a revision.
func (w *worker) recall(id PodID, revision int64) (live livePod, err error) {
	live, known := w.pods[id.Created]
	switch {
	case known:
		c := codec.Reading(live.packed, 0)
		w.pod.Code(&c)
	case revision == id.Created:
		w.pod = fold.Pod{Tracks: w.pod.Tracks[:0]}
	default:
		err = w.db.Read(func(r *Reader) error {
			var pod *fold.Pod
			pod, live.tail = r.replay(id, revision, revision, nil)
			w.pod = *pod
			return nil
		})
		w.remember(id, live.tail)
	}
	return live, err
}

func (w *worker) remember(id PodID, end tail) {
	c := w.packing()
	w.pod.Code(&c)
	w.pods[id.Created] = livePod{string(w.packed(&c)), end}
}

// fileNames lets a pod be found by its own name and by its owner's.
func (w *worker) fileNames(id PodID, pod *fold.Pod) {
	if pod.Last.Revision == id.Created {
		w.set(memberKey(id.Name, id.Namespace, ""), nil)
	}
	if !pod.Began(fold.OwnerTrack) && !pod.Began(fold.LabelsTrack) {
		return
	}
	if owner := pod.Owner(); owner.Name != "" {
		w.set(memberKey(owner.Name, id.Namespace, id.Name), nil)
		if deployment := pod.Deployment(); deployment != "" {
			w.set(memberKey(deployment, id.Namespace, owner.Name), nil)
		}
	}
}

func (w *worker) addReport(change *task) {
	// An Event's expiry repeats its last version.
	if change.Type == events.Deleted && change.Revision != change.CreateRevision {
		return
	}
	about, report := fold.ReadReport(&change.Event)
	change.sight = trouble.OfReport(about, report)
	period, c := report.Seen.Nanos>>periodBits, w.packing()
	report.Code(&c, period<<periodBits)
	w.merge(subjectKey(reportTag, about).number(period), &c)
}

func (w *worker) foldStanding(change *task) error {
	subject, standing := fold.ReadStanding(&change.Event)
	change.sight = trouble.OfStanding(&change.Event, subject, standing)
	var previous fold.Standing
	first := change.Revision == change.CreateRevision
	if packed, known := w.standings[change.CreateRevision]; known {
		c := codec.Reading(packed, 0)
		previous.Code(&c)
	} else if !first {
		if err := w.db.Read(func(r *Reader) error {
			last, _ := r.Standing(subject, endOfTime)
			previous = last.Standing
			return nil
		}); err != nil {
			return err
		}
	}
	if !first {
		standing = standing.After(previous)
	}

	c := w.packing()
	standing.Code(&c)
	packed := w.packed(&c)
	if standing.Gone {
		delete(w.standings, change.CreateRevision)
	} else if w.standings[change.CreateRevision] != string(packed) {
		w.standings[change.CreateRevision] = string(packed)
	}
	if !first && standing == previous {
		return nil
	}
	w.set(subjectKey(standingTag, subject).number(change.Time.UnixNano()).number(change.Revision), packed)
	if standing.Controller != previous.Controller {
		w.set(memberKey(standing.Controller.Name, subject.Namespace, subject.Name), nil)
	}

	silent := standing.Silent && !standing.Gone
	if previous.Silent && !silent {
		w.closeInterval(silenceSpace, silenceOf(subject, previous), change.Revision)
	} else if silent && !previous.Silent {
		w.putInterval(silenceSpace, openLevel, silenceOf(subject, standing))
	}
	return nil
}

func silenceOf(node fold.Subject, standing fold.Standing) Interval {
	return Interval{PodID: PodID{Created: standing.Since.Revision}, Node: node.Name}
}

func (w *worker) putInterval(space, level byte, interval Interval) {
	c := w.packing()
	interval.code(&c)
	w.set(levelKey(space, level).number(interval.Created), w.packed(&c))
}

func (w *worker) closeInterval(space byte, interval Interval, revision int64) {
	_ = w.batch.Delete(levelKey(space, openLevel).number(interval.Created), nil)
	interval.length = revision - interval.Created
	w.putInterval(space, levelOf(interval.length), interval)
}

// packing lends the worker's buffer, and packed takes it back.
func (w *worker) packing() codec.Codec { return codec.Codec{Out: w.buffer[:0]} }

func (w *worker) packed(c *codec.Codec) []byte {
	w.buffer = c.Out
	return c.Out
}

// Only an indexed batch can fail to take a write.
func (w *worker) set(at key, value []byte)     { _ = w.batch.Set(at, value, nil) }
func (w *worker) merge(at key, c *codec.Codec) { _ = w.batch.Merge(at, w.packed(c), nil) }
