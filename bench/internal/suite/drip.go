package suite

import (
	"context"
	"errors"

	"github.com/podtape/podtape/bench/internal/drip"
	"github.com/podtape/podtape/bench/internal/report"
)

// dripSlowdown spreads 200,000 events over two days.
const dripSlowdown = 145

func (s *Suite) drip(ctx context.Context) error {
	options := s.Workload
	options.Slowdown = dripSlowdown
	stopped := report.Row{Measure: "Slow drip: disk an event, against the same events in bulk", Unit: "bytes", Target: report.RatioAtMost(1.5)}
	s.Progress("importing the slowed workload in bulk")
	err := s.inFolder(func(dir string) error {
		_, err := s.importStream(ctx, dir, s.Script.History(options))
		return errors.Join(err, addDisk(&stopped.Baseline, dir, options.Events))
	})
	if err != nil {
		return err
	}
	s.Progress("dripping it")
	return inFolderUnder(s.DripScratch, func(dir string) error {
		result, err := drip.Run(ctx, drip.Job{Dir: dir, Workload: options})
		if err := errors.Join(err, addDisk(&stopped.Podtape, dir, options.Events)); err != nil {
			return err
		}
		s.Report.Add(stopped, report.Row{
			Measure: "Slow drip: the same just before the last stop, open logs included", Unit: "bytes",
			Podtape: report.Samples{float64(result.OpenBytes) / float64(options.Events)}, Baseline: stopped.Baseline,
		})
		s.Report.Note("Slow drip: the workload slowed %d times, over %.1f simulated hours, 1 to %d events at a time, with a clean restart every %.0f hours "+
			"(%d in all) and no compaction but the store's own. With the marks that the recorder and the NATS publisher would save, that is %s appends. "+
			"The store and timelines are those compiled into the benchmark, with default options, on a simulated clock, with their files under %s.",
			dripSlowdown, result.Simulated.Hours(), drip.MostAtOnce, drip.RestartEvery.Hours(), result.Restarts, report.Count(result.Appends), s.DripScratch)
		return nil
	})
}
