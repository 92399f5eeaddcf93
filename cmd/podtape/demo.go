package main

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/podtape/podtape/internal/app"
	"github.com/podtape/podtape/internal/importer"
	"github.com/podtape/podtape/internal/query"
	"github.com/podtape/podtape/internal/shop"
)

func demoCommand() *cobra.Command {
	var s listenerFlags
	command := &cobra.Command{
		Use:   "demo",
		Short: "Show and serve a built-in recording of a real cluster",
		Long: `Load the built-in recording, show what happened in it, and serve it until Ctrl-C.

It is 9.5 minutes of a real two-node cluster that was put through some two dozen staged
incidents. Nothing is left on disk.`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := s.check(); err != nil {
				return err
			}
			history, err := app.OpenTemporary(command.Context(), newLogger(slog.LevelWarn))
			if err != nil {
				return err
			}
			return errors.Join(runDemo(command.Context(), history, s.ServeOptions), history.Close())
		},
	}
	s.register(command)
	return command
}

func runDemo(ctx context.Context, history *app.History, options app.ServeOptions) error {
	if _, err := history.Load(ctx, []importer.Input{{Name: "the built-in recording", Reader: bytes.NewReader(shop.Tape)}}, warn); err != nil {
		return err
	}
	timelines, err := history.Timeline(ctx, query.TimelineRequest{SkipEvents: true})
	if err != nil {
		return err
	}
	if err := printTimelines(&question{moments: momentFlags{zone: time.Local}}, timelines, ""); err != nil {
		return err
	}
	options.Listening = func(addresses app.Addresses) {
		note("")
		note("Serving %d events and the lives of %d pods until Ctrl-C", timelines.Revision, len(timelines.Pods))
		printAddresses(addresses)
		note("")
		note("A rollout went wrong in this recording. In another terminal, try:")
		url := ""
		if addresses.HTTP != "http://"+defaultListen {
			url = " --url " + addresses.HTTP
		}
		for _, line := range []string{
			"timeline deploy/checkout",
			"timeline checkout-7f4497fcf4-p4kjc",
			"diff deploy/checkout --from 15:30 --to 15:31 --tz UTC",
			"get pods -n bad-rollout --at 15:31 --tz UTC",
		} {
			note("  %s %s%s", os.Args[0], line, url)
		}
	}
	return history.Serve(ctx, options)
}
