package recorder

import (
	"context"
	"time"

	"github.com/podtape/podtape/internal/instant"
)

// probeUntil probes until ctx ends. A watch with nothing to say sounds like a dead
// one: probes tell them apart, and so keep the Until of idle sources moving.
func (r *Recorder) probeUntil(ctx context.Context) {
	ticker := time.NewTicker(r.pace.probe)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		err := r.probe(ctx, r.pace.request)
		if ctx.Err() != nil {
			return
		}
		r.journal.note(func(e *entry) {
			for _, s := range r.sources {
				s.checkHandover(e)
				if err != nil && s.watch != nil {
					s.watch.interrupt(sharedError{err})
				}
			}
		})
	}
}

// lastProbe confirms the sources up to a shutdown, which it delays only briefly.
// If it fails, the next start's gap begins at the last proof of life.
func (r *Recorder) lastProbe(ctx context.Context) {
	if r.probe(ctx, r.pace.request/5) == nil {
		return
	}
	r.journal.note(func(e *entry) {
		for _, s := range r.sources {
			if s.running && s.mark.Problem == "" {
				s.mark.Until = s.proven
				e.save(s)
			}
		}
	})
}

// probe confirms, as of its start, each current source whose watch was open throughout.
func (r *Recorder) probe(ctx context.Context, timeout time.Duration) error {
	var start time.Time
	r.journal.note(func(e *entry) { start = e.now })
	conn, err := r.client.ping(ctx, timeout)
	if err != nil {
		return err
	}
	r.journal.note(func(e *entry) {
		for _, s := range r.sources {
			switch w := s.watch; {
			case w == nil || s.mark.Problem != "" || w.opened.After(start):
			case s.overdue(e):
				w.interrupt(errUnconfirmed)
			default:
				s.mark.Until = instant.Latest(s.mark.Until, start)
				if w.conn == conn {
					s.proven = s.mark.Until
				}
				e.save(s)
			}
		}
	})
	return nil
}

// overdue reports whether a source passes for current although nothing has
// confirmed it for long, as when the process was suspended. What it reads now is late.
func (s *source) overdue(e *entry) bool {
	return s.mark.Problem == "" && e.now.Sub(s.mark.Until) > s.recorder.pace.silence
}
