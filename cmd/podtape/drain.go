package main

import (
	"context"
	"fmt"
	"time"
)

// stopDeadline is below the 30 seconds after which Kubernetes kills a pod.
const stopDeadline = 20 * time.Second

// drained runs work, and waits for it no longer than a deadline once ctx has
// ended. Work that is given up ends with the process, as under a kill.
func drained(ctx context.Context, deadline time.Duration, work func() error) error {
	done := make(chan error, 1)
	go func() { done <- work() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-done:
		return err
	case <-time.After(deadline):
		return fmt.Errorf("gave up waiting for a clean stop after %v; all that was stored is safe, and the next start recovers it", deadline)
	}
}
