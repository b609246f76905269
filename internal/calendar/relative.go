package calendar

import (
	"slices"
	"strconv"
	"strings"
	"time"
)

var units = map[string]unit{
	"yr": year, "year": year, "quarter": quarter, "month": month, "wk": week, "week": week, "d": day, "day": day,
	"hr": hour, "hour": hour, "min": minute, "minute": minute, "sec": second, "second": second,
}

var (
	namedDays = map[string]int{"yesterday": -1, "today": 0, "tomorrow": 1}
	// directions are the words before a period, each with the number of periods that it moves.
	directions = map[string]int{"last": -1, "previous": -1, "this": 0, "current": 0, "next": 1}
)

// maxDistance keeps sums of units well inside a Duration.
const maxDistance = 140 * 365 * 24 * time.Hour

func readUnit(word string) (unit, bool) {
	u, ok := units[strings.TrimSuffix(word, "s")]
	return u, ok
}

// length is exact for all but months, of which twelve make 365 days.
func (u unit) length() time.Duration {
	const fullDay = 24 * time.Hour
	return time.Duration(u.months)*(365*fullDay/12) + time.Duration(u.days)*fullDay + u.clock
}

func readRelative(words []string, now time.Time) (Span, bool) {
	if steps, ok := readDistance(words); ok {
		return after(steps, now), true
	}
	switch len(words) {
	case 1:
		days, ok := namedDays[words[0]]
		if !ok {
			return Span{}, false
		}
		span := day.around(day.add(wallOf(now), days), now.Location())
		return span.storedAs(span.First), true
	case 2:
		return readPeriod(words[0], words[1], now)
	case 3:
		return readWindow(words[0], words[1:], now)
	}
	return Span{}, false
}

// readPeriod reads "last month" as the month before this one on the calendar. "Last hour" more often
// means the last 60 minutes, so units of the clock are left out.
func readPeriod(direction, name string, now time.Time) (Span, bool) {
	count, isDirection := directions[direction]
	u, isUnit := units[name]
	if !isDirection || !isUnit || u.length() < week.length() {
		return Span{}, false
	}
	return u.around(u.add(wallOf(now), count), now.Location()), true
}

// readWindow reads "last 7 days" as from 7 days ago until now, and "next 2 weeks" likewise.
func readWindow(direction string, length []string, now time.Time) (Span, bool) {
	present := only(now).First
	switch direction {
	case "last", "past", "previous":
		steps, ok := readSteps(length, -1)
		return Span{First: after(steps, now).instant, Last: present}, ok
	case "next":
		steps, ok := readSteps(length, 1)
		return Span{First: present, Last: after(steps, now).instant}, ok
	}
	return Span{}, false
}

// step is a count of units, which is negative in the past.
type step struct {
	count int
	unit  unit
}

// readDistance reads "now", "in 2 days" or "1 week 3 hours ago".
func readDistance(words []string) ([]step, bool) {
	switch {
	case len(words) == 1 && words[0] == "now":
		return nil, true
	case len(words) < 3 || len(words)%2 == 0:
		return nil, false
	case words[0] == "in":
		return readSteps(words[1:], 1)
	case words[len(words)-1] == "ago":
		return readSteps(words[:len(words)-1], -1)
	}
	return nil, false
}

// readSteps reads pairs of a count and a unit, such as "1", "week", "3", "hours".
func readSteps(words []string, sign int) ([]step, bool) {
	var steps []step
	var total time.Duration
	for pair := range slices.Chunk(words, 2) {
		count, err := strconv.Atoi(pair[0])
		u, known := readUnit(pair[1])
		if err != nil || count < 0 || !known || time.Duration(count) > (maxDistance-total)/u.length() {
			return nil, false
		}
		total += time.Duration(count) * u.length()
		steps = append(steps, step{sign * count, u})
	}
	return steps, true
}

// after returns the instant that the steps lead to. No row is likely to hold that very millisecond,
// so what equals it is the period around it, in the smallest unit that the steps name.
func after(steps []step, now time.Time) Span {
	if len(steps) == 0 {
		return only(now)
	}
	var months, days int
	var clock time.Duration
	smallest := year
	for _, s := range steps {
		months += s.count * s.unit.months
		days += s.count * s.unit.days
		clock += time.Duration(s.count) * s.unit.clock
		if s.unit.length() < smallest.length() {
			smallest = s.unit
		}
	}
	at := now
	if months != 0 || days != 0 {
		at = reaches(day.add(month.add(wallOf(now), months), days), now.Location())
	}
	at = at.Add(clock).In(now.Location())
	return smallest.around(wallOf(at), now.Location()).orderedAs(at)
}

// ParseFixed is [Parse] together with Parse Server's $relativeTime, whose year has 365 days and which
// knows no months. Its answer is an instant that no zone moves.
func ParseFixed(text string, now time.Time) (time.Time, bool) {
	if at, ok := Parse(text); ok {
		return at, true
	}
	steps, ok := readDistance(strings.Fields(strings.ToLower(text)))
	for _, s := range steps {
		if s.unit == month || s.unit == quarter {
			return time.Time{}, false
		}
		now = now.Add(time.Duration(s.count) * s.unit.length())
	}
	return only(now).First, ok
}
