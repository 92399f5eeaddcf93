package app

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/podtape/podtape/internal/httpapi"
	"github.com/podtape/podtape/internal/kubeapi"
)

// drainTime is how long requests may go on once the server is told to stop.
const drainTime = 3 * time.Second

func (s *server) addHTTP() error {
	listener, err := s.listen(s.options.Listen, "--listen")
	if err != nil {
		return err
	}
	s.addresses.HTTP = "http://" + listener.Addr().String()
	s.parts = append(s.parts, func(ctx context.Context) error {
		s.routes.Handle("/", httpapi.Handler(httpapi.Options{
			Service: &s.Service, Ready: s.ready, Stopping: ctx, Version: s.options.Version, Logger: s.logger,
		}))
		kubeapi.Mount(s.routes, kubeapi.Options{Service: &s.Service, Stopping: ctx, Logger: s.logger})
		return serveHTTP(ctx, listener, s.routes, s.logger)
	})
	return nil
}

func serveHTTP(ctx context.Context, listener net.Listener, handler http.Handler, logger *slog.Logger) error {
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		ErrorLog:          slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
	}
	stopped := make(chan error, 1)
	go func() { stopped <- server.Serve(listener) }()
	select {
	case err := <-stopped:
		return fmt.Errorf("serve HTTP: %w", err)
	case <-ctx.Done():
	}
	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTime)
	defer cancel()
	err := server.Shutdown(drain)
	if errors.Is(err, context.DeadlineExceeded) {
		err = server.Close()
	}
	<-stopped
	return err
}
