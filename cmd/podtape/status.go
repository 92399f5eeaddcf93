package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/podtape/podtape/internal/query"
	"github.com/podtape/podtape/internal/termtext"
)

const shownGaps = 15

func statusCommand() *cobra.Command {
	var q question
	command := &cobra.Command{
		Use:   "status",
		Short: "Show what a history holds, and how its recording is going",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return q.ask(command.Context(), func(history query.API) error {
				status, err := history.Status(command.Context())
				if err != nil {
					return err
				}
				if q.output.isData() {
					return q.output.printData(status)
				}
				return printStatus(status, &q.moments)
			})
		},
	}
	q.source.register(command)
	q.moments.registerZone(command)
	q.output.register(command)
	return command
}

func printStatus(status *query.Status, moments *momentFlags) error {
	var summary columns
	cluster := status.Cluster
	if status.Server != "" {
		cluster += " (" + status.Server + ")"
	}
	summary.row("Cluster:", cluster)
	summary.row("Recording:", map[bool]string{true: "yes", false: "no"}[status.Recording])
	if status.Revision == 0 {
		summary.row("History:", "empty")
	} else {
		summary.row("History:", fmt.Sprintf("%s to %s (%s)", moments.show(status.From), moments.show(status.To), duration.HumanDuration(status.To.Sub(status.From))))
		summary.row("Revisions:", fmt.Sprintf("%d to %d, timelines built to %d", status.FirstRevision, status.Revision, status.TimelineRevision))
	}
	if nats := status.NATS; nats != nil {
		summary.row("NATS:", strings.TrimSuffix(fmt.Sprintf("%s, published to revision %d: %s", nats.URL, nats.Revision, nats.Problem), ": "))
	}
	summary.row("Disk:", humanize.IBytes(uint64(status.DiskBytes)))
	summary.row("Store:", fmt.Sprintf("%s, epoch %d, format %d", status.ID, status.Epoch, status.Format))
	summary.row("Gaps:", status.GapCount)
	if len(status.Resources) > 0 {
		summary.row()
		summary.row("RESOURCE", "EVENTS", "STATE")
	}
	for _, resource := range status.Resources {
		summary.row(resource.Name, resource.Events, resourceState(resource, status.Recording))
	}
	if err := summary.print(); err != nil || len(status.Gaps) == 0 {
		return err
	}
	shown := status.Gaps[max(0, len(status.Gaps)-shownGaps):]
	text := fmt.Sprintf("\nThe newest %d of %d gaps:\n", len(shown), status.GapCount)
	for _, gap := range shown {
		text += "  " + termtext.Line(query.DescribeGap(gap, moments.zone)) + "\n"
	}
	return writeData([]byte(text))
}

func resourceState(resource query.ResourceStatus, recording bool) string {
	well := map[bool]string{true: "recording", false: "recorded"}[recording]
	var states []string
	for _, source := range resource.Sources {
		state := cmp.Or(source.Problem, well)
		if source.Namespace != "" {
			state = "in " + source.Namespace + ": " + state
		}
		states = append(states, state)
	}
	return cmp.Or(strings.Join(states, "; "), "imported")
}
