package recorder

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

// client reads raw JSON from an API server, over client-go's transport: its
// TLS, proxies, credentials and HTTP/2 health checks.
type client struct {
	http    *http.Client
	server  *url.URL
	timeout time.Duration
}

func newClient(config *rest.Config, timeout time.Duration) (*client, error) {
	config = rest.CopyConfig(config)
	config.Timeout = 0 // It would cut watches short.
	if config.UserAgent == "" {
		config.UserAgent = "podtape"
	}
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	httpClient, err := rest.HTTPClientFor(config)
	return &client{http: httpClient, server: server, timeout: timeout}, err
}

// reply is the body of a successful response, and the connection that carries it.
type reply struct {
	io.ReadCloser
	conn net.Conn
}

// open sends a GET. A refusal is an [apierrors.StatusError].
func (c *client) open(ctx context.Context, path string, query url.Values) (reply, error) {
	body, err := c.send(ctx, path, query)
	if apierrors.IsUnauthorized(err) {
		// A 401 makes the transport renew its credentials, but not try again.
		return c.send(ctx, path, query)
	}
	return body, err
}

func (c *client) send(ctx context.Context, path string, query url.Values) (reply, error) {
	var conn net.Conn
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn: func(info httptrace.GotConnInfo) { conn = info.Conn },
	})
	target := c.server.JoinPath(path)
	target.RawQuery = query.Encode()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return reply{}, err
	}
	request.Header.Set("Accept", "application/json")
	response, err := c.http.Do(request) //nolint:bodyclose // The reply owns it.
	if err != nil {
		return reply{}, err
	}
	body := reply{response.Body, conn}
	if response.StatusCode == http.StatusOK {
		return body, nil
	}
	defer body.close()
	// The code says enough if the explanation is cut short.
	explanation, _ := io.ReadAll(io.LimitReader(body, 64<<10))
	return reply{conn: conn}, statusError(response.StatusCode, explanation)
}

// close gives up the rest of the body, which cannot fail in a way that matters.
func (r reply) close() { _ = r.Close() }

// get decodes a small response.
func (c *client) get(ctx context.Context, path string, into any) error {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	body, err := c.open(ctx, path, nil)
	if err != nil {
		return err
	}
	defer body.close()
	if err := json.NewDecoder(body).Decode(into); err != nil {
		return fmt.Errorf("read %s: %w", path, err)
	}
	return nil
}

// ping returns the connection over which the server answered. A refusal is an
// answer too, unless it is a 5xx, with which a proxy says that the server is gone.
func (c *client) ping(ctx context.Context, timeout time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	body, err := c.open(ctx, "/version", nil)
	if err != nil {
		if kindOf(err) == unreachable {
			return nil, err
		}
		return body.conn, nil
	}
	defer body.close()
	_, err = io.Copy(io.Discard, body)
	return body.conn, err
}

// statusError reads a Status. Proxies answer with anything else.
func statusError(code int, body []byte) error {
	var status metav1.Status
	if json.Unmarshal(body, &status) != nil || status.Kind != "Status" || status.Message == "" {
		status = metav1.Status{Code: int32(code), Message: fmt.Sprintf("the server answered %d %s", code, http.StatusText(code))}
	}
	return &apierrors.StatusError{ErrStatus: status}
}

// newDecoder takes all that encoding/json takes, so no object can block a stream.
func newDecoder(r io.Reader) *jsontext.Decoder {
	return jsontext.NewDecoder(r, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}
