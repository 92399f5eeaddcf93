package main

import (
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"time"

	"golang.org/x/term"

	"github.com/podtape/podtape/events"
	"github.com/podtape/podtape/internal/moment"
	"github.com/podtape/podtape/internal/render"
	"github.com/podtape/podtape/internal/termtext"
)

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

func style(zone *time.Location) render.Style {
	width, err := strconv.Atoi(os.Getenv("COLUMNS"))
	if err != nil {
		// In a pipe this fails with 0, which is the default width.
		width, _, _ = term.GetSize(int(os.Stdout.Fd()))
	}
	color := isTerminal(os.Stdout) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
	return render.Style{Color: color, Width: width, Zone: zone}
}

// note writes a line for people, apart from the results.
func note(format string, args ...any) {
	fmt.Fprintln(os.Stderr, termtext.Line(fmt.Sprintf(format, args...)))
}

func warn(message string) { note("warning: %s", message) }

func newLogger(level slog.Level) *slog.Logger {
	return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level}))
}

func describeGap(gap events.Gap, zone *time.Location) string {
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
