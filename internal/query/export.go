package query

import (
	"context"
	"io"

	"github.com/podtape/podtape/internal/exporter"
)

// ExportRequest asks for a recording. The zero value is the whole history.
type ExportRequest struct {
	Namespace     string `query:"namespace" doc:"Only this namespace, and Nodes."`
	LabelSelector string `query:"labelSelector" doc:"Only objects while they match, Events about them, and Nodes."`
	Window
}

// Export writes a recording. If the request is at fault, it writes nothing.
func (s *Service) Export(ctx context.Context, request ExportRequest, out io.Writer) error {
	selector, err := Selection{LabelSelector: request.LabelSelector}.parse()
	if err != nil {
		return err
	}
	h, err := s.held(request.TZ)
	if err != nil {
		return err
	}
	from, to, err := h.window(request.Window)
	if err != nil {
		return err
	}
	options := exporter.Options{Namespace: request.Namespace}
	if !selector.labels.Empty() {
		options.Selector = selector.labels
	}
	if request.From != "" {
		options.From, options.Start = from.revision, from.time
	}
	if request.To != "" {
		options.To, options.End = to.revision, to.time
	}
	_, err = exporter.Export(ctx, s.Store, out, options)
	return err
}
