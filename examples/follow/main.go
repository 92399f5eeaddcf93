// Command follow rebuilds a cluster's pods as they were at a moment, and then
// keeps them current from podtape's NATS stream. docs/subscribing.md explains it.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"

	"github.com/nats-io/nats.go"

	"github.com/podtape/podtape/events"
)

func main() {
	url := flag.String("url", "nats://127.0.0.1:9472", "the NATS server")
	cluster := flag.String("cluster", "default", "the cluster's name in podtape")
	at := flag.String("at", "", "the moment to begin at, such as rev:1234 or 10m (default now)")
	flag.Parse()
	if err := run(*url, *cluster, *at); err != nil {
		log.Fatal(err)
	}
}

func run(url, cluster, at string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	conn, err := nats.Connect(url, nats.MaxReconnects(-1))
	if err != nil {
		return err
	}
	defer conn.Close()

	m := &mirror{conn: conn, cluster: cluster, pods: map[events.Key]json.RawMessage{}}
	if err := m.load(ctx, at); err != nil {
		return err
	}
	show := func() { fmt.Printf("revision %d: %d pods\n", m.revision, len(m.pods)) }
	show()
	if err := m.follow(ctx, show); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}
