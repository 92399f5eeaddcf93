package index

import (
	"encoding/binary"
	"math/bits"
	"strings"

	"github.com/podtape/podtape/replay/internal/fold"
)

// The layout. A text ends in NUL; a number is 8 bytes, big-endian. Values are
// packed by package codec.
//
//	'c'                                        the cursor: the revision that all else is complete up to
//	'd'                                        the trouble.Detector, as it was at or before the cursor
//	'f' rev id                                 nothing; that incident opened or was resolved at rev
//	'i'                                        the Origin, as JSON
//	'k' id rev                                 a trouble.Entry
//	'l' level created                          a pod's life: its length, namespace, name and node
//	'q' level began                            a node's silence, in the same form
//	'v' level opened id                        an incident from its opening to its resolution: its length
//	'n' name namespace member                  nothing; member is "" for a pod of that name, or the
//	                                           name of something that an owner of that name controls
//	's' namespace name 'e' kind uid period     the fold.Reports seen in that period
//	's' namespace name 'o' kind uid time rev   a fold.Standing, each time that it changes
//	's' namespace name 'p' created offset      a chunk: the fold.Pod before revision created+offset,
//	                                           then up to chunkSteps fold.Steps
//
// A pod is known by the revision that created it. All about one name lies
// together, and a workload's names are neighbours, so they share a block.
// Chunks and periods grow by Pebble merges, so nothing is read or rewritten.
//
// An interval that has ended is filed at the level, one byte, for which its length in
// revisions is below 4^level; one that lasts is at openLevel. Those that reach a
// revision therefore begin within 4^level before it, and a window is found by one
// short scan for each level, however long the history.
//
// Only the cursor, the detector and the open intervals ever change. All else is added to, and
// carries its revision, which is how answers are as of one.
const (
	// layout must be raised by any change to the above, or to a packed value.
	layout = 2

	cursorKey   = "c"
	originKey   = "i"
	detectorKey = "d"

	lifeSpace     = 'l'
	silenceSpace  = 'q'
	nameSpace     = 'n'
	subjectSpace  = 's'
	entrySpace    = 'k'
	newsSpace     = 'f'
	incidentSpace = 'v'

	reportTag   = 'e'
	standingTag = 'o'
	podTag      = 'p'

	chunkSteps = 32
	// A period is 2^41 ns, about 37 minutes.
	periodBits = 41
	openLevel  = 0xff
	// maxText is more than a store allows for a name.
	maxText = 2048
)

// key is built by appending, so a key that is extended twice must be clipped first.
type key []byte

func newKey(space byte) key { return append(make(key, 0, 160), space) }

// text tames what only a reference can hold, and no stored name: a NUL, or a great length.
func (k key) text(texts ...string) key {
	for _, text := range texts {
		k = append(append(k, strings.ReplaceAll(text[:min(len(text), maxText)], "\x00", "\x01")...), 0)
	}
	return k
}

func (k key) number(number int64) key { return binary.BigEndian.AppendUint64(k, uint64(number)) }

// at returns a new key, and leaves k as it is.
func (k key) at(number int64) key { return k[:len(k):len(k)].number(number) }

// end is above every key that continues k with a tag, a number or valid text.
func (k key) end() key { return append(k[:len(k):len(k)], 0xff, 0xff) }

// lastNumber returns the number that ends k, not counting skip others.
func (k key) lastNumber(skip int) int64 {
	return int64(binary.BigEndian.Uint64(k[len(k)-8*(skip+1):]))
}

// texts splits what follows the space into count texts, and the rest.
func (k key) texts(count int) []string { return strings.SplitN(string(k[1:]), "\x00", count+1) }

func subjectKey(tag byte, subject fold.Subject) key {
	return append(newKey(subjectSpace).text(subject.Namespace, subject.Name), tag).text(subject.Kind, subject.UID)
}

func livesKey(namespace, name string) key {
	return append(newKey(subjectSpace).text(namespace, name), podTag)
}

func podKey(id PodID) key { return livesKey(id.Namespace, id.Name).number(id.Created) }

func memberKey(name, namespace, member string) key {
	return newKey(nameSpace).text(name, namespace, member)
}

func levelKey(space, level byte) key { return key{space, level} }

func levelOf(length int64) byte { return byte(bits.Len64(uint64(length))+1) / 2 }
