package calendar

import "time"

// unit is a length of time on the calendar or the clock. One of its fields is set.
type unit struct {
	months, days int
	clock        time.Duration
}

var (
	year    = unit{months: 12}
	quarter = unit{months: 3}
	month   = unit{months: 1}
	week    = unit{days: 7}
	day     = unit{days: 1}
	hour    = unit{clock: time.Hour}
	minute  = unit{clock: time.Minute}
	second  = unit{clock: time.Second}
)

// A wall time is what a zone's clocks show, held as a time in UTC, where every day has 24 hours.

func wallOf(t time.Time) time.Time {
	_, offset := t.Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}

// reaches returns the first instant at which a zone's clocks show the wall time or a later one.
// time.Date promises neither side where the clocks skip a time or repeat it, and some skip midnight.
func reaches(wall time.Time, zone *time.Location) time.Time {
	const pastAnyOffset = 26 * time.Hour
	from := wall.Add(-pastAnyOffset).In(zone)
	for {
		_, offset := from.Zone()
		at := wall.Add(-time.Duration(offset) * time.Second)
		if at.Before(from) {
			return from.UTC()
		}
		_, change := from.ZoneBounds()
		if !change.After(from) || at.Before(change) {
			return at
		}
		from = change
	}
}

// floor returns the wall time at which the period around another starts. Weeks start on Monday.
func (u unit) floor(wall time.Time) time.Time {
	midnight := wall.Truncate(24 * time.Hour)
	switch {
	case u.months > 0:
		first := wall.Month() - (wall.Month()-time.January)%time.Month(u.months)
		return time.Date(wall.Year(), first, 1, 0, 0, 0, 0, time.UTC)
	case u == week:
		sinceMonday := (int(wall.Weekday()) + 6) % 7
		return midnight.AddDate(0, 0, -sinceMonday)
	case u == day:
		return midnight
	}
	return wall.Truncate(u.clock)
}

// add moves a wall time by count units. A month before 31 March is the last day of February.
func (u unit) add(wall time.Time, count int) time.Time {
	if u.months == 0 {
		return wall.AddDate(0, 0, count*u.days).Add(time.Duration(count) * u.clock)
	}
	moved := wall.AddDate(0, count*u.months, 0)
	if moved.Day() != wall.Day() {
		return moved.AddDate(0, 0, -moved.Day())
	}
	return moved
}

// around returns the period that holds a wall time. An hour that the clocks repeat lasts for two.
func (u unit) around(wall time.Time, zone *time.Location) Span {
	start := u.floor(wall)
	first := reaches(start, zone)
	end := reaches(u.add(start, 1), zone)
	if (u == minute || u == second) && end.Sub(first) > u.clock {
		// The rest of the repeated hour lies between the two times that the clocks show it.
		end = first.Add(u.clock)
	}
	return Span{First: first, Last: end.Add(-time.Millisecond)}
}
