package delta

const (
	dictionaryBytes = 128 << 10
	// largestExample keeps one object from taking the room of many.
	largestExample = dictionaryBytes / 4
	// An object becomes an example if its delta is more than this share of it. Few
	// examples make deltas that are alike, and those compress best.
	novelty = 2
)

// Dictionary is a base for objects that have no earlier version: examples of
// their kind, end to end. It only grows, so a delta applies to every later text.
type Dictionary struct {
	text  []byte
	index index
}

// NewDictionary continues a dictionary whose text so far is given.
func NewDictionary(text []byte) *Dictionary {
	d := &Dictionary{text: append([]byte(nil), text...)}
	d.index.reset(dictionaryBytes - 1)
	d.index.cover(d.text, 0, len(d.text))
	return d
}

// Append appends target's delta. If it reports growth, target is now the end of the text.
func (d *Dictionary) Append(dst, target []byte) (_ []byte, grown bool) {
	start, end := len(dst), len(d.text)
	dst = encode(dst, d.text, target, &d.index)
	if (len(dst)-start)*novelty <= len(target) || len(target) > min(largestExample, dictionaryBytes-end) {
		return dst, false
	}
	d.text = append(d.text, target...)
	d.index.cover(d.text, end, len(d.text))
	return appendStep(dst[:start], nil, len(target), end), true
}
