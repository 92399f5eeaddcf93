// Command bench measures podtape beside etcd, on Linux, and prints a Markdown table.
// It fails if a measurement does, such as on a wrong answer, and not for a missed target.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/podtape/podtape/bench/internal/drip"
	"github.com/podtape/podtape/bench/internal/process"
	"github.com/podtape/podtape/bench/internal/report"
	"github.com/podtape/podtape/bench/internal/suite"
	"github.com/podtape/podtape/bench/internal/workload"
)

// leastEvents is enough for a minute of history, which some questions need.
const leastEvents = 10_000

type options struct {
	podtape, etcd, only, scratch, dripScratch, write string
	workload                                         workload.Options
	runs, pods                                       int
}

func main() {
	drip.ServeChild()
	var o options
	flag.StringVar(&o.podtape, "podtape", "bin/podtape", "the podtape `binary`")
	flag.StringVar(&o.etcd, "etcd", "etcd", "the etcd `binary`, or off to measure podtape alone")
	flag.IntVar(&o.workload.Events, "events", 200_000, "the workload's length; the live set is full from about 70,000")
	flag.Uint64Var(&o.workload.Seed, "seed", 1, "the workload's seed")
	flag.IntVar(&o.runs, "runs", 3, "how often each figure is taken")
	flag.IntVar(&o.pods, "pods", 150_000, "the live pods of the largest cluster")
	flag.StringVar(&o.only, "only", strings.Join(groupNames(), ","), "the `groups` of rows to measure")
	flag.StringVar(&o.scratch, "scratch", os.TempDir(), "a `folder` on the disk to measure, with 5 GB free; it is left as it was")
	flag.StringVar(&o.dripScratch, "drip-scratch", "/dev/shm", "a `folder` for the slow drip, which measures no time and is quicker in memory")
	flag.StringVar(&o.write, "write", "", "write the workload to this `file`, and measure nothing")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func groupNames() (names []string) {
	for _, group := range suite.Groups {
		names = append(names, group.Name)
	}
	return names
}

func (o options) check() error {
	for name := range strings.SplitSeq(o.only, ",") {
		if !slices.Contains(groupNames(), name) {
			return fmt.Errorf("--only takes some of %s, and not %q", strings.Join(groupNames(), ","), name)
		}
	}
	switch {
	case flag.NArg() > 0:
		return fmt.Errorf("%q is not a flag", flag.Arg(0))
	case o.workload.Events < leastEvents && o.write == "":
		return fmt.Errorf("--events must be at least %d", leastEvents)
	case min(o.workload.Events, o.runs, o.pods) < 1:
		return errors.New("--events, --runs and --pods must be at least 1")
	}
	return nil
}

func run(ctx context.Context, o options) error {
	if err := o.check(); err != nil {
		return err
	}
	script, err := workload.Load()
	if err != nil {
		return err
	}
	if o.write != "" {
		return script.History(o.workload).Save(o.write)
	}
	scratch, err := os.MkdirTemp(o.scratch, "podtape-bench-")
	if err != nil {
		return err
	}
	s := &suite.Suite{
		Podtape: process.Podtape(o.podtape), Script: script, Workload: o.workload,
		Runs: o.runs, Pods: o.pods, Scratch: scratch, DripScratch: o.dripScratch,
	}
	if o.etcd != "off" {
		s.Etcd = process.Etcd(o.etcd)
	}
	if err = describe(ctx, s); err == nil {
		err = measure(ctx, s, strings.Split(o.only, ","))
		fmt.Print(s.Report.Markdown())
	}
	return errors.Join(err, os.RemoveAll(scratch))
}

// describe notes the machine and the programs, and so finds a missing one at once.
func describe(ctx context.Context, s *suite.Suite) error {
	hardware, err := process.Hardware(s.Scratch)
	if err != nil {
		return err
	}
	programs, err := process.Version(ctx, string(s.Podtape), "version")
	if err != nil {
		return fmt.Errorf("%w; name a podtape binary with --podtape", err)
	}
	if s.Etcd != "" {
		etcd, err := process.Version(ctx, string(s.Etcd), "--version")
		if err != nil {
			return fmt.Errorf("%w; name an etcd binary with --etcd", err)
		}
		programs += "; " + etcd
	}
	s.Report.Note("Hardware: %s. The servers run in turn, with fsync on, and share the cores with their clients.", hardware)
	s.Report.Note("Programs: %s.", programs)
	s.Report.Note("Workload: %s events from seed %d. Runs: %d; a figure is their median, with the least and the greatest. "+
		"A ratio is podtape's figure over the other. Memory is the server's VmHWM.", report.Count(s.Workload.Events), s.Workload.Seed, s.Runs)
	return nil
}

// measure goes on after a group has failed, since the others' rows still hold.
func measure(ctx context.Context, s *suite.Suite, only []string) (failures error) {
	began := time.Now()
	for _, group := range suite.Groups {
		if !slices.Contains(only, group.Name) || ctx.Err() != nil {
			continue
		}
		s.Progress = func(format string, args ...any) {
			fmt.Fprintf(os.Stderr, "%4.0f s  %-8s  %s\n", time.Since(began).Seconds(), group.Name, fmt.Sprintf(format, args...))
		}
		if err := group.Measure(s, ctx); err != nil {
			s.Progress("failed: %v", err)
			s.Report.Note("The group %s FAILED, and some or all of its rows are missing.", group.Name)
			failures = errors.Join(failures, fmt.Errorf("%s: %w", group.Name, err))
		} else {
			s.Progress("done")
		}
	}
	return errors.Join(failures, ctx.Err())
}
