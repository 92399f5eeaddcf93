package codec

import (
	"encoding/binary"
	"errors"
)

// ErrMalformed means that bytes are not what a Codec wrote.
var ErrMalformed = errors.New("a record is malformed")

// Ledger is a list of records in three columns. Texts repeat from one list to the
// next and stamps never do, so apart they compress far better than interleaved.
//
// Packed, it is the lengths of the stamps and of the numbers, and then the columns.
type Ledger struct {
	Numbers, Texts Codec

	stamps Codec
	// Each stamp is stored as its distance from the one before.
	revision, nanos int64
}

// Reset empties a ledger for writing. Its first stamp counts from a base, which
// must be the same for reading it, and for all the ledgers that are joined to it.
func (l *Ledger) Reset(revision, nanos int64) {
	emptied := func(c *Codec) Codec { return Codec{Out: c.Out[:0]} }
	*l = Ledger{emptied(&l.Numbers), emptied(&l.Texts), emptied(&l.stamps), revision, nanos}
}

// ReadLedger returns a ledger that fills fields from packed.
func ReadLedger(packed string, revision, nanos int64) Ledger {
	rest := Reading(packed, 0)
	stampBytes, numberBytes := rest.Length(0), rest.Length(0)
	stamps, numbers := rest.take(stampBytes), rest.take(numberBytes)
	return Ledger{Reading(numbers, 0), rest, Reading(stamps, 0), revision, nanos}
}

// Stamp begins a record.
func (l *Ledger) Stamp(revision, nanos *int64) {
	l.stamps.ascent(revision, l.revision)
	l.stamps.ascent(nanos, l.nanos)
	l.revision, l.nanos = *revision, *nanos
}

// More reports whether a record is left to read.
func (l *Ledger) More() bool { return l.stamps.More() && !l.Bad() }

// Bad reports whether the input was malformed.
func (l *Ledger) Bad() bool { return l.stamps.bad || l.Numbers.bad || l.Texts.bad }

// Append appends the packed form of what has been written.
func (l *Ledger) Append(packed []byte) []byte {
	packed = binary.AppendVarint(binary.AppendVarint(packed, int64(len(l.stamps.Out))), int64(len(l.Numbers.Out)))
	return append(append(append(packed, l.stamps.Out...), l.Numbers.Out...), l.Texts.Out...)
}

// Join returns one packed ledger with the records of several.
func Join(parts []string) ([]byte, error) {
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	var joined Ledger
	joined.stamps.Out, joined.Texts.Out = make([]byte, 0, 16*len(parts)), make([]byte, 0, size)
	for _, packed := range parts {
		part := ReadLedger(packed, 0, 0)
		for part.More() {
			var revision, nanos int64
			part.Stamp(&revision, &nanos)
			joined.Stamp(&revision, &nanos)
		}
		if part.Bad() {
			return nil, ErrMalformed
		}
		joined.Numbers.Out, joined.Texts.Out = append(joined.Numbers.Out, part.Numbers.in...), append(joined.Texts.Out, part.Texts.in...)
	}
	return joined.Append(make([]byte, 0, size)), nil
}
