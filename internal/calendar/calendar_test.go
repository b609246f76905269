package calendar

import (
	"testing"
	"time"
	_ "time/tzdata"
)

const printed = "2006-01-02T15:04:05.999"

// present returns noon UTC on Monday 31 March 2025, in a zone.
func present(t *testing.T, zone string) time.Time {
	t.Helper()
	location, err := time.LoadLocation(zone)
	if err != nil {
		t.Fatal(err)
	}
	return time.Date(2025, time.March, 31, 12, 0, 0, 0, time.UTC).In(location)
}

func TestSpans(t *testing.T) {
	// end is the instant after the last.
	for _, c := range []struct{ zone, text, first, end string }{
		{"UTC", "2025-06-14", "2025-06-14T00:00:00", "2025-06-15T00:00:00"},
		{"UTC", "14 jun 2025", "2025-06-14T00:00:00", "2025-06-15T00:00:00"},
		{"UTC", "2024-02", "2024-02-01T00:00:00", "2024-03-01T00:00:00"},
		{"UTC", "June 2025", "2025-06-01T00:00:00", "2025-07-01T00:00:00"},
		{"UTC", "2025", "2025-01-01T00:00:00", "2026-01-01T00:00:00"},
		{"UTC", "2025-Q4", "2025-10-01T00:00:00", "2026-01-01T00:00:00"},
		{"UTC", "q2 2025", "2025-04-01T00:00:00", "2025-07-01T00:00:00"},
		{"UTC", "2025-W01", "2024-12-30T00:00:00", "2025-01-06T00:00:00"},
		{"UTC", "2020-W53", "2020-12-28T00:00:00", "2021-01-04T00:00:00"},
		{"UTC", "2025-06-14 09:00", "2025-06-14T09:00:00", "2025-06-14T10:00:00"},
		{"UTC", "2025-06-14 09:30", "2025-06-14T09:30:00", "2025-06-14T09:31:00"},
		{"UTC", "2025-06-14 09:30:15", "2025-06-14T09:30:15", "2025-06-14T09:30:16"},
		{"UTC", "2025-06-14T09:00", "2025-06-14T09:00:00", "2025-06-14T09:00:00.001"},
		{"UTC", "Yesterday", "2025-03-30T00:00:00", "2025-03-31T00:00:00"},
		{"UTC", "this week", "2025-03-31T00:00:00", "2025-04-07T00:00:00"},
		{"UTC", "last month", "2025-02-01T00:00:00", "2025-03-01T00:00:00"},
		{"UTC", "next month", "2025-04-01T00:00:00", "2025-05-01T00:00:00"},
		{"UTC", "last quarter", "2024-10-01T00:00:00", "2025-01-01T00:00:00"},
		{"UTC", "next year", "2026-01-01T00:00:00", "2027-01-01T00:00:00"},
		{"UTC", "last 7 days", "2025-03-24T12:00:00", "2025-03-31T12:00:00.001"},
		{"UTC", "3 days ago", "2025-03-28T00:00:00", "2025-03-29T00:00:00"},
		{"Pacific/Kiritimati", "today", "2025-03-31T10:00:00", "2025-04-01T10:00:00"},
		{"Asia/Kolkata", "2025-06-14T09:00", "2025-06-14T03:30:00", "2025-06-14T03:30:00.001"},
		{"Asia/Kolkata", "2025-06-14 09:00 UTC", "2025-06-14T09:00:00", "2025-06-14T09:00:00.001"},
		{"Europe/Berlin", "yesterday", "2025-03-29T23:00:00", "2025-03-30T22:00:00"},
		{"America/New_York", "2025-11-02", "2025-11-02T04:00:00", "2025-11-03T05:00:00"},
		{"America/New_York", "2025-11-02 01:00", "2025-11-02T05:00:00", "2025-11-02T07:00:00"},
		{"America/New_York", "2025-11-02 01:59", "2025-11-02T05:59:00", "2025-11-02T06:00:00"},
		{"America/New_York", "2040-12-31", "2040-12-31T05:00:00", "2041-01-01T05:00:00"},
		// These clocks skip midnight, repeat it, and skip a whole day.
		{"America/Santiago", "2024-09-08", "2024-09-08T04:00:00", "2024-09-09T03:00:00"},
		{"America/Havana", "2024-11-03", "2024-11-03T04:00:00", "2024-11-04T05:00:00"},
		{"Pacific/Apia", "2011-12-30", "2011-12-30T10:00:00", "2011-12-30T10:00:00"},
	} {
		span, ok := Read(c.text, present(t, c.zone))
		first := span.First.Format(printed)
		end := span.Last.Add(time.Millisecond).Format(printed)
		if !ok || first != c.first || end != c.end {
			t.Errorf("%q in %s: got %s to %s, %t; want %s to %s", c.text, c.zone, first, end, ok, c.first, c.end)
		}
	}
}

func TestWhatNamesNoOneTimeIsRefused(t *testing.T) {
	for _, text := range []string{
		"", "soon", "01/02/2025", "20250614", "2025-02-30", "2025-Q5", "2025-Q0", "2025-W53", "last hour",
		"last monday", "last -1 days", "last seven days", "9999999 years ago", "in 2 fortnights",
		"2025-08-01 09:00 EST",
	} {
		if span, ok := Read(text, present(t, "UTC")); ok {
			t.Errorf("%q was read as %v", text, span)
		}
	}
	if span, ok := ReadUntyped("4711", present(t, "UTC")); ok {
		t.Errorf("a code was read as %v", span)
	}
}

func TestTheInstantOfAWriteIsNeverAGuess(t *testing.T) {
	for text, want := range map[string]string{
		"2025-06-14":       "2025-06-13T22:00:00",
		"2025-06-14 09:00": "2025-06-14T07:00:00",
		"tomorrow":         "2025-03-31T22:00:00",
		"1 month ago":      "2025-02-28T13:00:00",
		"in 1 day 2 hours": "2025-04-01T14:00:00",
		"last month":       "",
		"next week":        "",
		"last 7 days":      "",
		"2025-Q2":          "",
		"2025":             "",
	} {
		span, _ := Read(text, present(t, "Europe/Berlin"))
		at, ok := span.Instant()
		if ok != (want != "") || ok && at.Format(printed) != want {
			t.Errorf("%q: got %v, %t; want %q", text, at, ok, want)
		}
	}
}

func TestFixedTimesKnowNoZoneAndNoCalendar(t *testing.T) {
	for text, want := range map[string]string{
		"2025-06-14":  "2025-06-14T00:00:00",
		"2 years ago": "2023-04-01T12:00:00",
		"2 days ago":  "2025-03-29T12:00:00",
		"1 month ago": "",
		"today":       "",
		"2025":        "",
	} {
		at, ok := ParseFixed(text, present(t, "Europe/Berlin"))
		if ok != (want != "") || ok && at.Format(printed) != want {
			t.Errorf("%q: got %v, %t; want %q", text, at, ok, want)
		}
	}
}
