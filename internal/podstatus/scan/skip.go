package scan

import (
	"encoding/binary"
	"math/bits"
)

// Most of an object is skipped, so skipping takes eight bytes at a time. A mask
// has the top bit set in each byte of a word that is of interest.
const (
	wordSize = 8
	eachByte = 0x0101010101010101
	topBits  = 0x80 * eachByte
	// caseBits turns square brackets into curly ones.
	caseBits = 0x20 * eachByte
)

func wordAt(text string, at int) uint64 {
	return binary.LittleEndian.Uint64([]byte(text[at : at+wordSize]))
}

func maskOf(word uint64, wanted byte) uint64 {
	word ^= uint64(wanted) * eachByte
	return ^((word&^topBits + 0x7f*eachByte) | word) & topBits
}

// nextQuoteOrEscape returns len(text) or more if there is none.
func nextQuoteOrEscape(text string, at int) int {
	for ; at+wordSize <= len(text); at += wordSize {
		word := wordAt(text, at)
		if found := maskOf(word, '"') | maskOf(word, '\\'); found != 0 {
			return at + bits.TrailingZeros64(found)/8
		}
	}
	for at < len(text) && text[at] != '"' && text[at] != '\\' {
		at++
	}
	return at
}

// afterString starts behind the opening quote.
func afterString(text string, at int) int {
	for at = nextQuoteOrEscape(text, at); at < len(text) && text[at] == '\\'; {
		at = nextQuoteOrEscape(text, at+2)
	}
	return at + 1
}

// afterNested starts behind the opening bracket.
func afterNested(text string, at int) int {
	// quoted is 1 inside a string.
	for depth, quoted := 1, uint64(0); at < len(text); {
		for ; at+wordSize <= len(text); at += wordSize {
			word := wordAt(text, at)
			// The product holds, in each byte, the number of quotes up to it.
			inside := (maskOf(word, '"')>>7 + quoted) * eachByte << 7
			closed := bits.OnesCount64(maskOf(word|caseBits, '}') &^ inside)
			if closed >= depth || maskOf(word, '\\') != 0 {
				break
			}
			depth += bits.OnesCount64(maskOf(word|caseBits, '{')&^inside) - closed
			quoted = inside >> 63
		}
		// A word that holds an escape, or may hold the end, is taken by the byte.
		for end := min(at+wordSize, len(text)); at < end; at++ {
			switch next := text[at]; {
			case next == '\\':
				at++
			case next == '"':
				quoted ^= 1
			case quoted == 1:
			case next == '{' || next == '[':
				depth++
			case next == '}' || next == ']':
				if depth--; depth == 0 {
					return at + 1
				}
			}
		}
	}
	return at
}
