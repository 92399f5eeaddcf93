package feed

import (
	"context"
	"encoding/json"

	"github.com/podtape/podtape/store"
)

// checkpoint ties a sequence to a place, for when age or a purge has removed the
// stream's tail. It is a mark of the store, saved before each progress message.
// So all that we have published since came from the history, and can be counted again:
//
//	sequence   7    8         9      10     the stream's last
//	           pod  progress  event  pod
//	checkpoint {Sequence: 7, Next: progress}: the tail is the second message after 7's.
type checkpoint struct {
	Sequence uint64 `json:"sequence"`
	Tail     stamp  `json:"tail"`
	Next     next   `json:"next"`
}

// next says what we published after a checkpoint, if anything.
type next string

const (
	nextHistory  next = "history"
	nextProgress next = "progress" // One progress message, and then history.
	nextNothing  next = "nothing"
)

// history returns how many of the sequences from one to another, both included,
// we would have filled from the history.
func (c *checkpoint) history(from, to uint64) uint64 {
	if c == nil || c.Next == nextNothing {
		return 0
	}
	if from = max(from, c.Sequence+1); from == c.Sequence+1 && c.Next == nextProgress {
		from++
	}
	return max(to+1, from) - from
}

func (s *Stream) markName() string { return "nats/" + s.instance }

func (s *Stream) save(ctx context.Context, next next) error {
	mark := encode(checkpoint{Sequence: s.sequence, Tail: s.tail, Next: next})
	_, err := s.Store.Append(ctx, store.Batch{Marks: map[string][]byte{s.markName(): mark}})
	return err
}

// checkpoint returns nil if there is none, or the stream has lost what led up to it.
func (s *Stream) checkpoint() *checkpoint {
	var saved checkpoint
	if json.Unmarshal(s.Store.Marks()[s.markName()], &saved) != nil || saved.Sequence > s.sequence {
		return nil
	}
	return &saved
}
