// Package scan walks JSON once, in place, and skips whatever is not asked for.
//
// It exists for speed: gjson passes over a nested value once for each level,
// and jsontext validates all that it skips, which the store has already done.
// On invalid JSON a Cursor returns nonsense, but ends and does not panic.
package scan

import (
	"strconv"
	"strings"
	"time"
	"unsafe"

	"github.com/tidwall/gjson"
)

// Cursor stands before a JSON value. Each method consumes that value, and
// treats one of another type as empty.
type Cursor struct {
	text string
	at   int
}

// Over returns a cursor whose strings share document's memory.
func Over(document []byte) Cursor {
	return OverText(unsafe.String(unsafe.SliceData(document), len(document)))
}

// OverText is Over for a string.
func OverText(document string) Cursor { return Cursor{text: document} }

// Fields yields each key of an object, with the cursor before its value.
// After a break the cursor is of no more use.
func (c *Cursor) Fields(yield func(key string) bool) {
	for more := c.enter('{'); more && c.another(); {
		key := c.Text()
		c.peek()
		start := c.at
		if !yield(key) {
			return
		}
		if c.at == start {
			c.Raw()
		}
	}
}

// Objects yields once for each object in an array, with the cursor before it.
func (c *Cursor) Objects(yield func() bool) {
	for more := c.enter('['); more && c.another(); {
		start := c.at
		if c.IsObject() && !yield() {
			return
		}
		if c.at == start {
			c.Raw()
		}
	}
}

// IsObject looks at the value without consuming it.
func (c *Cursor) IsObject() bool { return c.peek() == '{' }

// Text returns a string.
func (c *Cursor) Text() string {
	raw := c.Raw()
	switch {
	case len(raw) < 2 || raw[0] != '"':
		return ""
	case strings.IndexByte(raw, '\\') >= 0:
		return gjson.Parse(raw).Str
	}
	return raw[1 : len(raw)-1]
}

// True reports whether the value is true.
func (c *Cursor) True() bool { return c.Raw() == "true" }

// Int returns an integer that fits Kubernetes' 32 bits.
func (c *Cursor) Int() int {
	number, err := strconv.ParseInt(c.Raw(), 10, 32)
	if err != nil {
		return 0
	}
	return int(number)
}

// Time returns an RFC 3339 time in UTC. The Unix epoch counts as none: it is how
// a runtime says that a container never started.
func (c *Cursor) Time() time.Time {
	text := c.Text()
	if text == "" {
		return time.Time{}
	}
	parsed, err := time.Parse(time.RFC3339, text)
	if parsed = parsed.UTC(); err != nil || parsed.Unix() <= 0 || parsed.Year() > lastYear {
		return time.Time{}
	}
	return parsed
}

// lastYear is the last that nanoseconds since 1970 can hold.
const lastYear = 2261

// Raw returns the value's JSON.
func (c *Cursor) Raw() string {
	first := c.peek()
	text, start := c.text, c.at
	end := start + 1
	switch first {
	case '"':
		end = afterString(text, end)
	case '{', '[':
		end = afterNested(text, end)
	default:
		for end < len(text) && !isFiller[text[end]] && text[end] != '}' && text[end] != ']' {
			end++
		}
	}
	c.at = min(end, len(text))
	return text[start:c.at]
}

var isFiller = [256]bool{' ': true, '\t': true, '\r': true, '\n': true, ',': true, ':': true}

// peek moves to the next token and returns its first byte. The text ends in endless braces.
func (c *Cursor) peek() byte {
	for ; c.at < len(c.text); c.at++ {
		if next := c.text[c.at]; !isFiller[next] {
			return next
		}
	}
	return '}'
}

func (c *Cursor) enter(bracket byte) bool {
	if c.peek() != bracket {
		c.Raw()
		return false
	}
	c.at++
	return true
}

// another reports whether the object or array goes on, and leaves it if not.
func (c *Cursor) another() bool {
	if next := c.peek(); next != '}' && next != ']' {
		return true
	}
	c.at = min(c.at+1, len(c.text))
	return false
}

func afterString(text string, at int) int {
	for at < len(text) {
		quote := strings.IndexByte(text[at:], '"')
		if quote < 0 {
			break
		}
		at += quote + 1
		// An odd run of backslashes escapes the quote. The opening quote ends any run.
		run := at - 1
		for text[run-1] == '\\' {
			run--
		}
		if (at-1-run)%2 == 0 {
			return at
		}
	}
	return len(text)
}

func afterNested(text string, at int) int {
	for depth := 1; depth > 0 && at < len(text); {
		next := text[at]
		at++
		switch next {
		case '"':
			at = afterString(text, at)
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		}
	}
	return at
}
