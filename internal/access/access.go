// Package access decides who may reach a history: on which addresses it may be
// served, with which token, and under which certificate. docs/security.md is the manual.
package access

import (
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
)

// Options is the user's choices.
type Options struct {
	TokenFile         string
	CertFile, KeyFile string
	// Insecure allows an address beyond loopback without a token.
	Insecure bool
	// Hosts are further names by which the HTTP address may be called.
	Hosts []string
}

// Guard applies one policy to every listener. Its zero value allows loopback
// addresses only, and asks for no token.
type Guard struct {
	insecure    bool
	hosts       []string
	token       *reloading[string]
	certificate *reloading[*tls.Certificate]
}

// New reads the files, and fails if one is of no use. Later faults in them go to the logger.
func New(options Options, logger *slog.Logger) (guard Guard, err error) {
	guard.insecure = options.Insecure
	if guard.hosts, err = parseHosts(options.Hosts); err != nil {
		return guard, err
	}
	if options.TokenFile != "" {
		parse := func(texts [][]byte) (string, error) { return ParseToken(texts[0]) }
		if guard.token, err = load(logger, parse, options.TokenFile); err != nil {
			return guard, fmt.Errorf("--token-file: %w", err)
		}
	}
	if (options.CertFile == "") != (options.KeyFile == "") {
		return guard, errors.New("--tls-cert and --tls-key go together")
	}
	if options.CertFile != "" {
		parse := func(texts [][]byte) (*tls.Certificate, error) {
			pair, err := tls.X509KeyPair(texts[0], texts[1])
			return &pair, err
		}
		if guard.certificate, err = load(logger, parse, options.CertFile, options.KeyFile); err != nil {
			return guard, fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
	}
	return guard, nil
}

// Permit refuses an address that other machines could reach unasked. It returns
// the address to listen on, so that a name cannot resolve to another meanwhile.
func (g Guard) Permit(address string) (resolved *net.TCPAddr, err error) {
	if resolved, err = net.ResolveTCPAddr("tcp", address); err != nil {
		return nil, err
	}
	if !resolved.IP.IsLoopback() && !g.NeedsToken() && !g.insecure {
		return nil, fmt.Errorf("%s is not a loopback address, and a history holds env values: "+
			"require a token with --token-file, or let in anyone who can reach it with --insecure", address)
	}
	return resolved, nil
}

// NeedsToken reports whether clients must present one.
func (g Guard) NeedsToken() bool { return g.token != nil }

// Token returns the one that is admitted now, or "" if none is needed.
func (g Guard) Token() string {
	if g.token == nil {
		return ""
	}
	return g.token.get()
}

// Admits takes as long for a nearly right token as for any other.
func (g Guard) Admits(token string) bool {
	if g.token == nil {
		return true
	}
	given, wanted := sha256.Sum256([]byte(token)), sha256.Sum256([]byte(g.token.get()))
	return subtle.ConstantTimeCompare(given[:], wanted[:]) == 1
}

// TLS returns a new configuration for a server, or nil if there is no certificate.
func (g Guard) TLS() *tls.Config {
	if g.certificate == nil {
		return nil
	}
	return &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return g.certificate.get(), nil },
	}
}

// Scheme is that of a URL for the HTTP or etcd address.
func (g Guard) Scheme() string {
	if g.certificate == nil {
		return "http"
	}
	return "https"
}
