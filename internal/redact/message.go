package redact

import (
	"cmp"
	"encoding/hex"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// maxEscapes is how often a value may have been escaped: each layer that wraps an error can quote it again.
const maxEscapes = 3

var (
	// ownWording is how Kubernetes begins the messages that timelines and incidents
	// read. It holds only names, so a value that equals one of its words is no quotation.
	ownWording = regexp.MustCompile(strings.ReplaceAll(`^(?:`+strings.Join([]string{
		`(?:Created|Deleted) pod: NAME$`,
		`(?i:create|delete) Pod NAME in StatefulSet NAME successful$`,
		`(?:Created|Started|Stopping) container:? NAME$`,
		`(?:Init c|C)ontainer NAME failed (?:liveness|startup) probe`,
		`Container NAME definition changed`,
		`(?:Liveness|Readiness|Startup) probe (?:failed|errored)`,
		`Back-off restarting failed container`,
		`back-off \w+ restarting failed container=NAME pod=NAME_NAME`,
		`containers with (?:unready|incomplete) status: \[NAME(?: NAME)*\]$`,
		`Successfully assigned NAME/NAME to NAME$`,
		`Marking for deletion Pod NAME/NAME$`,
		`Scaled (?:up|down) replica set NAME`,
		`ReplicaSet "NAME" (?:has|is) `,
	}, "|")+`)`, "NAME", `[a-z0-9.-]+`))

	// commandQuotes are how runtimes and the kubelet quote a command. They need no
	// dictionary, so they work where the pod was never recorded.
	commandQuotes = regexp.MustCompile(`(?s)exec: "((?:[^"\\]|\\.)+)"(?:: stat (.+?): )?|` +
		`\bexec (\S+): (?:exec format error|no such file|permission denied)|` +
		`Exec lifecycle hook \(\[(.+)\]\) for Container|` +
		`"((?:[^"\\]|\\.)+)" timed out`)

	surrogatePair = regexp.MustCompile(`^\\u[dD][89abAB][[:xdigit:]]{2}\\u[dD][c-fC-F][[:xdigit:]]{2}`)
)

// quotesIn returns the stretches of a message that quote values, in order and apart.
func quotesIn(text, namespace string, dictionaries []*dictionary) []span {
	var spans []span
	for _, r := range readings(text) {
		found := commandsIn(r.text)
		for _, d := range dictionaries {
			found = d.find(found, namespace, r.text)
		}
		for _, s := range found {
			spans = append(spans, span{r.place(s.start), r.place(s.end)})
		}
	}
	if len(spans) == 0 {
		return nil
	}
	kept := len(ownWording.FindString(text))
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	var merged []span
	for _, s := range spans {
		s = wholeRunes(text, span{max(s.start, kept), s.end})
		switch last := len(merged) - 1; {
		case s.end <= s.start:
		case last >= 0 && s.start <= merged[last].end:
			merged[last].end = max(merged[last].end, s.end)
		default:
			merged = append(merged, s)
		}
	}
	return merged
}

func commandsIn(text string) (spans []span) {
	if !strings.Contains(text, "xec") && !strings.Contains(text, `" timed out`) {
		return nil
	}
	for _, groups := range commandQuotes.FindAllStringSubmatchIndex(text, -1) {
		for group := range slices.Chunk(groups[2:], 2) {
			if group[0] >= 0 {
				spans = append(spans, span{group[0], group[1]})
			}
		}
	}
	return spans
}

// wholeRunes widens a span, since a piece of a value can begin or end inside a character.
func wholeRunes(text string, s span) span {
	for s.start > 0 && s.start < len(text) && !utf8.RuneStart(text[s.start]) {
		s.start--
	}
	for s.end < len(text) && !utf8.RuneStart(text[s.end]) {
		s.end++
	}
	return s
}

// reading is a message with some of its escapes undone.
type reading struct {
	text string
	// places has the place in the message of each byte, and of the end. It is nil for the message itself.
	places []int
}

func (r reading) place(at int) int {
	if r.places == nil {
		return at
	}
	return r.places[at]
}

func readings(text string) []reading {
	all := []reading{{text: text}}
	for last := all[0]; len(all) <= maxEscapes && strings.Contains(last.text, `\`); {
		last = last.decoded(backslashEscape)
		all = append(all, last)
	}
	if strings.Contains(text, "%") {
		all = append(all, all[0].decoded(percentEscape))
	}
	return all
}

// decoded undoes one layer. The function returns what the escape at the start of a text means and its length, or 0.
func (r reading) decoded(escape func(string) (string, int)) reading {
	var text strings.Builder
	places := make([]int, 0, len(r.text)+1)
	for at := 0; at < len(r.text); {
		meaning, size := escape(r.text[at:])
		if size == 0 {
			meaning, size = r.text[at:at+1], 1
		}
		text.WriteString(meaning)
		for range len(meaning) {
			places = append(places, r.place(at))
		}
		at += size
	}
	return reading{text.String(), append(places, r.place(len(r.text)))}
}

// backslashEscape reads Go's escapes and JSON's.
func backslashEscape(text string) (string, int) {
	if len(text) < 2 || text[0] != '\\' {
		return "", 0
	}
	if strings.ContainsAny(text[1:2], `"'/`) {
		return text[1:2], 2
	}
	if pair := surrogatePair.FindString(text); pair != "" {
		return gjson.Parse(`"` + pair + `"`).Str, len(pair)
	}
	char, multibyte, rest, err := strconv.UnquoteChar(text, 0)
	switch {
	case err != nil:
		return "", 0
	case multibyte:
		return string(char), len(text) - len(rest)
	}
	return string([]byte{byte(char)}), len(text) - len(rest)
}

func percentEscape(text string) (string, int) {
	if len(text) >= 3 && text[0] == '%' {
		if char, err := hex.DecodeString(text[1:3]); err == nil {
			return string(char), 3
		}
	}
	return "", 0
}
