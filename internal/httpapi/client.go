package httpapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"reflect"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/podtape/podtape/internal/query"
)

// ErrUnreachable means that a request got no answer.
var ErrUnreachable = errors.New("no podtape answers")

// Client asks a running podtape.
type Client struct {
	base *url.URL
	// notify tells the user of a watch's reconnections.
	notify func(string)
}

// NewClient takes a URL, or a bare host and port.
func NewClient(address string, notify func(string)) (*Client, error) {
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	base, err := url.Parse(address)
	if err != nil || base.Host == "" || (base.Scheme != "http" && base.Scheme != "https") {
		return nil, fmt.Errorf("%q is not an http or https URL", address)
	}
	return &Client{base, notify}, nil
}

// URL returns the server's address, with no slash at its end.
func (c *Client) URL() string { return strings.TrimRight(c.base.String(), "/") }

// Status implements query.API.
func (c *Client) Status(ctx context.Context) (*query.Status, error) {
	return fetch[query.Status](ctx, c, http.MethodGet, statusPath, struct{}{}, nil)
}

// Get implements query.API.
func (c *Client) Get(ctx context.Context, request query.GetRequest) (*query.List, error) {
	return fetch[query.List](ctx, c, http.MethodGet, objectsPath, request, nil)
}

// Timeline implements query.API.
func (c *Client) Timeline(ctx context.Context, request query.TimelineRequest) (*query.Timelines, error) {
	return fetch[query.Timelines](ctx, c, http.MethodGet, timelinePath, request, nil)
}

// Diff implements query.API.
func (c *Client) Diff(ctx context.Context, request query.DiffRequest) (*query.Diff, error) {
	return fetch[query.Diff](ctx, c, http.MethodGet, diffPath, request, nil)
}

// Rebuild implements query.API.
func (c *Client) Rebuild(ctx context.Context) (*query.Status, error) {
	return fetch[query.Status](ctx, c, http.MethodPost, rebuildPath, struct{}{}, nil)
}

// Export implements query.API.
func (c *Client) Export(ctx context.Context, request query.ExportRequest, out io.Writer) error {
	return c.call(ctx, http.MethodGet, exportPath, request, nil, func(reply io.Reader) error {
		_, err := io.Copy(out, reply)
		if errors.Is(err, io.ErrUnexpectedEOF) {
			return fmt.Errorf("the server broke off the export; its log says why: %w", err)
		}
		return err
	})
}

func fetch[Result any](ctx context.Context, c *Client, method, path string, request any, upload io.Reader) (*Result, error) {
	result := new(Result)
	return result, c.call(ctx, method, path, request, upload, func(reply io.Reader) error {
		if err := json.NewDecoder(reply).Decode(result); err != nil {
			return fmt.Errorf("%s did not answer as a podtape does: %w", c.base.Redacted(), err)
		}
		return nil
	})
}

func (c *Client) call(ctx context.Context, method, path string, request any, upload io.Reader, read func(io.Reader) error) error {
	target := c.base.JoinPath(path)
	target.RawQuery = parameters(request).Encode()
	call, err := http.NewRequestWithContext(ctx, method, target.String(), upload)
	if err != nil {
		return err
	}
	reply, err := http.DefaultClient.Do(call)
	if err != nil {
		return fmt.Errorf("%w at %s: %w", ErrUnreachable, c.base.Redacted(), errors.Unwrap(err))
	}
	defer reply.Body.Close() //nolint:errcheck // It has been read as far as it matters.
	if reply.StatusCode == http.StatusOK {
		return read(reply.Body)
	}
	var problem huma.ErrorModel
	if json.NewDecoder(io.LimitReader(reply.Body, 1<<20)).Decode(&problem) != nil || problem.Detail == "" {
		return fmt.Errorf("%s did not answer as a podtape does: %s", c.base.Redacted(), reply.Status)
	}
	for _, detail := range problem.Errors {
		problem.Detail += "; " + detail.Error()
	}
	for fault, status := range statusOfFault {
		if status == reply.StatusCode {
			return &query.Error{Fault: fault, Message: problem.Detail}
		}
	}
	return errors.New(problem.Detail)
}

// parameters writes a request by the same tags that the server reads it by.
func parameters(request any) url.Values {
	values, fields := url.Values{}, reflect.ValueOf(request)
	for _, field := range reflect.VisibleFields(fields.Type()) {
		if name, value := field.Tag.Get("query"), fields.FieldByIndex(field.Index); name != "" && !value.IsZero() {
			values.Set(name, fmt.Sprint(value))
		}
	}
	return values
}
