package calendar

import (
	"regexp"
	"strconv"
	"strings"
	"time"
)

// dayLayouts holds only spellings that cannot be read two ways, which 01/02/2025 can.
var dayLayouts = []string{
	"2006-1-2", "2006/1/2", "Jan 2, 2006", "January 2, 2006", "Jan 2 2006", "January 2 2006",
	"2 Jan 2006", "2 January 2006", "Mon, 2 Jan 2006",
}

const isoMonth = "2006-01"

var (
	monthLayouts = []string{"2006-1", "2006/1", "Jan 2006", "January 2006"}
	wallLayouts  = withSuffixes(dayLayouts, "T15:04:05", " 15:04:05", "T15:04", " 15:04")
	zonedLayouts = append([]string{"20060102T150405Z0700"},
		withSuffixes(wallLayouts, "Z07:00", "Z0700", "Z07", " Z07:00", " Z0700", " UTC", " GMT")...)
)

func withSuffixes(layouts []string, suffixes ...string) []string {
	var longer []string
	for _, layout := range layouts {
		for _, suffix := range suffixes {
			longer = append(longer, layout+suffix)
		}
	}
	return longer
}

// Parse reads a time in any unambiguous spelling, in UTC unless it names a zone. A day, or a month
// such as 2025-06, is its first instant.
func Parse(text string) (time.Time, bool) { return ParseIn(text, time.UTC) }

// ParseIn is [Parse] with another zone for a text that names none.
func ParseIn(text string, zone *time.Location) (time.Time, bool) {
	if len(text) > maxTextLength || !HoldsYear(text) {
		return time.Time{}, false
	}
	span, ok := readAbsolute(normalize(text), zone)
	if !ok || !span.hasInstant || !isPrintable(span.instant) {
		return time.Time{}, false
	}
	return span.instant, true
}

// IsDay reports whether the text is a date with no time of day.
func IsDay(text string) bool {
	_, ok := parseAny(normalize(text), dayLayouts...)
	return ok
}

func normalize(text string) string { return strings.ToUpper(strings.TrimSpace(text)) }

// HoldsYear reports whether text has four digits in a row, as every spelling of a time has. It
// spares most strings a trial of each layout.
func HoldsYear(text string) bool {
	run := 0
	for _, c := range text {
		run++
		if c < '0' || c > '9' {
			run = 0
		}
		if run == 4 {
			return true
		}
	}
	return false
}

func parseAny(text string, layouts ...string) (time.Time, bool) {
	for _, layout := range layouts {
		if t, err := time.Parse(layout, text); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}

func readAbsolute(text string, zone *time.Location) (Span, bool) {
	if at, ok := parseAny(text, time.RFC3339); ok {
		return only(at), true
	}
	if strings.Contains(text, ":") || strings.HasPrefix(strings.TrimLeft(text, "0123456789"), "T") {
		return readTime(text, zone)
	}
	if wall, ok := parseAny(text, dayLayouts...); ok {
		span := day.around(wall, zone)
		return span.storedAs(span.First), true
	}
	if wall, ok := parseAny(text, isoMonth); ok {
		span := month.around(wall, zone)
		return span.storedAs(span.First), true
	}
	if wall, ok := parseAny(text, monthLayouts...); ok {
		return month.around(wall, zone), true
	}
	if wall, ok := parseAny(text, "2006"); ok {
		return year.around(wall, zone), true
	}
	return readNumbered(text, zone)
}

// groupKeys are the spellings in which rows are grouped by the clock. One that could be an hour or
// its first minute is the hour, which holds the rows of both.
var groupKeys = []struct {
	layout string
	unit   unit
}{{"2006-01-02 15:00", hour}, {"2006-01-02 15:04", minute}, {time.DateTime, second}}

func readTime(text string, zone *time.Location) (Span, bool) {
	wall, ok := parseAny(text, wallLayouts...)
	if !ok {
		at, ok := parseAny(text, zonedLayouts...)
		return only(at), ok
	}
	at := reaches(wall, zone)
	for _, key := range groupKeys {
		if wall.Format(key.layout) == text {
			return key.unit.around(wall, zone).orderedAs(at), true
		}
	}
	return only(at), true
}

var (
	yearFirst = regexp.MustCompile(`^(\d{4})[- ]?([QW])(\d\d?)$`)
	yearLast  = regexp.MustCompile(`^([QW]\d\d?)[- ](\d{4})$`)
)

// readNumbered reads a quarter or an ISO week: 2025-Q2, Q2 2025 or 2025-W24.
func readNumbered(text string, zone *time.Location) (Span, bool) {
	parts := yearFirst.FindStringSubmatch(yearLast.ReplaceAllString(text, "$2-$1"))
	if parts == nil {
		return Span{}, false
	}
	// The pattern admits only digits.
	inYear, _ := strconv.Atoi(parts[1])
	number, _ := strconv.Atoi(parts[3])
	// The fourth of January is always in the first week.
	inFirst := time.Date(inYear, time.January, 4, 0, 0, 0, 0, time.UTC)
	if parts[2] == "Q" {
		wall := quarter.add(inFirst, number-1)
		return quarter.around(wall, zone), wall.Year() == inYear
	}
	wall := week.add(inFirst, number-1)
	weekYear, _ := wall.ISOWeek()
	return week.around(wall, zone), weekYear == inYear
}
