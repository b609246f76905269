package tools

import (
	"cmp"
	"regexp"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/calendar"
	"github.com/parse-mcp/caddy-parse-mcp/internal/chart"
)

var (
	// printedTime is how results print dates and periods, apart from years. It keeps out words like "today".
	printedTime = regexp.MustCompile(`^\d{4}-(Q\d|W\d\d|\d\d(-\d\d([T ].+)?)?)$`)
	printedYear = regexp.MustCompile(`^\d{4}$`)
)

// spanOf reads a date or a period. A period's clock is taken for UTC's, so the axis shows it as it is named.
func spanOf(value gjson.Result) (calendar.Span, bool) {
	if !printedTime.MatchString(value.Str) && !printedYear.MatchString(value.Str) {
		return calendar.Span{}, false
	}
	return calendar.Read(value.Str, time.Unix(0, 0).UTC())
}

func (c *dataColumn) isTime() bool {
	return !c.isEmpty() && c.holdsOnly(func(value gjson.Result) bool {
		_, ok := spanOf(value)
		return ok && printedTime.MatchString(value.Str)
	})
}

// isPeriod takes four digits for a year only where the call groups by year, since they may be a code.
func (d *dataset) isPeriod(c *dataColumn) bool {
	if cmp.Or(c.interval, d.interval) != "year" || c.isTime() {
		return c.isTime()
	}
	return !c.isEmpty() && c.holdsOnly(func(value gjson.Result) bool {
		_, ok := spanOf(value)
		return ok
	})
}

// A position is one place along x, and the rows that have it.
type position struct {
	label string
	rows  []int
	at    float64
}

// positions gives each row its own, unless series share them.
func (p *plot) positions() []position {
	var all []position
	known := map[string]int{}
	for row := range p.rowCount {
		key := p.x.values[row].Raw
		if i, isKnown := known[key]; isKnown && p.splits != nil {
			all[i].rows = append(all[i].rows, row)
			continue
		}
		known[key] = len(all)
		all = append(all, position{label: p.x.label(row), rows: []int{row}})
	}
	return all
}

// axis puts positions on a scale, in its order. It returns no Axis for categories.
func (p *plot) axis(all []position) ([]position, *chart.Axis) {
	axis := &chart.Axis{IsTime: p.isPeriod(p.x)}
	isNumbers := p.kind == chart.Line && !p.x.isEmpty() && p.x.holdsOnly(isFinite)
	if !axis.IsTime && !isNumbers {
		return all, nil
	}
	var placed []position
	var lengths []time.Duration
	for _, one := range all {
		value := p.x.values[one.rows[0]]
		if p.x.isMissing(value) {
			continue
		}
		one.at = value.Num
		if span, isTime := spanOf(value); isTime {
			one.at = float64(span.First.UnixMilli()) / 1000
			lengths = append(lengths, span.Last.Sub(span.First).Round(time.Second))
		}
		placed = append(placed, one)
	}
	if p.kind == chart.Bar && (len(placed) < len(all) || !isInOrder(placed)) {
		// Bars keep an order that was asked for, and one with no date has nowhere else to stand.
		return all, nil
	}
	if len(placed) < len(all) {
		p.note("Rows with no %s are not drawn.", chartLabel(p.x.name))
	}
	slices.SortStableFunc(placed, func(a, b position) int { return cmp.Compare(a.at, b.at) })
	for _, one := range placed {
		axis.At = append(axis.At, one.at)
	}
	if axis.IsTime {
		axis.Period = p.periodLength(slices.Min(lengths))
	}
	return placed, axis
}

// periodLength goes by the interval where a key could name two: 14:00 is an hour, or its first minute.
func (p *plot) periodLength(shortest time.Duration) time.Duration {
	if shortest == time.Hour && cmp.Or(p.x.interval, p.interval) == "minute" {
		return time.Minute
	}
	return shortest
}

// isInOrder reports whether positions only rise, or only fall.
func isInOrder(all []position) bool {
	for i := 1; i < len(all); i++ {
		direction := cmp.Compare(all[i].at, all[i-1].at)
		if direction == 0 || direction != cmp.Compare(all[1].at, all[0].at) {
			return false
		}
	}
	return true
}
