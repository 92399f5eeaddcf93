package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/podtape/podtape/internal/coverage"
	"github.com/podtape/podtape/internal/httpapi"
	"github.com/podtape/podtape/internal/recorder"
	"github.com/podtape/podtape/store"
)

// drainTime is how long requests may go on once the server is told to stop.
const drainTime = 3 * time.Second

// ServeOptions says how to serve a history.
type ServeOptions struct {
	Listen string
	// ClusterName replaces the store's name for the cluster. DefaultName applies if it has none.
	ClusterName, DefaultName string
	// Record is nil to serve what the store already holds.
	Record  *recorder.Options
	Version string
	// Listening is called once the addresses take connections.
	Listening func(Addresses)
}

// Addresses says where a history is served.
type Addresses struct {
	Cluster string
	HTTP    string
}

// Serve records and answers until ctx ends or a part fails.
func (h *History) Serve(ctx context.Context, options ServeOptions) error {
	// A port that is taken must be found before the store is touched.
	listener, err := net.Listen("tcp", options.Listen)
	if err != nil {
		return fmt.Errorf("serve HTTP (--listen): %w", err)
	}
	defer listener.Close() //nolint:errcheck // The HTTP server usually closes it first.

	name, recording, err := h.prepare(ctx, options)
	if err != nil {
		return err
	}
	addresses := Addresses{Cluster: name, HTTP: "http://" + listener.Addr().String()}
	announcement := filepath.Join(h.Dir, addressFile)
	if err := os.WriteFile(announcement, []byte(addresses.HTTP+"\n"), 0o600); err != nil {
		return err
	}
	defer os.Remove(announcement) //nolint:errcheck // The next Open removes one that is left.

	group, ctx := errgroup.WithContext(ctx)
	ready := func() bool { return true }
	if h.Recording = recording != nil; h.Recording {
		ready = recording.Ready
		group.Go(func() error { return recording.Run(ctx) })
	}
	handler := httpapi.Handler(httpapi.Options{Service: &h.Service, Ready: ready, Stopping: ctx, Version: options.Version, Logger: h.logger})
	group.Go(func() error { return serveHTTP(ctx, listener, handler, h.logger) })
	options.Listening(addresses)
	return group.Wait()
}

// prepare settles the cluster's name, and makes the recorder if there is to be one.
func (h *History) prepare(ctx context.Context, options ServeOptions) (string, *recorder.Recorder, error) {
	stored, err := coverage.Read(h.Store.Marks())
	if err != nil {
		return "", nil, err
	}
	cluster := stored.Cluster
	cluster.Name = cmp.Or(options.ClusterName, cluster.Name, options.DefaultName)
	if options.Record != nil {
		record := *options.Record
		record.ClusterName, record.Logger = cluster.Name, h.logger
		recording, err := recorder.New(ctx, h.Store, record)
		return cluster.NameOrDefault(), recording, err
	}
	if cluster != stored.Cluster {
		marks := coverage.Marks{}
		marks.SetCluster(cluster)
		_, err = h.Store.Append(ctx, store.Batch{Marks: marks})
	}
	return cluster.NameOrDefault(), nil, err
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
