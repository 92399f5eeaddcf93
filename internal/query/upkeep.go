package query

import (
	"context"
	"io"
)

type upkeepAPI interface {
	Backup(ctx context.Context, out io.Writer) error
	Verify(ctx context.Context) (*Verification, error)
}

// Backup writes the store as one file. The timelines are left out, since they are derived.
func (s *Service) Backup(ctx context.Context, out io.Writer) error { return s.Store.Backup(ctx, out) }
