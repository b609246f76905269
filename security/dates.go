package security

import (
	"time"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/calendar"
	"github.com/parse-mcp/caddy-parse-mcp/internal/extjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

// FormatTime spells a time as Parse does: UTC, to the millisecond.
func FormatTime(t time.Time) string { return calendar.Print(t) }

// ParseTime reads a time in any unambiguous spelling. One with no zone is UTC.
func ParseTime(text string) (time.Time, bool) { return calendar.Parse(text) }

// ParseTime is the function [ParseTime] for a caller's text, whose default zone is the Access's.
func (a *Access) ParseTime(text string) (time.Time, bool) { return calendar.ParseIn(text, a.Zone()) }

// Zone returns the zone of a caller's days, and of their times that name none.
func (a *Access) Zone() *time.Location { return a.now.Location() }

// Now returns the time that "today" and "3 days ago" count from, in the Access's zone.
func (a *Access) Now() time.Time { return a.now }

// InZone returns an Access that reads a caller's days, and times that name no zone, in this zone
// and not in UTC. The operator's filters stay in UTC.
func (a *Access) InZone(zone *time.Location) *Access {
	zoned := *a
	zoned.now = a.now.In(zone)
	zoned.views = nil
	return &zoned
}

// InZone returns the same View of an Access in another zone: see [Access.InZone].
func (v *View) InZone(zone *time.Location) *View {
	zoned := *v
	zoned.access = v.access.InZone(zone)
	return &zoned
}

func isWholeDay(operand gjson.Result) bool { return calendar.IsDay(operand.Str) }

// parseDate reads a date where one instant is needed, as in a write. A day is its start.
func parseDate(path Path, operand gjson.Result, now time.Time) (Value, error) {
	span, ok := calendar.Read(extjson.DateText(operand), now)
	if !ok {
		return nil, errNotDate(path, operand)
	}
	at, ok := span.Instant()
	if !ok {
		return nil, Errorf(InvalidQuery, `%s needs one date here, and %s is a period. Give a day or a time, like %q.`,
			path, names.Quote(extjson.DateText(operand)), span.First.In(now.Location()).Format(time.DateOnly))
	}
	return at, nil
}

func errNotDate(path Path, operand gjson.Result) error {
	return Errorf(InvalidQuery,
		`%s holds dates, and %s is not one that can be read just one way. `+
			`Write it like "2025-08-01", "2025-08-01T09:30:00Z", "3 days ago" or, in where, "last month".`,
		path, names.Quote(operand.String()))
}

// date reads an operand as one instant. The operator's filters take no period and no zone, so that
// what a policy admits never depends on how a caller counts days.
func (p whereParser) date(path Path, operand gjson.Result) (Value, error) {
	if !p.byOperator {
		return parseDate(path, operand, p.view.access.now)
	}
	at, ok := calendar.ParseFixed(extjson.DateText(operand), p.view.access.now)
	if !ok {
		return nil, errNotDate(path, operand)
	}
	return at, nil
}
