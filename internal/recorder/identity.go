package recorder

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/podtape/podtape/internal/coverage"
)

var errOtherCluster = errors.New("the store holds another cluster's history")

// authorityOf returns a digest of the certificate authority, or "" without one.
func authorityOf(config *rest.Config) (string, error) {
	authority := config.CAData
	if len(authority) == 0 && config.CAFile != "" {
		var err error
		if authority, err = os.ReadFile(config.CAFile); err != nil {
			return "", err
		}
	}
	if len(authority) == 0 {
		return "", nil
	}
	return fmt.Sprintf("%x", sha256.Sum256(authority)), nil
}

// clusterUID returns kube-system's UID, or "" if this user may not read it.
func (c *client) clusterUID(ctx context.Context) (string, error) {
	const path = "/api/v1/namespaces/kube-system"
	var namespace metav1.PartialObjectMetadata
	err := c.get(ctx, path, &namespace)
	if apierrors.IsForbidden(err) {
		// A starting API server forbids everything until it has loaded its roles.
		// Its 403 counts only once it grants discovery, which every user has.
		if err := c.get(ctx, "/api", &metav1.APIVersions{}); err != nil {
			return "", err
		}
		if err = c.get(ctx, path, &namespace); apierrors.IsForbidden(err) {
			return "", nil
		}
	}
	return string(namespace.UID), err
}

// gate is the latest check of the cluster, which all sources share. So a server
// that is down is reported once and tried at one pace, however many they are.
type gate struct {
	// mu is held throughout a check, and taken before the journal's lock.
	mu      sync.Mutex
	trouble outage
	// err answers all who asked before valid.
	err   error
	valid time.Time
}

// checkCluster makes sure that the server is the store's cluster, by a request
// that begins after this call.
func (r *Recorder) checkCluster(ctx context.Context) error {
	asked, g := time.Now(), &r.gate
	g.mu.Lock()
	defer g.mu.Unlock()
	if asked.Before(g.valid) {
		return g.err
	}
	g.valid = time.Now()
	uid, err := r.client.clusterUID(ctx)
	if err == nil {
		g.trouble, g.err = outage{}, r.adopt(uid)
		return g.err
	}
	if g.trouble.add(err, r.pace) && ctx.Err() == nil {
		r.log.Warn("cannot reach the cluster; retrying", "server", r.client.server.Redacted(), "problem", problemOf(err))
	}
	g.err, g.valid = sharedError{err}, time.Now().Add(g.trouble.delay)
	return g.err
}

// adopt notes a cluster's identity in a new store, or in its own. Any other
// cluster ends the recording.
func (r *Recorder) adopt(uid string) error {
	seen := coverage.Cluster{UID: uid, Authority: r.authority, Server: r.client.server.Redacted()}
	return r.journal.update(func(entry *entry) error {
		held := r.cluster
		if held.Known() && !held.Same(seen) {
			return r.journal.fail(fmt.Errorf("%w: it was recorded from %s, and this is %s; use another --data, or --no-record to only read it",
				errOtherCluster, describe(held), describe(seen)))
		}
		seen.Name, seen.UID = held.Name, cmp.Or(seen.UID, held.UID)
		if seen != held {
			r.cluster = seen
			entry.marks.SetCluster(seen)
		}
		return nil
	})
}

func describe(cluster coverage.Cluster) string {
	switch {
	case cluster.UID != "":
		return fmt.Sprintf("%s (kube-system UID %s)", cluster.Server, cluster.UID)
	case cluster.Authority != "":
		return fmt.Sprintf("%s (certificate authority %.12s)", cluster.Server, cluster.Authority)
	}
	return cluster.Server
}
