package main

import (
	"github.com/spf13/cobra"

	"github.com/podtape/podtape/internal/app"
)

func registerProbes(*cobra.Command, *app.ProbeOptions) {}
