package recorder

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/podtape/podtape/events"
	"github.com/podtape/podtape/internal/coverage"
)

// Why a cursor is of no more use.
var (
	errExpired   = errors.New("the watch expired")
	errRewound   = errors.New("the cluster was rewound")
	errUnordered = errors.New("the server's resourceVersions cannot be compared")
)

type sourceKey struct{ name, namespace string }

// source records one resource in one namespace, or in all.
type source struct {
	sourceKey
	recorder *Recorder
	journal  *journal
	log      *slog.Logger

	// The journal's lock guards these.
	mark    coverage.Source
	running bool
	// watch is the open watch, if any.
	watch *watch
	// proven is Until, but without the word of probes over another connection than
	// the watch's. If the watch breaks, the gap begins here.
	proven time.Time
	// ended is when the last watch ended.
	ended time.Time

	// These belong to the source's goroutine.
	resource resource
	vanished bool
	trouble  outage
	// cause is what began the gap that is open.
	cause  string
	settle func()
}

// source returns the source with a key, making it if need be. The caller holds
// the journal's lock.
func (r *Recorder) source(resource, namespace string) *source {
	key := sourceKey{resource, namespace}
	if r.sources[key] == nil {
		log := r.log.With("resource", resource)
		if namespace != "" {
			log = log.With("namespace", namespace)
		}
		r.sources[key] = &source{
			sourceKey: key, recorder: r, journal: r.journal, log: log,
			mark:  coverage.Source{Resource: resource, Namespace: namespace},
			cause: r.interruption,
		}
	}
	return r.sources[key]
}

// run records until ctx ends or the journal fails.
func (s *source) run(ctx context.Context) {
	for {
		err := s.attempt(ctx)
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			if s.fail(err) != nil {
				return
			}
			s.settle()
			s.trouble.pause(ctx)
		}
	}
}

// attempt brings the source up to date and follows one watch. It returns nil if
// the server ended that watch in the ordinary way.
//
// Even then the next attempt checks the cluster and its version again: it may
// reach another server behind the same address.
func (s *source) attempt(ctx context.Context) error {
	if err := s.recorder.checkCluster(ctx); err != nil {
		return err
	}
	if err := s.recorder.study(ctx); err != nil {
		return err
	}
	if s.vanished {
		if err := s.rediscover(ctx); err != nil {
			return err
		}
	}
	var cursor string
	s.journal.note(func(*entry) { cursor = s.mark.Cursor })
	if cursor == "" {
		cursor, err := s.list(ctx)
		if err != nil {
			return err
		}
		return s.follow(ctx, cursor, cursor)
	}
	// A watch from a version that the server has not reached waits in silence.
	target, err := s.currentVersion(ctx)
	if err != nil {
		return err
	}
	switch order, err := resourceversion.CompareResourceVersion(target, cursor); {
	case err != nil && !s.current():
		return errUnordered
	case order < 0:
		return errRewound
	}
	return s.follow(ctx, cursor, target)
}

func (s *source) rediscover(ctx context.Context) error {
	found, err := s.recorder.client.resolve(ctx, parseName(s.name))
	if err != nil {
		return err
	}
	if found.fullName() != s.name {
		return errNotServed
	}
	s.resource, s.vanished = found, false
	s.journal.note(func(*entry) { s.mark.Kind, s.mark.ShortNames = found.Kind, found.ShortNames })
	return nil
}

func (s *source) current() (current bool) {
	s.journal.note(func(*entry) { current = s.mark.Problem == "" })
	return current
}

// fail opens a gap for an error, or keeps it open.
func (s *source) fail(err error) error {
	switch {
	case apierrors.IsResourceExpired(err), apierrors.IsGone(err):
		err = errExpired
	case apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge):
		err = errRewound
	case apierrors.IsNotFound(err):
		s.vanished = true
	}
	lost := errors.Is(err, errExpired) || errors.Is(err, errRewound) || errors.Is(err, errUnordered)
	problem, news := problemOf(err), s.trouble.add(err, s.recorder.pace)
	if lost {
		s.cause = err.Error()
	}
	s.cause = cmp.Or(s.cause, problem)
	failure := s.journal.update(func(e *entry) error {
		if s.mark.Problem == problem && !lost {
			return nil
		}
		if s.mark.Problem == "" {
			s.mark.Until = s.proven
		}
		if lost {
			s.mark.Cursor = ""
		}
		s.setProblem(e, problem)
		return nil
	})
	if news && !lost && failure == nil {
		s.log.Warn("cannot record; retrying", "problem", problem)
	}
	return failure
}

func (s *source) setProblem(e *entry, problem string) {
	s.mark.Problem = problem
	e.save(s)
}

// confirm notes that the source is current at this moment, which ends its problem.
func (s *source) confirm(e *entry) {
	s.mark.Until, s.proven = e.now, e.now
	s.setProblem(e, "")
}

// addGap records a gap that ends now.
func (s *source) addGap(e *entry, gap events.Gap) {
	gap.Resource, gap.To = s.mark.Resource, e.now
	e.add(gap.Event())
	s.log.Info("recorded a gap", "kind", gap.Kind, "from", gap.From, "length", gap.To.Sub(gap.From).Round(time.Millisecond), "reason", gap.Reason)
}
