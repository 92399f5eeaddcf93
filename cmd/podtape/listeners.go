package main

import (
	"cmp"
	"math"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/podtape/podtape/internal/app"
	"github.com/podtape/podtape/internal/coverage"
	"github.com/podtape/podtape/internal/natsapi"
)

// listenerFlags are those that serve and demo share.
type listenerFlags struct{ app.ServeOptions }

func (l *listenerFlags) register(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&l.Listen, "listen", defaultListen, "the HTTP `address`")
	flags.StringVar(&l.EtcdListen, "etcd-listen", "127.0.0.1:9471", "the etcd API's `address`, or off")
	flags.StringVar(&l.NATS.Listen, "nats-listen", "127.0.0.1:9472", "the embedded NATS server's `address`, or off")
	flags.StringVar(&l.ClusterName, "cluster-name", "", "the cluster's `name` (default the store's own, else the context's, else \"default\")")
	l.Version = version()
}

// registerNATS adds the flags that only a lasting server needs.
func (l *listenerFlags) registerNATS(command *cobra.Command) {
	flags, nats := command.Flags(), &l.NATS
	flags.StringVar(&nats.URL, "nats-url", "", "publish to the NATS servers at these `URLs`, and embed none")
	flags.StringVar(&nats.Credentials, "nats-creds", "", "the credentials `file` for --nats-url")
	flags.StringVar(&nats.TokenFile, "nats-token-file", "", "a `file` with the token for --nats-url")
	flags.StringVar(&nats.CA, "nats-tls-ca", "", "the certificate authority's `file` for --nats-url")
	flags.StringVar(&nats.Cert, "nats-tls-cert", "", "the client certificate's `file` for --nats-url")
	flags.StringVar(&nats.Key, "nats-tls-key", "", "the client key's `file` for --nats-url")
	flags.IntVar(&nats.Replicas, "nats-replicas", 0, "how many servers of --nats-url hold the stream (default as it is, else 1)")
	flags.DurationVar(&nats.MaxAge, "nats-max-age", natsapi.DefaultMaxAge, "how long the stream keeps a message")
	nats.MaxBytes = natsapi.DefaultMaxBytes
	flags.Var((*byteSize)(&nats.MaxBytes), "nats-max-bytes", "how much the stream keeps")
}

func (l *listenerFlags) check() error {
	if safe := coverage.SafeName(l.ClusterName); safe != l.ClusterName {
		return misuse("--cluster-name takes up to 100 letters, digits, - and _, such as %q", cmp.Or(safe, "prod"))
	}
	// An empty address would mean every interface.
	if l.Listen == "" || l.EtcdListen == "" || l.NATS.Listen == "" {
		return misuse("an address to listen on is empty; give one such as 127.0.0.1:9470")
	}
	return nil
}

func printAddresses(addresses app.Addresses) {
	note("  HTTP      %s", addresses.HTTP)
	note("  etcd API  %s", cmp.Or(addresses.Etcd, app.Off))
	note("  NATS      %s", cmp.Or(addresses.NATS, app.Off))
	if addresses.Metrics != "" {
		note("  Metrics   %s", addresses.Metrics)
	}
}

// byteSize is a flag such as 500MB or 2Gi.
type byteSize int64

func (b *byteSize) Type() string   { return "size" }
func (b *byteSize) String() string { return humanize.IBytes(uint64(*b)) }

func (b *byteSize) Set(text string) error {
	size, err := humanize.ParseBytes(text)
	*b = byteSize(min(size, math.MaxInt64))
	return err
}
