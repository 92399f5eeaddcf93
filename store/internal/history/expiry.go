package history

import (
	"context"
	"encoding/binary"
	"errors"

	"github.com/podtape/podtape/store/internal/delta"
)

// Drop deletes the segments whose events have all expired, and gives their disk
// back. Readers and the writer go on meanwhile. One goroutine may call it at a time.
func (db *DB) Drop(ctx context.Context, current func() *State) error {
	state := current()
	first := state.SegmentOf(state.Expired + 1)
	if first <= db.first {
		return nil
	}
	// Bases are not read until the segments before them are gone, so a crash here costs only the work.
	for start, more := "", true; more; more = start != "" {
		err := db.Read(current, func(r *Reader) (err error) {
			start, err = r.writeBases(first, start)
			return err
		})
		if err := errors.Join(err, ctx.Err()); err != nil {
			return err
		}
	}
	write := changes{batch: db.pebble.NewBatch()}
	defer write.batch.Close() //nolint:errcheck // Closing only recycles its memory.
	write.set([]byte(firstKey), binary.AppendUvarint(nil, uint64(first)))
	write.deleteRange(segmentKey(nil, db.first), segmentKey(nil, first))
	lastNames := nameGroupKey(nil, first)
	if first/nameGroup > db.first/nameGroup {
		write.deleteRange(nameGroupKey(nil, db.first), lastNames)
	}
	db.dropping.Lock()
	err := write.commit()
	if err == nil {
		db.first = first
	}
	db.dropping.Unlock()
	if err != nil {
		return err
	}
	return errors.Join(db.Merge(ctx, 0, first+1), db.compact(ctx, []byte{nameIndex}, lastNames))
}

// writeBases copies a page of what a segment carries into it, and returns the start of the next.
func (r *Reader) writeBases(segment int, start string) (next string, err error) {
	write := changes{batch: r.db.pebble.NewBatch()}
	defer write.batch.Close() //nolint:errcheck // Closing only recycles its memory.
	var key, body, record []byte
	err = r.eachAlive(segment, start, "", r.State.Segments[segment].Start-1, func(path string, c, last chain) bool {
		if write.batch.Len() >= pageBytes/4 {
			next = path
			return false
		}
		version, err := r.versionAt(path, c, last)
		if write.note(err); err != nil {
			return false
		}
		body = delta.AppendLiteral(appendNumbers(body[:0], version), version.Object)
		key, record = baseKey(key[:0], segment, path, version.Revision), appendRecord(record[:0], 0, whole, version.Flags, body)
		write.set(key, record)
		return true
	})
	if err != nil {
		return "", err
	}
	return next, write.commit()
}

// SegmentBytes estimates a segment's size on disk.
func (db *DB) SegmentBytes(segment int) (int64, error) {
	size, err := db.pebble.EstimateDiskUsage(segmentKey(nil, segment), segmentKey(nil, segment+1))
	return int64(size), err
}
