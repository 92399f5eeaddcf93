package feed

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// longestBatch is the server's default limit.
	longestBatch = 1000
	batchBytes   = 4 << 20
	// Below shortestBatch, a round trip for each message costs less than the server's staging of a batch.
	shortestBatch = 16

	// batchTooLarge is the answer of a server that has a lower limit.
	batchTooLarge jetstream.ErrorCode = 10199
)

// send appends messages to the stream, in order.
func (s *Stream) send(ctx context.Context, messages []message) error {
	for len(messages) > 0 {
		length := 1
		if len(messages) >= shortestBatch {
			for size := 0; length < min(len(messages), s.batchLength) && size < batchBytes; length++ {
				size += len(messages[length].data)
			}
		}
		err := s.write(ctx, messages[:length])
		if length > 1 && refusedWith(err, batchTooLarge) {
			s.batchLength = length / 2
			continue
		} else if err != nil {
			return err
		}
		messages = messages[length:]
	}
	return nil
}

// overtaken reports whether a write was refused because the stream no longer ends where it did.
func overtaken(err error) bool {
	return refusedWith(err, jetstream.JSErrCodeStreamWrongLastSequence, jetstream.JSErrCodeStreamWrongLastSequenceConstant)
}

func refusedWith(err error, codes ...jetstream.ErrorCode) bool {
	refusal, refused := errors.AsType[*jetstream.APIError](err)
	return refused && slices.Contains(codes, refusal.ErrorCode)
}

// write appends all the messages or none, and only if the stream still ends at s.sequence.
//
// Several messages go as one atomic batch. To pipeline them, each with its own
// expected sequence, would leave holes: when another message takes the first
// one's sequence, the first is refused and the second then fits.
func (s *Stream) write(ctx context.Context, messages []message) error {
	var batch string
	if len(messages) > 1 {
		batch = rand.Text()
	}
	var out *nats.Msg
	for i, m := range messages {
		out = &nats.Msg{Subject: m.subject, Data: m.data, Header: m.header(s.sequence + uint64(i) + 1)}
		if i == 0 {
			out.Header.Set(jetstream.ExpectedLastSeqHeader, strconv.FormatUint(s.sequence, 10))
		}
		if m.Kind == progressKind {
			out.Header.Set(jetstream.MsgRollup, jetstream.MsgRollupSubject)
		}
		if batch != "" {
			out.Header.Set("Nats-Batch-Id", batch)
			out.Header.Set("Nats-Batch-Sequence", strconv.Itoa(i+1))
		}
		if i < len(messages)-1 {
			if err := s.conn.PublishMsg(out); err != nil {
				return err
			}
		}
	}
	if batch != "" {
		out.Header.Set("Nats-Batch-Commit", "1")
	}
	if err := s.commit(ctx, out); err != nil {
		if messages[0].Kind != progressKind && !overtaken(err) && !refusedWith(err, batchTooLarge) {
			s.unanswered = uint64(len(messages))
		}
		return err
	}
	s.sequence, s.tail = s.sequence+uint64(len(messages)), messages[len(messages)-1].stamp
	return nil
}

func (s *Stream) commit(ctx context.Context, last *nats.Msg) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_, err := s.js.PublishMsg(ctx, last, jetstream.WithRetryAttempts(0))
	return s.explain(err)
}
