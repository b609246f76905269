package calendar

import (
	"cmp"
	"regexp"
	"strings"
	"time"
	_ "time/tzdata" // Minimal images have no zone files.
)

// ZoneForms says what [Zone] reads, for an error message.
const ZoneForms = "an IANA name such as America/New_York, or an offset such as +05:30"

var (
	zoneOffset = regexp.MustCompile(`^([+-])(0\d|1[0-4])(?::?([0-5]\d))?$`)
	// zoneName leaves out the other files of a system's zone folder, such as localtime.
	zoneName = regexp.MustCompile(`^[A-Z][\w+-]*(/[A-Z][\w+-]*){0,2}$`)
)

// Zone returns the zone that a text names, under a name that MongoDB reads too. Empty is UTC.
func Zone(text string) (*time.Location, bool) {
	text = strings.TrimSpace(text)
	if text == "" || text == "Z" || strings.EqualFold(text, "UTC") {
		return time.UTC, true
	}
	if parts := zoneOffset.FindStringSubmatch(text); parts != nil {
		hours := parts[1] + parts[2]
		minutes := cmp.Or(parts[3], "00")
		offset, err := time.ParseDuration(hours + "h" + minutes + "m")
		return time.FixedZone(hours+":"+minutes, int(offset.Seconds())), err == nil
	}
	if !zoneName.MatchString(text) || text == "Local" {
		return nil, false
	}
	zone, err := time.LoadLocation(text)
	return zone, err == nil
}
