// Package calendar reads dates as people and models write them: an instant, a day, a month or
// "last week". It does no I/O and never reads the clock. Callers pass the present time, and its
// location is the zone of every day, and of every time that names no zone.
package calendar

import (
	"slices"
	"strings"
	"time"
)

// Span is the time that a text names. Times are in UTC, and whole milliseconds as Parse stores them.
type Span struct {
	// First and Last are the first and the last instant that equal the text. For an instant they are one.
	First, Last time.Time

	// instant is what a write stores, if hasInstant is set.
	instant    time.Time
	hasInstant bool
	// ordersByInstant marks "3 days ago" and "2025-06-14 09:30". Only equality takes their whole period.
	ordersByInstant bool
}

const maxTextLength = 64

// Read returns the span that a text names, or false if it names none or could name two.
func Read(text string, now time.Time) (Span, bool) {
	if len(text) > maxTextLength {
		return Span{}, false
	}
	if HoldsYear(text) {
		if span, ok := readAbsolute(normalize(text), now.Location()); ok {
			return span.clamped()
		}
	}
	span, ok := readRelative(strings.Fields(strings.ToLower(text)), now)
	if !ok {
		return Span{}, false
	}
	return span.clamped()
}

// ReadUntyped is [Read] for a string that need not be a date at all, as inside an Object or an Array.
// Four digits far from the present are taken for a code, not a year.
func ReadUntyped(text string, now time.Time) (Span, bool) {
	const firstYear, lastYear = "1900", "2100"
	digits := strings.TrimSpace(text)
	if len(digits) == len(firstYear) && HoldsYear(digits) && (digits < firstYear || digits > lastYear) {
		return Span{}, false
	}
	return Read(text, now)
}

// IsInstant reports whether the span is a single instant, so that plain equality tests for it.
func (s Span) IsInstant() bool { return s.First.Equal(s.Last) }

// Bound returns the time with which $lt, $lte, $gt or $gte compares. $lte keeps a day, and $gt drops it.
func (s Span) Bound(operator string) time.Time {
	switch {
	case s.ordersByInstant:
		return s.instant
	case operator == "$lte" || operator == "$gt":
		return s.Last
	}
	return s.First
}

// Instant returns the one time that stands for the span where one is needed, as in a write: for a day,
// its start. It reports false for a span such as "last month", whose instant would be a guess.
func (s Span) Instant() (time.Time, bool) { return s.instant, s.hasInstant }

// Holds reports whether the time lies in the span.
func (s Span) Holds(t time.Time) bool { return !t.Before(s.First) && !t.After(s.Last) }

// Merge returns the same time as the fewest spans, in order. Of each, only First and Last are set.
func Merge(spans []Span) []Span {
	sorted := slices.SortedFunc(slices.Values(spans), func(a, b Span) int { return a.First.Compare(b.First) })
	var merged []Span
	for _, span := range sorted {
		last := len(merged) - 1
		switch {
		case last < 0 || span.First.Sub(merged[last].Last) > time.Millisecond:
			merged = append(merged, Span{First: span.First, Last: span.Last})
		case span.Last.After(merged[last].Last):
			merged[last].Last = span.Last
		}
	}
	return merged
}

func only(t time.Time) Span {
	t = t.UTC().Truncate(time.Millisecond)
	return Span{First: t, Last: t}.storedAs(t)
}

func (s Span) storedAs(t time.Time) Span {
	s.instant = t.UTC().Truncate(time.Millisecond)
	s.hasInstant = true
	return s
}

func (s Span) orderedAs(t time.Time) Span {
	s = s.storedAs(t)
	s.ordersByInstant = true
	return s
}

// Parse prints a year in four digits.
var (
	earliest = time.Date(0, time.January, 1, 0, 0, 0, 0, time.UTC)
	latest   = time.Date(10000, time.January, 1, 0, 0, 0, 0, time.UTC).Add(-time.Millisecond)
)

// clamped ends the span with the year 9999. It reports false if it starts outside the years that print.
func (s Span) clamped() (Span, bool) {
	if s.Last.After(latest) {
		s.Last = latest
	}
	return s, isPrintable(s.First)
}

func isPrintable(t time.Time) bool { return !t.Before(earliest) && !t.After(latest) }
