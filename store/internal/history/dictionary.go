package history

import (
	"bytes"
	"strings"
	"sync"
)

// dictionaries caches the dictionaries last read, so that one object does not cost a copy of one.
type dictionaries struct {
	mu     sync.Mutex
	cached map[dictionaryName]dictionary
	bytes  int
}

const cachedDictionaryBytes = 4 << 20

type dictionaryName struct {
	segment  int
	resource string
}

type dictionary struct {
	text []byte
	// revision is how far the history was when it was read. It may have grown since.
	revision int64
}

// dictionary returns the base for a segment's whole record of a path and revision.
func (r *Reader) dictionary(segment int, path string, revision int64) ([]byte, error) {
	resource, _, _ := strings.Cut(path, "/")
	if revision < r.State.Segments[segment].Start {
		return nil, nil // A base stands alone.
	}
	d := &r.db.dictionaries
	d.mu.Lock()
	cached := d.cached[dictionaryName{segment, resource}]
	d.mu.Unlock()
	if cached.revision >= revision {
		return cached.text, nil
	}
	r.sideKey = partKey(r.sideKey[:0], segment, dictionaryPart, resource)
	text, err := r.lookUp(r.sideKey)
	if err != nil {
		return nil, err
	}
	text = bytes.Clone(text)
	d.mu.Lock()
	defer d.mu.Unlock()
	// Each counts for something, so that empty ones are not kept without end.
	if d.bytes += len(text) + 1<<10; d.cached == nil || d.bytes > cachedDictionaryBytes {
		d.cached, d.bytes = map[dictionaryName]dictionary{}, len(text)
	}
	d.cached[dictionaryName{segment, strings.Clone(resource)}] = dictionary{text, r.State.Position.Revision}
	return text, nil
}
