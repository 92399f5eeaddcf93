package query

import (
	"fmt"
	"time"

	"github.com/podtape/podtape/events"
	"github.com/podtape/podtape/internal/moment"
	"github.com/podtape/podtape/replay"
)

// DescribeGap tells people of a gap, and what it cost.
func DescribeGap(gap events.Gap, zone *time.Location) string {
	subject, from, reason := gap.Resource, moment.Format(gap.From, zone), ""
	if gap.Namespace != "" {
		subject += " in " + gap.Namespace
	}
	if gap.Reason != "" {
		reason = " (" + gap.Reason + ")"
	}
	if gap.Kind == events.Open {
		return fmt.Sprintf("open gap: %s have not been recorded since %s%s", subject, from, reason)
	}
	cost := "steps may be missing"
	if gap.Kind == events.Delayed {
		cost = "changes were recorded late"
	}
	return fmt.Sprintf("%s gap: %s from %s to %s: %s%s", gap.Kind, subject, from, moment.Format(gap.To, zone), cost, reason)
}

func (h *held) describeSilence(silence replay.Silence) string {
	return fmt.Sprintf("node %s had not been reporting since %s or earlier, so the status of its pods is stale", silence.Node, h.show(silence.From))
}
