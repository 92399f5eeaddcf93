package natsapi

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/goleak"

	"github.com/podtape/podtape/events"
	"github.com/podtape/podtape/internal/query"
	"github.com/podtape/podtape/replay"
	"github.com/podtape/podtape/store"
)

const (
	streamName = "PODTAPE_default"
	patience   = time.Minute
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t testing.TB, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%.3000s", what, diff)
	}
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// journal collects what is logged.
type journal struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (j *journal) Write(line []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.Write(line)
}

func (j *journal) String() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.String()
}

// rig is a history, and its bridge across restarts.
type rig struct {
	Options
	*Bridge
	t   testing.TB
	log journal
	// stop ends the bridge, if one is running.
	stop func()
	// pods counts the pod events that grow has made.
	pods int
}

// newRig uses the embedded server if url is "".
func newRig(t testing.TB, url string) *rig {
	r := &rig{t: t, stop: func() {}}
	r.Options = Options{URL: url, Listen: "127.0.0.1:0", Dir: t.TempDir(), progressEvery: 20 * time.Millisecond}
	r.Logger = slog.New(slog.NewTextHandler(&r.log, nil))
	r.openStore(t.TempDir())
	return r
}

func (r *rig) openStore(dir string) {
	history, err := store.Open(dir, store.Options{})
	check(r.t, err)
	timelines, err := replay.Open(history, filepath.Join(dir, "timelines"), replay.Options{})
	check(r.t, err)
	r.Service = &query.Service{Store: history, Timelines: timelines, Dir: dir}
	r.t.Cleanup(func() {
		r.stop()
		check(r.t, timelines.Close())
		check(r.t, history.Close())
		if r.t.Failed() {
			r.t.Log(r.log.String())
		}
	})
}

func (r *rig) start() {
	r.t.Helper()
	bridge, err := Start(context.Background(), r.Options)
	check(r.t, err)
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- bridge.Run(ctx) }()
	r.Bridge, r.stop = bridge, sync.OnceFunc(func() {
		cancel()
		check(r.t, <-ended)
		check(r.t, bridge.Close())
	})
}

// kill stops the bridge and takes back what it saved on its way out.
func (r *rig) kill() {
	r.t.Helper()
	marks := r.Service.Store.Marks()
	r.stop()
	_, err := r.Service.Store.Append(context.Background(), store.Batch{Marks: marks})
	check(r.t, err)
}

func (r *rig) append(list ...events.Event) {
	r.t.Helper()
	_, err := r.Service.Store.Append(context.Background(), store.Batch{Events: list})
	check(r.t, err)
}

// grow appends pod events. Each begins a state, and every fifth also deletes its pod.
func (r *rig) grow(count int) {
	r.t.Helper()
	var list []events.Event
	for range count {
		life, step := r.pods/5, r.pods%5
		event := pod("shop", fmt.Sprint("web-", life), fmt.Sprintf(`{"phase":"Running","reason":"Step%d"}`, step))
		if step == 4 {
			event.Type = events.Deleted
		}
		list, r.pods = append(list, event), r.pods+1
	}
	r.append(list...)
}

func pod(namespace, name, status string) events.Event {
	return events.Event{Object: fmt.Appendf(nil,
		`{"kind":"Pod","apiVersion":"v1","metadata":{"namespace":%q,"name":%q,"uid":%[2]q},"spec":{"containers":[{"name":"app"}]},"status":%s}`,
		namespace, name, status)}
}

func configMap(name string, size int) events.Event {
	return events.Event{Object: fmt.Appendf(nil,
		`{"kind":"ConfigMap","apiVersion":"v1","metadata":{"namespace":"shop","name":%q},"data":{"a":"<%s>"}}`, name, strings.Repeat("x", size))}
}

func (r *rig) awaitPublished() {
	r.t.Helper()
	eventually(r.t, "the history to be published", func() bool { return r.State() == State{Revision: r.Service.Store.Revision()} })
}

func (r *rig) awaitProblem(text string) {
	r.t.Helper()
	eventually(r.t, "the problem "+text, func() bool { return strings.Contains(r.State().Problem, text) })
}

