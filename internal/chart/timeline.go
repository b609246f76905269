package chart

import (
	"fmt"
	"math"
	"time"
)

const (
	day     = 24 * time.Hour
	week    = 7 * day
	month   = 28 * day
	quarter = 89 * day
	year    = 365 * day
)

// A timeStep is a distance between ticks: so many months, or else a duration.
type timeStep struct {
	length time.Duration
	months int
}

func (s timeStep) seconds() float64 {
	const monthSeconds = 30.44 * 24 * 3600
	return s.length.Seconds() + float64(s.months)*monthSeconds
}

var timeSteps = []timeStep{
	{length: time.Second}, {length: 5 * time.Second}, {length: 15 * time.Second}, {length: 30 * time.Second},
	{length: time.Minute}, {length: 5 * time.Minute}, {length: 15 * time.Minute}, {length: 30 * time.Minute},
	{length: time.Hour}, {length: 3 * time.Hour}, {length: 6 * time.Hour}, {length: 12 * time.Hour},
	{length: day}, {length: 2 * day}, {length: week}, {length: 2 * week},
	{months: 1}, {months: 2}, {months: 3}, {months: 6}, {months: 12}, {months: 24}, {months: 60}, {months: 120},
	{months: 240}, {months: 600}, {months: 1200}, {months: 2400}, {months: 6000}, {months: 12000}, {months: 60000},
}

// stepFor returns the shortest step that gives at most so many ticks, each at the start of a period.
func stepFor(seconds float64, period time.Duration, most int) timeStep {
	for _, step := range timeSteps {
		if step.seconds() >= period.Seconds() && seconds/step.seconds() <= float64(most) {
			return step
		}
	}
	return timeSteps[len(timeSteps)-1]
}

// floor returns the last tick that is not after a time. Go counts from a Monday, so weeks start on one.
func (s timeStep) floor(at time.Time) time.Time {
	if s.months == 0 {
		return at.Truncate(s.length)
	}
	months := at.Year()*12 + int(at.Month()) - 1
	return time.Date(0, time.Month(months-months%s.months+1), 1, 0, 0, 0, 0, time.UTC)
}

func (s timeStep) next(at time.Time) time.Time { return at.AddDate(0, s.months, 0).Add(s.length) }

func (s timeStep) spell(at time.Time, period time.Duration) (label, context string) {
	switch {
	case s.months >= 12:
		return at.Format("2006"), ""
	case period >= quarter:
		return fmt.Sprintf("Q%d", (at.Month()+2)/3), at.Format("2006")
	case s.months > 0:
		return at.Format("Jan"), at.Format("2006")
	case s.length >= day:
		return at.Format("2 Jan"), at.Format("2006")
	case s.length >= time.Minute:
		return at.Format("15:04"), at.Format("2 Jan 2006")
	}
	return at.Format(time.TimeOnly), at.Format("2 Jan 2006")
}

// timeTicks marks the round times from low to high, which are in seconds since 1970.
func timeTicks(low, high float64, period time.Duration, most int) []tick {
	step := stepFor(high-low, period, most)
	var ticks []tick
	var lastContext string
	start := time.Unix(int64(math.Floor(low)), 0).UTC()
	for at := step.floor(start); float64(at.Unix()) <= high; at = step.next(at) {
		if float64(at.Unix()) < low {
			continue
		}
		mark := tick{share: (float64(at.Unix()) - low) / (high - low)}
		label, context := step.spell(at, period)
		mark.label = label
		if context != lastContext {
			mark.context = context
		}
		lastContext = context
		ticks = append(ticks, mark)
	}
	return ticks
}

// skipsBefore reports whether a whole period is missing before the label at an index.
func (a *Axis) skipsBefore(index int) bool {
	return a != nil && a.Period > 0 && index > 0 && a.At[index]-a.At[index-1] > 1.5*a.Period.Seconds()
}

// HasGaps reports whether a period between the first and the last has no label.
func (a *Axis) HasGaps() bool {
	for i := range a.At {
		if a.skipsBefore(i) {
			return true
		}
	}
	return false
}
