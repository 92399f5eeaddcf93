package queries

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/podtape/podtape/internal/query"
)

// get shortens a page until it fits a message.
func (s *Service) get(ctx context.Context, request query.GetRequest) ([]byte, error) {
	if request.Resource == "" {
		return nil, refuse(http.StatusBadRequest, `bad request: it needs a resource, as in {"resource":"pods"}`)
	}
	if request.Limit < 0 {
		return nil, refuse(http.StatusBadRequest, "bad request: the limit is negative")
	}
	for {
		list, err := s.history.Get(ctx, request)
		if err != nil {
			return nil, err
		}
		data, err := encode(list)
		excess := len(data) - int(s.conn.MaxPayload())
		if err != nil || excess <= 0 {
			return data, err
		}
		if len(list.Items) <= 1 {
			problem := s.tooLarge(data, "get this object over HTTP")
			problem.Continue = list.Continue
			return nil, problem
		}
		for request.Limit = len(list.Items); excess > 0 && request.Limit > 1; request.Limit-- {
			excess -= len(list.Items[request.Limit-1])
		}
	}
}

func (s *Service) timeline(ctx context.Context, request query.TimelineRequest) ([]byte, error) {
	timelines, err := s.history.Timeline(ctx, request)
	if err != nil {
		return nil, err
	}
	data, err := encode(timelines)
	if int64(len(data)) > s.conn.MaxPayload() {
		return nil, s.tooLarge(data, "name a target, shorten the window, set skipEvents, or ask over HTTP")
	}
	return data, err
}

func encode(value any) ([]byte, error) {
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false) // Objects keep their bytes.
	err := encoder.Encode(value)
	return data.Bytes(), err
}

// problem is the body of an error reply, in the shape that HTTP gives it.
type problem struct {
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
	// Continue leads past an object that is too large for a message.
	Continue string `json:"continue,omitempty"`
}

func (p *problem) Error() string { return p.Detail }

func refuse(status int, format string, args ...any) *problem {
	return &problem{Title: http.StatusText(status), Status: status, Detail: fmt.Sprintf(format, args...)}
}

func (s *Service) tooLarge(data []byte, advice string) *problem {
	return refuse(http.StatusRequestEntityTooLarge, "the reply is too large: %d bytes, and this NATS server carries %d; %s", len(data), s.conn.MaxPayload(), advice)
}

func (s *Service) problemOf(err error) *problem {
	if known := new(problem); errors.As(err, &known) {
		return known
	}
	if known := new(query.Error); errors.As(err, &known) {
		return refuse(known.Fault.Status(), "%s", known.Message)
	}
	if errors.Is(err, context.Canceled) {
		return refuse(http.StatusServiceUnavailable, "podtape is stopping")
	}
	s.logger.Error("a NATS query failed", "error", err)
	return refuse(http.StatusInternalServerError, "%v", err)
}