// places returns those of the history's messages from a revision on, for a history without gaps.
func (r *rig) places(from int64) (places []string) {
	r.t.Helper()
	for change, err := range r.Service.Store.Events(context.Background(), from, r.Service.Store.Revision(), nil) {
		check(r.t, err)
		transitions, err := r.Service.Timelines.Transitions(context.Background(), []store.Change{change})
		check(r.t, err)
		places = append(places, fmt.Sprintf("1/%d/event/0", change.Revision))
		for index := range transitions {
			places = append(places, fmt.Sprintf("1/%d/pod/%d", change.Revision, index))
		}
		incidents, err := r.Service.Timelines.IncidentUpdates(context.Background(), change.Revision, change.Revision)
		check(r.t, err)
		for index := range incidents {
			places = append(places, fmt.Sprintf("1/%d/incident/%d", change.Revision, index))
		}
	}
	return places
}

// broker is a server apart from podtape, on one port and folder across restarts.
type broker struct {
	*server.Server
	t       testing.TB
	options *server.Options
}

func newBroker(t testing.TB, adjust ...func(*server.Options)) *broker {
	b := &broker{t: t, options: &server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, NoLog: true,
		JetStream: true, StoreDir: t.TempDir(), JetStreamMaxStore: 1 << 40, JetStreamMaxMemory: 1 << 30,
	}}
	for _, f := range adjust {
		f(b.options)
	}
	b.start()
	b.options.Port = b.Addr().(*net.TCPAddr).Port
	t.Cleanup(b.stop)
	return b
}

func (b *broker) start() {
	b.t.Helper()
	var err error
	b.Server, err = server.NewServer(b.options.Clone())
	check(b.t, err)
	if b.Start(); !b.ReadyForConnections(patience) {
		b.t.Fatal("nats-server did not start")
	}
}

func (b *broker) stop() {
	b.Shutdown()
	b.WaitForShutdown()
}

func (b *broker) url() string { return fmt.Sprint("nats://127.0.0.1:", b.options.Port) }

// subscriber reads the stream as a client does, and remembers all that it has had.
type subscriber struct {
	*nats.Conn
	t        testing.TB
	js       jetstream.JetStream
	sequence uint64
	had      []jetstream.Msg
}

func subscribe(t testing.TB, url string, options ...nats.Option) *subscriber {
	t.Helper()
	conn, err := nats.Connect(url, append(options, nats.ReconnectWait(10*time.Millisecond), nats.MaxReconnects(-1), nats.DisconnectErrHandler(func(*nats.Conn, error) {}))...)
	check(t, err)
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	check(t, err)
	return &subscriber{Conn: conn, t: t, js: js}
}

func (s *subscriber) stream() jetstream.Stream {
	s.t.Helper()
	eventually(s.t, "a connection", s.IsConnected)
	stream, err := s.js.Stream(context.Background(), streamName)
	check(s.t, err)
	return stream
}

// read takes what is new in the stream.
func (s *subscriber) read() *subscriber {
	s.t.Helper()
	stream := s.stream()
	last := stream.CachedInfo().State.LastSeq
	consumer, err := stream.CreateConsumer(context.Background(), jetstream.ConsumerConfig{
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: s.sequence + 1,
		AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: 1,
	})
	check(s.t, err)
	for pending := consumer.CachedInfo().NumPending; pending > 0 && s.sequence < last; {
		batch, err := consumer.Fetch(int(min(pending, 1000)), jetstream.FetchMaxWait(time.Second))
		check(s.t, err)
		for message := range batch.Messages() {
			metadata, err := message.Metadata()
			check(s.t, err)
			s.had, s.sequence, pending = append(s.had, message), metadata.Sequence.Stream, metadata.NumPending
		}
		check(s.t, batch.Error())
	}
	check(s.t, stream.DeleteConsumer(context.Background(), consumer.CachedInfo().Name))
	return s
}

// of returns the messages whose subjects begin with a text, after the prefix.
func (s *subscriber) of(beginning string) (messages []jetstream.Msg) {
	for _, message := range s.had {
		if strings.HasPrefix(message.Subject(), "podtape.default."+beginning) {
			messages = append(messages, message)
		}
	}
	return messages
}

// places returns those of podtape's messages, and checks that no progress ran ahead of them.
func (s *subscriber) places() (places []string) {
	s.t.Helper()
	var epoch, revision int
	promised := map[int]int{}
	for _, message := range s.had {
		place := message.Headers().Get("Podtape-Place")
		if _, err := fmt.Sscanf(place, "%d/%d/", &epoch, &revision); err != nil || strings.HasSuffix(message.Subject(), "intruder") {
			continue
		}
		if strings.Contains(place, "progress") {
			promised[epoch] = revision
		} else if places = append(places, place); revision <= promised[epoch] {
			s.t.Fatalf("%s came after progress to %d", place, promised[epoch])
		}
	}
	return places
}
