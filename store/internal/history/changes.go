package history

import "github.com/cockroachdb/pebble/v2"

// changes is a Pebble batch that keeps its first error for the end.
type changes struct {
	batch *pebble.Batch
	err   error
}

func (c *changes) note(err error) {
	if c.err == nil {
		c.err = err
	}
}

func (c *changes) set(key, value []byte)         { c.note(c.batch.Set(key, value, nil)) }
func (c *changes) deleteRange(start, end []byte) { c.note(c.batch.DeleteRange(start, end, nil)) }

// extend appends to a key's value, which is what Pebble's default merger does.
func (c *changes) extend(key, more []byte) { c.note(c.batch.Merge(key, more, nil)) }

func (c *changes) commit() error {
	if c.err != nil {
		return c.err
	}
	return c.batch.Commit(pebble.NoSync)
}
