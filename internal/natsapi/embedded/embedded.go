// Package embedded runs a nats-server with JetStream inside podtape.
package embedded

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/podtape/podtape/internal/access"
)

// Server is a running server. It is a nats.InProcessConnProvider.
type Server struct {
	*server.Server
	scheme string
}

// Start listens on one address, which may have port 0, and keeps streams in dir.
func Start(listen, dir string, guard access.Guard, logger *slog.Logger) (*Server, error) {
	host, service, err := net.SplitHostPort(listen)
	if err != nil {
		return nil, err
	}
	port, err := net.LookupPort("tcp", service)
	if err != nil {
		return nil, err
	}
	options := &server.Options{
		ServerName: "podtape", Host: host, Port: cmp.Or(port, server.RANDOM_PORT), NoSigs: true,
		JetStream: true, StoreDir: dir, DisableJetStreamBanner: true,
		// The server would otherwise refuse a stream whose bound exceeds the free disk, however little it holds.
		JetStreamMaxStore: 1 << 60, JetStreamMaxMemory: 256 << 20,
		TLSConfig: guard.TLS(),
	}
	if guard.NeedsToken() {
		options.CustomClientAuthentication = doorman{guard}
	}
	s, err := server.NewServer(options)
	if err != nil {
		return nil, err
	}
	log := &serverLog{Logger: logger}
	s.SetLoggerV2(log, false, false, false)
	s.Start()
	running := &Server{s, "nats"}
	if options.TLSConfig != nil {
		running.scheme = "tls"
	}
	if fatal := log.fatal.Load(); fatal != nil {
		running.Stop()
		return nil, errors.New(*fatal)
	}
	if !s.ReadyForConnections(time.Minute) {
		running.Stop()
		return nil, errors.New("the server did not become ready")
	}
	log.started.Store(true)
	return running, nil
}

// URL returns the address on which the server listens.
func (s *Server) URL() string { return s.scheme + "://" + s.Addr().String() }

// doorman checks each connection against the token as it is then, which the server's own setting would not.
type doorman struct{ guard access.Guard }

func (d doorman) Check(client server.ClientAuthentication) bool {
	presented := client.GetOpts()
	return d.guard.Admits(cmp.Or(presented.Token, presented.Password))
}

// Stop returns once the server has saved its streams and ended.
func (s *Server) Stop() {
	s.Shutdown()
	s.WaitForShutdown()
}

// serverLog is a server.Logger. The server reports a failure to start only through Fatalf.
type serverLog struct {
	*slog.Logger
	started atomic.Bool
	fatal   atomic.Pointer[string]
}

func say(log func(string, ...any), format string, args []any) {
	log("embedded NATS server", "message", fmt.Sprintf(format, args...))
}

func (l *serverLog) Tracef(format string, args ...any)  { say(l.Debug, format, args) }
func (l *serverLog) Debugf(format string, args ...any)  { say(l.Debug, format, args) }
func (l *serverLog) Noticef(format string, args ...any) { say(l.Debug, format, args) }
func (l *serverLog) Warnf(format string, args ...any)   { say(l.Warn, format, args) }
func (l *serverLog) Errorf(format string, args ...any)  { say(l.Error, format, args) }

func (l *serverLog) Fatalf(format string, args ...any) {
	if l.started.Load() {
		say(l.Error, format, args)
		return
	}
	l.fatal.CompareAndSwap(nil, new(fmt.Sprintf(format, args...)))
}
