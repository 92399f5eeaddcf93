package etcdapi

import (
	"context"
	"errors"
	"iter"
	"sync/atomic"
	"testing"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/podtape/podtape/events"
	"github.com/podtape/podtape/store"
)

// expiring is a store that cannot read below a horizon. Info learns of the
// horizon when a read fails, as if it had moved while the read was under way.
type expiring struct {
	*store.Store
	horizon int64
	known   atomic.Int64
	// damaged makes the failure a fault: Info goes on claiming every revision.
	damaged bool
}

func (e *expiring) Info() store.Info {
	info := e.Store.Info()
	info.FirstRevision = max(info.FirstRevision, e.known.Load())
	return info
}

func (e *expiring) fail() error {
	if e.damaged {
		return store.ErrDamaged
	}
	e.known.Store(e.horizon)
	return errors.New("expired")
}

func (e *expiring) Get(key events.Key, revision int64) (store.Object, error) {
	if revision < e.horizon {
		return store.Object{}, e.fail()
	}
	return e.Store.Get(key, revision)
}

func (e *expiring) List(ctx context.Context, keys store.Range, revision int64) iter.Seq2[store.Object, error] {
	if revision < e.horizon {
		return func(yield func(store.Object, error) bool) { yield(store.Object{}, e.fail()) }
	}
	return e.Store.List(ctx, keys, revision)
}

func (e *expiring) Watch(ctx context.Context, options store.WatchOptions) iter.Seq2[store.Update, error] {
	if options.From < e.horizon {
		return func(yield func(store.Update, error) bool) { yield(store.Update{}, e.fail()) }
	}
	return e.Store.Watch(ctx, options)
}

// serveExpiring serves ten versions of one pod, of which those from the fifth can be read.
func serveExpiring(t *testing.T, damaged bool) *clientv3.Client {
	s := openStore(t, t.TempDir())
	fill(t, s, 10, 1, 0)
	address, _ := start(t, &expiring{Store: s, horizon: 5, damaged: damaged}, Options{})
	return connect(t, address)
}

func TestARangeBelowTheFirstRevisionIsCompacted(t *testing.T) {
	client, ctx := serveExpiring(t, false), patient(t)
	// The first read meets the horizon, and the second knows of it.
	for _, key := range []string{pods + "p0", "/elsewhere"} {
		if _, err := client.Get(ctx, key, clientv3.WithRev(4)); !errors.Is(err, rpctypes.ErrCompacted) {
			t.Fatalf("%s: got %v", key, err)
		}
	}
	got, err := client.Get(ctx, pods+"p0", clientv3.WithRev(5))
	must(t, err)
	same(t, "the version at the horizon", got.Kvs[0].Version, 5)
}

func TestAWatchBelowTheFirstRevisionIsCompacted(t *testing.T) {
	client, ctx := serveExpiring(t, false), patient(t)
	bystander := client.Watch(ctx, pods+"p0", clientv3.WithRev(11))
	for range 2 {
		responses := client.Watch(ctx, pods+"p0", clientv3.WithRev(4))
		got := <-responses
		if _, open := <-responses; open || !errors.Is(got.Err(), rpctypes.ErrCompacted) || got.CompactRevision != 5 {
			t.Fatalf("got %v with compact revision %d, and open is %t", got.Err(), got.CompactRevision, open)
		}
	}
	must(t, client.RequestProgress(ctx))
	same(t, "the bystander's progress", (<-bystander).Header.GetRevision(), 10)

	got := (<-client.Watch(ctx, pods+"p0", clientv3.WithRev(5), clientv3.WithPrevKV())).Events
	same(t, "the number of events from the horizon", len(got), 6)
	same(t, "the previous revisions", []int64{got[0].PrevKv.GetModRevision(), got[1].PrevKv.GetModRevision()}, []int64{0, 5})
}

func TestDamageIsReportedAndNotRetried(t *testing.T) {
	client, ctx := serveExpiring(t, true), patient(t)
	_, err := client.Get(ctx, pods+"p0", clientv3.WithRev(4))
	same(t, "the range's code", status.Code(err), codes.DataLoss)
	// From 5, only the previous version is out of reach.
	for _, from := range []int64{4, 5} {
		got := <-client.Watch(ctx, pods+"p0", clientv3.WithRev(from), clientv3.WithPrevKV())
		same(t, "the watch's code", status.Code(got.Err()), codes.DataLoss)
	}
}
