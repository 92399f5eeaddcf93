package recorder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/podtape/podtape/events"
	"github.com/podtape/podtape/internal/instant"
	"github.com/podtape/podtape/internal/kubejson"
)

var (
	errUnconfirmed = errors.New("the watch was not known to be alive for too long")
	errOutlived    = errors.New("the watch did not end when it was due to")
	errEndedAtOnce = errors.New("the server ended the watch at once")
)

// watch is one open watch request.
type watch struct {
	*source
	body io.Reader
	conn net.Conn
	// opened and lastEvent are in the journal's time.
	opened, lastEvent time.Time
	interrupt         context.CancelCauseFunc
	// target is the server's version just before the watch: the end of any backlog.
	target string
	// heard is set by every read, so that a large object in transit is not quiet.
	heard atomic.Bool
	// working is set once the watch has shown that the server took it.
	working bool
}

// follow records one watch, and returns nil if the server ends it in the ordinary way.
func (s *source) follow(ctx context.Context, cursor, target string) error {
	pace := s.recorder.pace
	lifetime := wait.Jitter(pace.watch, 0.5)
	ctx, cancel := context.WithTimeoutCause(ctx, lifetime+pace.request, errOutlived)
	defer cancel()
	ctx, interrupt := context.WithCancelCause(ctx)
	defer interrupt(nil)

	unanswered := time.AfterFunc(pace.request, func() { interrupt(errUnconfirmed) })
	body, err := s.recorder.client.open(ctx, s.resource.path(s.namespace), url.Values{
		"watch": {"true"}, "allowWatchBookmarks": {"true"}, "resourceVersion": {cursor},
		"timeoutSeconds": {strconv.Itoa(int(lifetime.Seconds()))},
	})
	unanswered.Stop()
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	defer body.close()

	w := &watch{source: s, body: body, conn: body.conn, interrupt: interrupt, target: target}
	s.journal.note(func(e *entry) {
		s.checkHandover(e)
		w.opened, w.lastEvent, s.watch = e.now, e.now, w
		if s.mark.Problem != "" {
			s.setProblem(e, catchingUp)
		}
	})
	defer s.journal.note(func(e *entry) { s.watch, s.ended = nil, e.now })
	if s.current() {
		s.settle()
	}

	messages := make(chan message)
	var reader sync.WaitGroup
	reader.Go(func() { w.decode(ctx, messages) })
	defer reader.Wait()
	defer interrupt(nil)
	if err = w.consume(ctx, messages); errors.Is(err, errOutlived) {
		// It died beyond a proxy that kept answering probes.
		s.journal.note(func(*entry) { s.proven = w.lastEvent })
	}
	return err
}

// checkHandover opens a gap for a source that has been between watches for too long.
func (s *source) checkHandover(e *entry) {
	if s.watch == nil && s.mark.Problem == "" && e.now.Sub(instant.Latest(s.ended, s.mark.Until)) > s.recorder.pace.handover {
		s.setProblem(e, slowHandover)
	}
}

// message is a watch event, or the error that ended the stream.
type message struct {
	kind   events.Type
	object []byte
	err    error
}

func (w *watch) Read(buffer []byte) (int, error) {
	defer w.heard.Store(true)
	return w.body.Read(buffer)
}

func (w *watch) decode(ctx context.Context, messages chan<- message) {
	decoder := newDecoder(w)
	for {
		value, err := decoder.ReadValue()
		select {
		case messages <- message{events.Type(kubejson.Text(value, "type")), []byte(gjson.GetBytes(value, "object").Raw), err}:
		case <-ctx.Done():
			return
		}
		if err != nil {
			return
		}
	}
}

func (w *watch) consume(ctx context.Context, messages <-chan message) error {
	quiet := time.NewTimer(w.recorder.pace.quiet)
	defer quiet.Stop()
	for {
		var err error
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-quiet.C:
			if w.heard.Swap(false) {
				quiet.Reset(w.recorder.pace.quiet)
				continue
			}
			w.working = true
			err = w.journal.update(w.endBacklog)
			w.recovered()
		case m := <-messages:
			if m.err != nil {
				return cmp.Or(context.Cause(ctx), w.ended(m.err))
			}
			err = w.handle(m)
			w.heard.Store(false)
			quiet.Reset(w.recorder.pace.quiet)
		}
		if err != nil {
			return err
		}
	}
}

func (w *watch) ended(err error) error {
	switch {
	case !errors.Is(err, io.EOF):
		return fmt.Errorf("read the watch: %w", err)
	case !w.working:
		return errEndedAtOnce
	}
	// A proper end shows that the connection was alive all along.
	w.journal.note(func(*entry) { w.proven = w.mark.Until })
	return nil
}
