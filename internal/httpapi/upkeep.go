package httpapi

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/podtape/podtape/internal/query"
)

const (
	backupPath = "/v1/backup"
	verifyPath = "/v1/verify"
	backupType = "application/x-tar"
	// backupPatience is how long a client may read nothing. A backup keeps expired tables on the disk.
	backupPatience = 2 * time.Minute
)

func (s *server) addUpkeep() {
	answer(s, http.MethodPost, verifyPath, "verify", "Check the whole store for damage",
		func(ctx context.Context, _ struct{}) (*query.Verification, error) { return s.Service.Verify(ctx) })
	operation := huma.Operation{
		Method: http.MethodGet, Path: backupPath, OperationID: "backup", Summary: "The whole store, as one file for podtape restore",
		Responses: map[string]*huma.Response{
			"200":     {Description: "A backup", Content: map[string]*huma.MediaType{backupType: {}}},
			"default": s.problemResponse(),
		},
	}
	huma.Register(s.api, operation, func(ctx context.Context, _ *struct{}) (*huma.StreamResponse, error) {
		return &huma.StreamResponse{Body: func(reply huma.Context) {
			r, w := humago.Unwrap(reply)
			w.Header().Set("Content-Type", backupType)
			out := &impatientWriter{flushingWriter{ResponseWriter: w}}
			if err := s.Service.Backup(ctx, out); err != nil && !out.begun {
				s.writeProblem(ctx, reply, err)
			} else if err != nil {
				s.breakOff(w, r, err)
			}
		}}, nil
	})
}

type impatientWriter struct{ flushingWriter }

func (w *impatientWriter) Write(data []byte) (int, error) {
	control := http.NewResponseController(w.ResponseWriter)
	// A writer that has no deadlines is no connection.
	_ = control.SetWriteDeadline(time.Now().Add(backupPatience))
	defer control.SetWriteDeadline(time.Time{}) //nolint:errcheck // As above.
	return w.flushingWriter.Write(data)
}

// Verify implements query.API.
func (c *Client) Verify(ctx context.Context) (*query.Verification, error) {
	return fetch[query.Verification](ctx, c, http.MethodPost, verifyPath, struct{}{}, nil)
}

// Backup implements query.API.
func (c *Client) Backup(ctx context.Context, out io.Writer) error {
	return c.call(ctx, http.MethodGet, backupPath, struct{}{}, nil, func(reply io.Reader) error {
		_, err := io.Copy(out, reply)
		if errors.Is(err, io.ErrUnexpectedEOF) {
			return fmt.Errorf("the server broke off the backup; its log says why, and podtape verify finds any damage: %w", err)
		}
		return err
	})
}
