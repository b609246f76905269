package security

import (
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

const printedTime = "2006-01-02T15:04:05.000Z"

// FormatTime spells a time as Parse does: UTC, to the millisecond.
func FormatTime(t time.Time) string { return t.UTC().Format(printedTime) }

// dayLayouts holds only spellings that cannot be read two ways, which 01/02/2025 can.
var dayLayouts = []string{
	"2006-1-2", "2006/1/2", "Jan 2, 2006", "January 2, 2006", "Jan 2 2006", "January 2 2006",
	"2 Jan 2006", "2 January 2006", "Mon, 2 Jan 2006",
}

var timeLayouts = func() []string {
	layouts := []string{time.RFC3339, "20060102T150405Z0700", "2006-01"}
	for _, day := range dayLayouts {
		layouts = append(layouts, day)
		for _, clock := range []string{"T15:04:05", " 15:04:05", "T15:04", " 15:04"} {
			for _, zone := range []string{"", "Z07:00", "Z0700", "Z07", " Z07:00", " Z0700", " UTC", " GMT"} {
				layouts = append(layouts, day+clock+zone)
			}
		}
	}
	return layouts
}()

const maxTimeLength = 64

// ParseTime reads a time in any unambiguous spelling. One with no zone is UTC.
func ParseTime(text string) (time.Time, bool) { return parseLayouts(text, timeLayouts) }

func parseLayouts(text string, layouts []string) (time.Time, bool) {
	if len(text) > maxTimeLength {
		return time.Time{}, false
	}
	text = strings.ToUpper(strings.TrimSpace(text))
	for _, layout := range layouts {
		t, err := time.Parse(layout, text)
		if err != nil {
			continue
		}
		t = t.UTC()
		if t.Year() >= 0 && t.Year() <= 9999 {
			return t.Truncate(time.Millisecond), true
		}
	}
	return time.Time{}, false
}

func isWholeDay(operand gjson.Result) bool {
	_, ok := parseLayouts(operand.Str, dayLayouts)
	return ok
}

func parseDate(path Path, operand gjson.Result, now time.Time) (Value, error) {
	text := textOrMember(operand, "iso", "$date", "$relativeTime")
	if t, ok := ParseTime(text); ok {
		return t, nil
	}
	if t, ok := parseRelativeTime(text, now); ok {
		return t, nil
	}
	return nil, Errorf(InvalidQuery,
		`%s holds dates, and %s is not one that can be read just one way. `+
			`Write it like "2025-08-01", "2025-08-01T09:30:00Z" or "3 days ago".`,
		path, names.Quote(operand.String()))
}

const (
	day  = 24 * time.Hour
	year = 365 * day
	// maxRelativeSpan keeps sums of units well inside a Duration.
	maxRelativeSpan = 140 * year
)

var relativeUnits = map[string]time.Duration{
	"yr": year, "year": year, "wk": 7 * day, "week": 7 * day, "d": day, "day": day,
	"hr": time.Hour, "hour": time.Hour, "min": time.Minute, "minute": time.Minute,
	"sec": time.Second, "second": time.Second,
}

// parseRelativeTime reads Parse's $relativeTime: "now", "in 2 days" or "1 week 3 hours ago".
func parseRelativeTime(text string, now time.Time) (time.Time, bool) {
	words := strings.Fields(strings.ToLower(text))
	past := false
	switch {
	case len(words) == 1 && words[0] == "now":
		words = nil
	case len(words) < 3 || len(words)%2 == 0:
		return now, false
	case words[0] == "in":
		words = words[1:]
	case words[len(words)-1] == "ago":
		words = words[:len(words)-1]
		past = true
	default:
		return now, false
	}
	span, ok := parseSpan(words)
	if !ok {
		return now, false
	}
	if past {
		span = -span
	}
	return now.Add(span).UTC().Truncate(time.Millisecond), true
}

// parseSpan sums pairs of a count and a unit, such as "1", "week", "3", "hours".
func parseSpan(words []string) (time.Duration, bool) {
	var span time.Duration
	for i := 0; i < len(words); i += 2 {
		count, err := strconv.ParseInt(words[i], 10, 64)
		if err != nil || count < 0 {
			return 0, false
		}
		unit, known := relativeUnits[strings.TrimSuffix(words[i+1], "s")]
		if !known || time.Duration(count) > (maxRelativeSpan-span)/unit {
			return 0, false
		}
		span += time.Duration(count) * unit
	}
	return span, true
}
