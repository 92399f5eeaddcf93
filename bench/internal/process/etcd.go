package process

import (
	"context"
	"errors"
	"math"
	"strconv"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
)

// Etcd is the path of an etcd binary.
type Etcd string

// Member is a running etcd, and a client of it.
type Member struct {
	*Process
	Client *clientv3.Client
}

// Serve starts a cluster of one member, calls use once it is ready, and then stops
// it. Its limits are raised out of the way, and it syncs as it does by default.
func (e Etcd) Serve(ctx context.Context, dir string, use func(Member) error) error {
	addresses, err := freeAddresses(2)
	if err != nil {
		return err
	}
	clients, peers := "http://"+addresses[0], "http://"+addresses[1]
	running, err := start(ctx, nil, string(e), "--data-dir", dir, "--log-level", "error",
		"--listen-client-urls", clients, "--advertise-client-urls", clients,
		"--listen-peer-urls", peers, "--initial-advertise-peer-urls", peers, "--initial-cluster", "default="+peers,
		"--quota-backend-bytes", strconv.Itoa(32<<30), "--max-txn-ops", "4096", "--max-request-bytes", strconv.Itoa(64<<20))
	if err != nil {
		return err
	}
	if err := running.awaitReady(ctx, clients+"/health"); err != nil {
		return err
	}
	err = Connect(addresses[0], func(client *clientv3.Client) error { return use(Member{running, client}) })
	return errors.Join(err, running.Stop())
}

// Connect calls use with a client of the etcd API at an address, whoever serves it.
func Connect(address string, use func(*clientv3.Client) error) error {
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{address}, Logger: zap.NewNop(), MaxCallSendMsgSize: math.MaxInt32})
	if err != nil {
		return err
	}
	defer client.Close() //nolint:errcheck // It reports its own cancellation.
	return use(client)
}
