package index

import (
	"io"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/podtape/podtape/replay/internal/codec"
)

// ledgers gathers what one batch adds under each key. Changes come in bursts, and
// an entry in the memtable costs more than all the packing.
type ledgers struct {
	places map[string]int
	// Those from len(places) on are kept only to be used again.
	list   []*keyedLedger
	packed []byte
}

type keyedLedger struct {
	key string
	codec.Ledger
}

// under returns the ledger for a key, given the base of its stamps.
func (l *ledgers) under(at key, revision, nanos int64) *codec.Ledger {
	place, known := l.places[string(at)]
	if !known {
		if place = len(l.places); place == len(l.list) {
			l.list = append(l.list, new(keyedLedger))
		}
		l.list[place].key = string(at)
		l.list[place].Reset(revision, nanos)
		l.places[l.list[place].key] = place
	}
	return &l.list[place].Ledger
}

func (l *ledgers) mergeInto(batch *pebble.Batch) {
	for _, ledger := range l.list[:len(l.places)] {
		l.packed = ledger.Append(append(l.packed[:0], ledger.key...))
		_ = batch.Merge(l.packed[:len(ledger.key)], l.packed[len(ledger.key):], nil) // Only an indexed batch can fail.
	}
	clear(l.places)
}

var ledgerMerger = &pebble.Merger{
	Name: "podtape.ledger",
	Merge: func(_, value []byte) (pebble.ValueMerger, error) {
		return &joining{newer: []string{string(value)}}, nil
	},
}

// joining collects the ledgers under one key.
type joining struct {
	// older is newest first.
	older, newer []string
}

func (j *joining) MergeNewer(value []byte) error {
	j.newer = append(j.newer, string(value))
	return nil
}

func (j *joining) MergeOlder(value []byte) error {
	j.older = append(j.older, string(value))
	return nil
}

func (j *joining) Finish(bool) ([]byte, io.Closer, error) {
	if len(j.older)+len(j.newer) == 1 {
		return []byte(j.newer[0]), nil, nil
	}
	slices.Reverse(j.older)
	joined, err := codec.Join(append(j.older, j.newer...))
	return joined, nil, err
}
