package main

import (
	"github.com/spf13/cobra"

	"github.com/podtape/podtape/internal/app"
)

func registerProbes(command *cobra.Command, options *app.ProbeOptions) {
	command.Flags().StringVar(&options.Listen, "metrics-listen", app.Off, "also serve /healthz, /readyz and /metrics at this `address`, without a token or TLS")
}
