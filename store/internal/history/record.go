package history

import (
	"encoding/binary"
	"encoding/json"

	"github.com/podtape/podtape/events"
	"github.com/podtape/podtape/store/internal/delta"
	"github.com/podtape/podtape/store/internal/wire"
)

// form says how a record holds its version.
type form byte

const (
	// whole holds the create revision, the version number and the object.
	whole form = iota
	// edited holds a delta against the record before it under the same path.
	edited
	// carried opens a segment for an object alive at its start. It holds
	// nothing: the version is in the segment of the revision in its key.
	carried
)

func header(f form, flags wire.Flags) byte { return byte(f)<<wire.FlagBits | byte(flags) }

func splitRecord(record []byte) (form, wire.Flags, []byte, error) {
	if len(record) == 0 || form(record[0]>>wire.FlagBits) > carried {
		return 0, 0, nil, wire.ErrDamaged
	}
	return form(record[0] >> wire.FlagBits), wire.Flags(record[0]), record[1:], nil
}

// Version is one stored version of an object.
type Version struct {
	Revision, CreateRevision int64
	// Number counts the object's versions from 1. A deletion takes a number too.
	Number int64
	Flags  wire.Flags
	Object json.RawMessage
}

func (v Version) deleted() bool { return v.Flags.Type() == events.Deleted }

func appendWhole(dst []byte, v Version) []byte {
	dst = append(dst, header(whole, v.Flags))
	dst = binary.AppendUvarint(dst, uint64(v.Revision-v.CreateRevision))
	dst = binary.AppendUvarint(dst, uint64(v.Number))
	return append(dst, v.Object...)
}

// next decodes the whole or edited record that follows v, with its object in buffer.
func (v Version) next(buffer []byte, revision int64, record []byte) (Version, error) {
	form, flags, body, err := splitRecord(record)
	switch {
	case err != nil:
		return v, err
	case form == whole:
		fields := wire.Reader{Rest: body}
		v = Version{Revision: revision, CreateRevision: revision - fields.Uint(), Number: fields.Uint(), Flags: flags, Object: buffer}
		v.Object = append(v.Object, fields.Rest...)
		return v, fields.Err()
	case form == edited && v.Object != nil:
		if buffer == nil {
			buffer = make([]byte, 0, len(v.Object)+len(body))
		}
		object, err := delta.Apply(buffer, v.Object, body)
		return Version{revision, v.CreateRevision, v.Number + 1, flags, object}, err
	}
	return v, wire.ErrDamaged
}
