package moment

import (
	"errors"
	"regexp"
	"time"
)

var lengthForm = regexp.MustCompile(`(?i)^(?:` + termPattern + `)+$`)

// ParseLength reads a length of time, such as "30d" or "1h30m".
func ParseLength(text string) (time.Duration, error) {
	if !lengthForm.MatchString(text) {
		return 0, errors.New("write a length of time, such as 30d or 12h")
	}
	return parseDuration(text)
}
