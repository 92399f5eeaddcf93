package main

import (
	"cmp"
	"errors"
	"log/slog"
	"path/filepath"

	"github.com/adrg/xdg"
	"github.com/spf13/cobra"

	"github.com/podtape/podtape/internal/app"
	"github.com/podtape/podtape/internal/coverage"
	"github.com/podtape/podtape/internal/recorder"
	"github.com/podtape/podtape/store"
)

// serveFlags are those that serve and demo share.
type serveFlags struct {
	app.ServeOptions
	data string
}

func (s *serveFlags) register(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&s.Listen, "listen", defaultListen, "the HTTP `address`")
	flags.StringVar(&s.ClusterName, "cluster-name", "", "the cluster's `name` (default the store's own, else the context's, else \"default\")")
	s.Version = version()
}

func (s *serveFlags) check() error {
	if safe := coverage.SafeName(s.ClusterName); safe != s.ClusterName {
		return misuse("--cluster-name takes up to 100 letters, digits, - and _, such as %q", cmp.Or(safe, "prod"))
	}
	return nil
}

func printAddresses(addresses app.Addresses) {
	note("  HTTP      %s", addresses.HTTP)
}

func serveCommand() *cobra.Command {
	var s serveFlags
	var record recordFlags
	command := &cobra.Command{
		Use:   "serve",
		Short: "Record a cluster, and answer questions about it",
		Long: `Record a cluster into a store, and answer the other commands over HTTP.

The cluster is found as kubectl finds it, or from inside a pod. After a restart, recording
goes on where it stopped, and the time in between is recorded as a gap.`,
		Example: `  podtape serve
  podtape serve --context prod -n shop --resources +configmaps,+certificates.cert-manager.io
  podtape serve --no-record --data ./night`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := errors.Join(s.check(), record.configure(&s.ServeOptions)); err != nil {
				return err
			}
			dir := cmp.Or(s.data, filepath.Join(xdg.DataHome, "podtape", cmp.Or(s.ClusterName, s.DefaultName, "default")))
			history, err := app.Open(command.Context(), dir, store.Options{Logger: newLogger(slog.LevelInfo)})
			if err != nil {
				return err
			}
			s.Listening = func(addresses app.Addresses) {
				if s.Record != nil {
					note("Recording cluster %s (%s)", addresses.Cluster, s.Record.Config.Host)
				} else {
					note("Serving cluster %s at revision %d, without recording", addresses.Cluster, history.Store.Revision())
				}
				note("  Data      %s", dir)
				printAddresses(addresses)
			}
			return errors.Join(history.Serve(command.Context(), s.ServeOptions), history.Close())
		},
	}
	s.register(command)
	command.Flags().StringVar(&s.data, "data", "", "the store's `folder` (default podtape/<cluster name> in the user's data directory)")
	record.register(command)
	return command
}

type recordFlags struct {
	kubeconfig, context   string
	resources, namespaces []string
	off                   bool
}

func (r *recordFlags) register(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&r.kubeconfig, "kubeconfig", "", "the kubeconfig `file` (default $KUBECONFIG, else ~/.kube/config)")
	flags.StringVar(&r.context, "context", "", "the kubeconfig's context (default the current one)")
	flags.StringSliceVar(&r.resources, "resources", nil, "what to record: a,b replaces the default set, and +a,+b adds to it")
	flags.StringSliceVarP(&r.namespaces, "namespace", "n", nil, "record only these namespaces")
	flags.BoolVar(&r.off, "no-record", false, "serve what the store holds, without a cluster")
	for _, name := range []string{"kubeconfig", "context", "resources", "namespace"} {
		command.MarkFlagsMutuallyExclusive("no-record", name)
	}
}

func (r *recordFlags) configure(options *app.ServeOptions) error {
	if r.off {
		return nil
	}
	resources, err := recorder.ParseResources(r.resources)
	if err != nil {
		return misuse("%v", err)
	}
	config, context, err := recorder.LoadConfig(r.kubeconfig, r.context)
	options.Record = &recorder.Options{Config: config, Resources: resources, Namespaces: r.namespaces}
	options.DefaultName = coverage.SafeName(context)
	return err
}
