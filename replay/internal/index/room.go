package index

import (
	"fmt"
	"math"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/podtape/podtape/store"
)

// Pebble ends the process if it cannot write its manifest, and waits for ever
// if it cannot flush. So nothing is begun that the disk may not hold.
const (
	// leastFree holds what the memtables do, compressed. It is far below a store's
	// own floor, so that all which was appended is still folded.
	leastFree = 2 << 20
	// roomEvery is how many bytes may be committed on one look at the disk.
	roomEvery = 64 << 10
)

var errNoRoom = fmt.Errorf("%w, and the timelines wait for room", store.ErrDiskFull)

// freeBytes takes a disk that cannot be measured to have room.
func freeBytes(dir string) int64 {
	usage, err := vfs.Default.GetDiskUsage(dir)
	if err != nil {
		return math.MaxInt64
	}
	return int64(min(usage.AvailBytes, math.MaxInt64))
}

// HasRoom reports whether a database can be written.
func (f *Folder) HasRoom() bool { return f.fits(0) }

func (f *Folder) fits(bytes int64) bool { return f.Free()-bytes >= leastFree }
