package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/podtape/podtape/internal/access"
	"github.com/podtape/podtape/internal/coverage"
	"github.com/podtape/podtape/internal/etcdapi"
	"github.com/podtape/podtape/internal/natsapi"
	"github.com/podtape/podtape/internal/query"
	"github.com/podtape/podtape/internal/recorder"
	"github.com/podtape/podtape/store"
)

// Off is the address that turns a listener off.
const Off = "off"

const natsDir = "nats"

// ServeOptions says how to serve a history.
type ServeOptions struct {
	Listen, EtcdListen string
	// Guard applies to the HTTP, etcd and NATS addresses.
	Guard access.Guard
	// NATS needs only what the user chooses. It is off if Listen is Off and there is no URL.
	NATS natsapi.Options
	// ClusterName replaces the store's name for the cluster. DefaultName applies if it has none.
	ClusterName, DefaultName string
	// Record is nil to serve what the store already holds.
	Record  *recorder.Options
	Probes  ProbeOptions
	Upkeep  UpkeepOptions
	Version string
	// Listening is called once the addresses take connections.
	Listening func(Addresses)
}

// Permitted returns the options with their addresses resolved, or else the guard's refusal.
func (o ServeOptions) Permitted() (ServeOptions, error) {
	for _, listener := range []struct {
		flag    string
		address *string
		off     bool
	}{
		{"--listen", &o.Listen, false},
		{"--etcd-listen", &o.EtcdListen, o.EtcdListen == Off},
		{"--nats-listen", &o.NATS.Listen, o.NATS.Listen == Off || o.NATS.URL != ""},
	} {
		if listener.off {
			continue
		}
		resolved, err := o.Guard.Permit(*listener.address)
		if err != nil {
			return o, fmt.Errorf("%s: %w", listener.flag, err)
		}
		*listener.address = resolved.String()
	}
	return o, nil
}

// Addresses says where a history is served. Etcd and NATS are empty if they are off.
type Addresses struct {
	Cluster          string
	HTTP, Etcd, NATS string
	// Metrics is empty unless probes and metrics have an address of their own.
	Metrics string
}

// server is one call of Serve.
type server struct {
	*History
	options   ServeOptions
	addresses Addresses
	// parts run side by side until the first fails. closers run afterwards, last first.
	parts   []func(context.Context) error
	closers []func() error
	ready   func() bool
	// routes is what the HTTP address serves.
	routes *http.ServeMux
}

// Serve records and answers until ctx ends or a part fails.
func (h *History) Serve(ctx context.Context, options ServeOptions) (err error) {
	s := &server{History: h, options: options, routes: http.NewServeMux(), ready: func() bool { return true }}
	defer func() {
		for i := len(s.closers) - 1; i >= 0; i-- {
			if failure := s.closers[i](); !errors.Is(failure, net.ErrClosed) {
				err = errors.Join(err, failure)
			}
		}
	}()
	if s.options, err = options.Permitted(); err != nil {
		return err
	}
	stored, err := coverage.Read(h.Store.Marks())
	if err != nil {
		return err
	}
	cluster := stored.Cluster
	cluster.Name = cmp.Or(options.ClusterName, cluster.Name, options.DefaultName)
	s.addresses.Cluster, h.Recording = cluster.NameOrDefault(), options.Record != nil

	h.Fleeting = h.temporary

	// A port that is taken must be found before the store is touched.
	if err := errors.Join(s.addHTTP(), s.addEtcd(), s.addProbes()); err != nil {
		return err
	}
	if err := s.addUpkeep(ctx); err != nil {
		return err
	}
	if err := s.addNATS(ctx); err != nil {
		return err
	}
	if h.Recording {
		err = s.addRecorder(ctx, cluster.Name)
	} else if cluster != stored.Cluster {
		marks := coverage.Marks{}
		marks.SetCluster(cluster)
		// A full disk must not keep a history from being read. The name then lasts only for this run.
		if _, err = h.Store.Append(ctx, store.Batch{Marks: marks}); errors.Is(err, store.ErrDiskFull) {
			err = nil
		}
	}
	if err != nil {
		return err
	}
	return s.run(ctx)
}

func (s *server) run(ctx context.Context) error {
	announcement := filepath.Join(s.Dir, addressFile)
	if err := os.WriteFile(announcement, []byte(s.addresses.HTTP+"\n"), 0o600); err != nil {
		return err
	}
	defer os.Remove(announcement) //nolint:errcheck // The next Open removes one that is left.
	group, ctx := errgroup.WithContext(ctx)
	for _, part := range s.parts {
		group.Go(func() error { return part(ctx) })
	}
	s.options.Listening(s.addresses)
	return group.Wait()
}

func (s *server) listen(address, advice string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with %s", err, advice)
	}
	s.closers = append(s.closers, listener.Close)
	return listener, nil
}

func (s *server) addEtcd() error {
	if s.options.EtcdListen == Off {
		return nil
	}
	listener, err := s.listen(s.options.EtcdListen, "--etcd-listen, or turn it off with --etcd-listen off")
	if err != nil {
		return err
	}
	if s.addresses.Etcd = listener.Addr().String(); s.options.Guard.TLS() != nil {
		s.addresses.Etcd = "https://" + s.addresses.Etcd
	}
	s.parts = append(s.parts, func(ctx context.Context) error {
		return etcdapi.Serve(ctx, listener, s.Store, etcdapi.Options{
			Logger: s.logger, DiskBytes: s.DiskBytes, Guard: s.options.Guard, AdmitWatcher: s.AdmitWatcher, TimeLimit: query.TimeLimit,
		})
	})
	return nil
}

func (s *server) addNATS(ctx context.Context) error {
	options := s.options.NATS
	if options.Listen == Off && options.URL == "" {
		return nil
	}
	options.Service, options.Cluster, options.Logger = &s.Service, s.addresses.Cluster, s.logger
	options.Dir, options.Guard = filepath.Join(s.Dir, natsDir), s.options.Guard
	bridge, err := natsapi.Start(ctx, options)
	if err != nil {
		return err
	}
	s.addresses.NATS = bridge.URL()
	s.parts, s.closers = append(s.parts, bridge.Run), append(s.closers, bridge.Close)
	s.Publishing = func() *query.NATSStatus {
		state := bridge.State()
		return &query.NATSStatus{URL: bridge.URL(), Revision: state.Revision, Problem: state.Problem}
	}
	return nil
}

func (s *server) addRecorder(ctx context.Context, name string) error {
	options := *s.options.Record
	options.ClusterName, options.Logger = name, s.logger
	recording, err := recorder.New(ctx, s.Store, options)
	if err != nil {
		return err
	}
	s.Stalled = recording.Stalled
	s.parts, s.ready = append(s.parts, recording.Run), recording.Ready
	return nil
}
