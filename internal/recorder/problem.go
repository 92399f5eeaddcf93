package recorder

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
)

// The problems of a source that has met no error.
const (
	starting   = "starting"
	relisting  = "relisting"
	catchingUp = "catching up"
	unwanted   = "no longer requested"
)

// The kinds of error. Each opens the text of a problem.
const (
	forbidden    = "forbidden"
	unauthorized = "unauthorized"
	unavailable  = "unavailable"
	unreachable  = "unreachable"
	interrupted  = "interrupted"
)

func kindOf(err error) string {
	var status *apierrors.StatusError
	var transport *url.Error
	switch {
	case errors.Is(err, errNotServed), errors.Is(err, errNotWatchable), apierrors.IsNotFound(err), apierrors.IsMethodNotSupported(err):
		return unavailable
	case apierrors.IsForbidden(err):
		return forbidden
	case apierrors.IsUnauthorized(err):
		return unauthorized
	case errors.As(err, &transport), errors.As(err, &status) && status.ErrStatus.Code >= http.StatusInternalServerError:
		return unreachable
	}
	return interrupted
}

// outage is a run of failures. It paces the retries, and tells which are news.
type outage struct {
	// delays has the last delay after each kind of error met so far.
	delays map[string]time.Duration
	kind   string
}

// add counts a failure. It returns the problem's text, and whether it is the
// first of its kind.
func (o *outage) add(err error, pace pace) (problem string, news bool) {
	if o.delays == nil {
		o.delays = map[string]time.Duration{}
	}
	o.kind = kindOf(err)
	// A watch can be resumed only for a minute or so, but rights and CRDs can wait.
	limit := pace.retryLimit
	if o.kind == forbidden || o.kind == unavailable {
		limit = pace.refusedRetryLimit
	}
	last := o.delays[o.kind]
	o.delays[o.kind] = min(max(2*last, pace.retry), limit)
	return o.kind + ": " + err.Error(), last == 0
}

// pause waits for the next try.
func (o *outage) pause(ctx context.Context) {
	select {
	case <-time.After(wait.Jitter(o.delays[o.kind], 0.2)):
	case <-ctx.Done():
	}
}
