package revlog

import (
	"encoding/binary"
	"fmt"
	"time"

	"github.com/klauspost/compress/s2"

	"github.com/podtape/podtape/events"
	"github.com/podtape/podtape/store/internal/wire"
)

// Batch holds all that is needed to bring a copy of the store one step forward.
type Batch struct {
	// After is the position that the batch continues.
	After Position
	// Events have their final times, and the revisions that follow After.
	Events []events.Event
	// Marks are set, or deleted where the value is empty.
	Marks map[string][]byte
	// Expired, if not 0, is the last revision to be forgotten. It is less than After's.
	Expired int64
}

// End returns the position that the batch reaches.
func (b Batch) End() Position {
	return Position{Index: b.After.Index + 1, Revision: b.After.Revision + int64(len(b.Events))}
}

// encoder reuses its buffers, so a result is valid until the next call.
type encoder struct{ plain, packed []byte }

func (e *encoder) encode(batch Batch) []byte {
	plain := appendPosition(e.plain[:0], batch.After)
	plain = binary.AppendUvarint(plain, uint64(batch.Expired))
	plain = binary.AppendUvarint(plain, uint64(len(batch.Events)))
	for i := range batch.Events {
		event := &batch.Events[i]
		plain = append(plain, byte(wire.FlagsOf(event)))
		plain = binary.AppendVarint(plain, event.Time.UnixNano())
		plain = wire.AppendBytes(plain, event.Key.String())
		plain = wire.AppendBytes(plain, []byte(event.Object))
	}
	for name, value := range batch.Marks {
		plain = wire.AppendBytes(wire.AppendBytes(plain, name), value)
	}
	e.plain, e.packed = plain, s2.Encode(e.packed[:cap(e.packed)], plain)
	return e.packed
}

func decode(packed []byte) (Batch, error) {
	plain, err := s2.Decode(nil, packed)
	if err != nil {
		return Batch{}, fmt.Errorf("%w: %w", wire.ErrDamaged, err)
	}
	fields := wire.Reader{Rest: plain}
	batch := Batch{After: readPosition(&fields), Expired: fields.Uint(), Marks: map[string][]byte{}}
	for left := fields.Uint(); left > 0 && fields.Err() == nil; left-- {
		flags := wire.Flags(fields.Uint())
		batch.Events = append(batch.Events, events.Event{
			Revision: batch.End().Revision + 1,
			Type:     flags.Type(),
			Inferred: flags.Inferred(),
			Late:     flags.Late(),
			Time:     time.Unix(0, fields.Int()).UTC(),
			Key:      wire.ParseKey(string(fields.Bytes())),
			Object:   fields.Bytes(),
		})
	}
	for fields.More() {
		name := string(fields.Bytes())
		batch.Marks[name] = fields.Bytes()
	}
	return batch, fields.Err()
}

func appendPosition(dst []byte, position Position) []byte {
	return binary.AppendUvarint(binary.AppendUvarint(dst, uint64(position.Index)), uint64(position.Revision))
}

func readPosition(fields *wire.Reader) Position {
	return Position{Index: fields.Uint(), Revision: fields.Uint()}
}
