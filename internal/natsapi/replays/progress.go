package replays

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	// patience bounds a wait for the server.
	patience = 30 * time.Second
	// absentRetry is how often a paced replay looks for a subscriber.
	absentRetry = 100 * time.Millisecond
)

var errLost = errors.New("the connection to NATS was lost, and messages with it")

// progress sends a progress message as a request. The server then says if
// nobody is subscribed, and a paced replay has an answer to wait for.
func (s *sender) progress(ctx context.Context) error {
	inbox, err := s.conn.SubscribeSync(s.conn.NewInbox())
	if err != nil {
		return s.explain(err)
	}
	defer inbox.Unsubscribe() //nolint:errcheck // It fails only if the connection has gone.
	for paced := s.replay.Plan().Paced; ; {
		request := s.retelling.Progress(s.reached.Revision, s.reached.Time)
		request.Reply = inbox.Subject
		if err := s.send(request); err != nil {
			return err
		}
		if err := s.flush(ctx); err != nil {
			return err
		}
		var answer error
		if paced {
			answer = s.await(ctx, inbox)
		} else {
			// A refusal comes before the answer to the flush.
			_, answer = inbox.NextMsg(0)
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if answer == nil || !paced {
			s.unreported, s.reported = 0, time.Now()
			return s.keepAlive(!errors.Is(answer, nats.ErrNoResponders))
		}
	}
}

// await returns nil for an answer. Otherwise it is time to ask again, in case another subscriber has come.
func (s *sender) await(ctx context.Context, inbox *nats.Subscription) error {
	ctx, cancel := context.WithTimeout(ctx, s.progressEvery)
	defer cancel()
	_, err := inbox.NextMsgWithContext(ctx)
	if err != nil {
		select {
		case <-time.After(absentRetry):
		case <-ctx.Done():
		}
	}
	return err
}

// keepAlive counts a subscriber as a use of the replay, but only while it is on its way
// to its end: a monitor of every subject must not keep a paused one for ever.
func (s *sender) keepAlive(subscribed bool) error {
	reading, err := s.replay.Peek()
	if err == nil && subscribed && (!reading.Paused || s.reached.Revision < reading.Revision) {
		_, err = s.replay.Read()
	}
	return err
}

// flush returns nil once the server has all that was sent.
func (s *sender) flush(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return s.explain(s.conn.FlushWithContext(ctx))
}

func (s *sender) explain(err error) error {
	if !s.conn.IsConnected() || s.conn.Stats().Reconnects != s.reconnects {
		return errLost
	}
	return err
}
