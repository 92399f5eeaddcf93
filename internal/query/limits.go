package query

import (
	"cmp"
	"sync"
	"time"
)

const (
	// TimeLimit is how long a server works on one question. Watches, exports, imports and upkeep have none.
	TimeLimit = 2 * time.Minute
	// DefaultWatcherLimit is how many watchers all transports together may hold.
	DefaultWatcherLimit = 10_000
)

// ErrTooSlow is the cause with which a question's context ends at TimeLimit.
var ErrTooSlow = fail(TooSlow, "the question was given up after %.0f minutes, which is the limit: "+
	"narrow its window or its selection, or see in podtape status whether the timelines are still being built", TimeLimit.Minutes())

// AdmitWatcher counts a watcher until leave is called, or refuses it as Busy.
func (s *Service) AdmitWatcher() (leave func(), err error) {
	limit := int64(cmp.Or(s.WatcherLimit, DefaultWatcherLimit))
	for {
		open := s.watchers.Load()
		if open >= limit {
			return nil, fail(Busy, "%d watchers are open, which is the limit: close some, and try again", limit)
		}
		if s.watchers.CompareAndSwap(open, open+1) {
			return sync.OnceFunc(func() { s.watchers.Add(-1) }), nil
		}
	}
}

// OpenWatchers counts those of HTTP, the Kubernetes API and the etcd API.
func (s *Service) OpenWatchers() int { return int(s.watchers.Load()) }

// OpenReplays counts the replays that are running or holding their last state.
func (s *Service) OpenReplays() int { return s.Replays.Count() }
