package moment

import "time"

// Format names a time for people, with its zone, in a form that Parse reads back.
// Fractions show to the millisecond, and only where there are any.
func Format(at time.Time, zone *time.Location) string {
	at = at.In(zone)
	if _, offset := at.Zone(); offset == 0 {
		return at.Format("2006-01-02 15:04:05.999") + " UTC"
	}
	return at.Format("2006-01-02 15:04:05.999 -07:00")
}
