package suite

import (
	"context"
	"fmt"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/podtape/podtape/bench/internal/etcdload"
	"github.com/podtape/podtape/bench/internal/process"
	"github.com/podtape/podtape/bench/internal/reads"
	"github.com/podtape/podtape/bench/internal/report"
)

const (
	checkpoints = 20
	warmUpGets  = 200
	timedGets   = 3000
)

// readings has a sample of each figure for each run, and the server's one peak.
type readings struct{ get, getP99, list, catchUp, memory report.Samples }

func (s *Suite) reads(ctx context.Context) error {
	if err := s.ensureStore(ctx); err != nil {
		return err
	}
	if err := s.chooseShape(ctx); err != nil {
		return err
	}
	model := reads.NewModel(s.events(), checkpoints)
	var podtape, etcd readings
	err := s.withClient(ctx, func(server *process.Server, client *clientv3.Client) error {
		return s.read(ctx, "podtape", server.Process, reads.Reader{Model: model, Client: client, Revisions: model.Checkpoints}, &podtape)
	})
	if err != nil {
		return fmt.Errorf("podtape: %w", err)
	}
	err = s.withEtcd(ctx, func(member process.Member, _ string) error {
		s.Progress("loading etcd, with a pause at each checkpoint")
		reader, done := reads.Reader{Model: model, Client: member.Client}, int64(0)
		for _, next := range append(slices.Clone(model.Checkpoints), int64(s.Workload.Events)) {
			revision, err := etcdload.Prepare(s.events()[done:next], s.shape).Write(ctx, member.Client)
			if err != nil {
				return err
			}
			reader.Revisions, done = append(reader.Revisions, revision), next
		}
		return s.read(ctx, "etcd", member.Process, reader, &etcd)
	})
	if err != nil {
		return fmt.Errorf("etcd: %w", err)
	}
	noSlower := s.againstEtcd(report.RatioAtMost(1))
	s.Report.Add(
		report.Row{Measure: "Peak resident memory during queries", Unit: "MiB", Podtape: podtape.memory, Etcd: etcd.memory, Target: report.AtMost(256)},
		report.Row{Measure: "One pod at a past revision, median", Unit: "ms", Podtape: podtape.get, Etcd: etcd.get, Target: noSlower},
		report.Row{Measure: "One pod at a past revision, p99", Unit: "ms", Podtape: podtape.getP99, Etcd: etcd.getP99, Target: noSlower},
		report.Row{
			Measure: fmt.Sprintf("All pods (%s) at a past revision", report.Count(model.Pods())), Unit: "ms",
			Podtape: podtape.list, Etcd: etcd.list, Target: noSlower,
		},
		report.Row{
			Measure: "A watcher catching up from revision 1", Unit: "events/s",
			Podtape: podtape.catchUp, Etcd: etcd.catchUp, Target: s.againstEtcd(report.RatioAtLeast(3)),
		},
	)
	s.Report.Note("Reads: a run is %s gets of random pods, %d lists and one catch-up, through the same clientv3 code, with NATS off. "+
		"They are at %[2]d checkpoints in the history's second half. etcd is loaded once more for them, with all writers stopping at each "+
		"checkpoint, which pairs one of its revisions with one of podtape's. Every key, version and value is checked against the workload, "+
		"and so is each key's order in the catch-up. etcd's peak includes that load, its mapped file and its large catch-up responses.",
		report.Count(timedGets), checkpoints)
	return nil
}

func (s *Suite) read(ctx context.Context, name string, server *process.Process, reader reads.Reader, into *readings) error {
	settle()
	if _, err := reader.Gets(ctx, warmUpGets, 0); err != nil {
		return err
	}
	for run := range uint64(s.Runs) {
		gets, err := reader.Gets(ctx, timedGets, run+1)
		if err != nil {
			return err
		}
		lists, err := reader.Lists(ctx, run)
		if err != nil {
			return err
		}
		into.get.Add(gets.Median())
		into.getP99.Add(gets.P99())
		into.list.Add(lists.Median())
		s.Progress("run %d: %s took %s ms a get and %s ms a list", run+1, name, report.Number(gets.Median()), report.Number(lists.Median()))
	}
	// These come last, so that no get waits while the garbage of a catch-up is collected.
	for run := range s.Runs {
		settle()
		elapsed, err := reader.CatchUp(ctx)
		if err != nil {
			return err
		}
		into.catchUp.AddRate(s.Workload.Events, elapsed)
		s.Progress("run %d: %s caught up at %s events/s", run+1, name, report.Number(into.catchUp[run]))
	}
	into.memory.AddSize(server.Peak())
	return nil
}

// withClient serves the shared store, and calls use with a client of its etcd API.
func (s *Suite) withClient(ctx context.Context, use func(*process.Server, *clientv3.Client) error) error {
	return s.Podtape.Serve(ctx, process.ServeOptions{Dir: s.store}, func(server *process.Server) error {
		return process.Connect(server.Etcd, func(client *clientv3.Client) error { return use(server, client) })
	})
}
