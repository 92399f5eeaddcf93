package etcdapi

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"go.etcd.io/etcd/pkg/v3/adt"

	"github.com/podtape/podtape/store"
)

const (
	// mailBytes bounds what waits for one stream. The objects are shared with all others.
	mailBytes = 4 << 20
	// changeBytes is about what a change takes besides its object.
	changeBytes = 256
)

// dispatcher reads each new change once, and hands it to the watchers that have
// caught up and whose keys hold it. The others' streams do not even wake.
//
// It is only a shortcut: a watcher whose stream has no room is let go, reads the
// store for itself from where its mail ends, and joins again when it has caught up.
type dispatcher struct {
	history history
	// roused says that idle has ended.
	roused chan struct{}

	mu sync.Mutex
	// reached is the last revision handed out. It means nothing while idle, when the store is not followed.
	reached int64
	idle    bool
	joined  int
	// audiences and index hold the same: every watcher, joined or not.
	audiences map[span]*audience
	index     adt.IntervalTree
}

// audience is the watchers of one span.
type audience struct{ boxes []*mailbox }

// mailbox is a watcher's side of the dispatcher, whose lock guards it.
type mailbox struct {
	keys   span
	reader *mailReader
	joined bool
	mail   []*store.Change
	// through is where the mail ends once the watcher has been let go.
	through int64
	// quiet means joined and without mail. It is read without the lock.
	quiet atomic.Bool
}

// mailReader is what the mailboxes of one stream share.
type mailReader struct {
	wake    chan<- struct{}
	waiting int
}

func newDispatcher(h history) *dispatcher {
	return &dispatcher{history: h, roused: make(chan struct{}, 1), idle: true, audiences: map[span]*audience{}, index: adt.NewIntervalTree()}
}

// run ends when ctx does, or the store is closed.
func (d *dispatcher) run(ctx context.Context) error {
	for {
		select {
		case <-d.roused:
		case <-ctx.Done():
			return ctx.Err()
		}
		for update, err := range d.history.Watch(ctx, store.WatchOptions{From: d.next()}) {
			if errors.Is(err, store.ErrClosed) {
				return err
			}
			if err != nil {
				d.dismiss() // Each watcher that the failure concerns will meet it for itself.
			} else if !d.dispatch(update) {
				break
			}
		}
	}
}

func (d *dispatcher) next() int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.reached + 1
}

// dispatch reports whether anyone is left to follow the store for.
func (d *dispatcher) dispatch(update store.Update) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	var key []byte
	var current, shared *store.Change
	offer := func(found *adt.IntervalValue) bool {
		if shared == nil {
			shared = new(*current) // Mail must not keep the whole update alive.
		}
		for _, box := range found.Val.(*audience).boxes {
			d.post(box, shared)
		}
		return true
	}
	for i := 0; i < len(update.Changes) && d.joined > 0; i++ {
		current, shared = &update.Changes[i], nil
		key = append(appendKey(key[:0], current.Key), 0)
		after := string(key)
		d.index.Visit(adt.NewStringAffineInterval(after[:len(after)-1], after), offer)
	}
	d.reached, d.idle = update.Revision, d.joined == 0
	return !d.idle
}

func (d *dispatcher) post(box *mailbox, change *store.Change) {
	switch {
	case !box.joined:
	case box.reader.waiting >= mailBytes:
		d.release(box, change.Revision-1)
	default:
		box.mail = append(box.mail, change)
		box.reader.waiting += len(change.Object) + changeBytes
		box.alert()
	}
}

func (b *mailbox) alert() {
	if b.quiet.Load() {
		b.quiet.Store(false)
		signal(b.reader.wake)
	}
}

func (d *dispatcher) release(box *mailbox, through int64) {
	if box.joined {
		box.joined, box.through = false, through
		d.joined--
		box.alert()
	}
}

func (d *dispatcher) dismiss() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, a := range d.audiences {
		for _, box := range a.boxes {
			d.release(box, d.reached)
		}
	}
	d.idle = true
}

// open returns a mailbox that has not joined yet. It must be closed.
func (d *dispatcher) open(keys span, reader *mailReader) *mailbox {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.audiences[keys] == nil {
		d.audiences[keys] = &audience{}
		d.index.Insert(adt.NewStringAffineInterval(keys.start, keys.end), d.audiences[keys])
	}
	box := &mailbox{keys: keys, reader: reader}
	d.audiences[keys].boxes = append(d.audiences[keys].boxes, box)
	return box
}

func (d *dispatcher) close(box *mailbox) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.release(box, 0)
	box.empty()
	a := d.audiences[box.keys]
	if a.boxes = slices.DeleteFunc(a.boxes, func(other *mailbox) bool { return other == box }); len(a.boxes) == 0 {
		delete(d.audiences, box.keys)
		d.index.Delete(adt.NewStringAffineInterval(box.keys.start, box.keys.end))
	}
}

// join asks for the changes after a revision. It does nothing if some have been handed out
// already, or if the revision is before one that the store has had. The mailbox must be empty.
func (d *dispatcher) join(box *mailbox, after, stored int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if after < stored || !d.idle && after < d.reached {
		return
	}
	if d.idle {
		d.reached, d.idle = stored, false
		signal(d.roused)
	}
	d.joined++
	box.joined = true
	box.quiet.Store(true)
}

// collect empties a mailbox. The mail is complete up to a revision, and may begin before what join asked for.
func (d *dispatcher) collect(box *mailbox) (mail []*store.Change, through int64, joined bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if box.quiet.Store(box.joined); box.joined {
		box.through = d.reached
	}
	return box.empty(), box.through, box.joined
}

func (b *mailbox) empty() (mail []*store.Change) {
	for _, change := range b.mail {
		b.reader.waiting -= len(change.Object) + changeBytes
	}
	mail, b.mail = b.mail, nil
	return mail
}
