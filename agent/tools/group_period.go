package tools

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/calendar"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

var intervals = []string{"year", "quarter", "month", "week", "day", "hour", "minute", "second"}

const oneDay = 24 * time.Hour

// periodFormats spells each interval's key for MongoDB and for Go, which has no layout for weeks or
// quarters. The keys sort as their periods do. No period is shorter than its step, even when clocks change.
var periodFormats = map[string]struct {
	mongo, layout string
	step          time.Duration
}{
	"year":    {"%Y", "2006", 360 * oneDay},
	"quarter": {"%Y-Q", "2006-Q", 85 * oneDay},
	"month":   {"%Y-%m", "2006-01", 26 * oneDay},
	"week":    {"%G-W%V", "", 5 * oneDay},
	"day":     {"%Y-%m-%d", time.DateOnly, oneDay / 2},
	"hour":    {"%Y-%m-%d %H:00", "2006-01-02 15:00", 15 * time.Minute},
	"minute":  {"%Y-%m-%d %H:%M", "2006-01-02 15:04", time.Minute},
	"second":  {"%Y-%m-%d %H:%M:%S", time.DateTime, time.Second},
}

// period buckets dates by the clock on the wall of a zone, so an hour that repeats is one bucket.
type period struct {
	interval string
	// zone has a name that MongoDB reads too.
	zone *time.Location
}

// cutInterval splits "due:month". The interval is empty if the text ends in none.
func cutInterval(written string) (path, interval string) {
	colon := strings.LastIndex(written, ":")
	interval = strings.ToLower(written[colon+1:])
	if colon < 0 || !slices.Contains(intervals, interval) {
		return written, ""
	}
	return written[:colon], interval
}

// inZone returns the View in the zone that an argument names, or in its own if that was left out.
func inZone(view *security.View, timezone string) (*security.View, error) {
	if timezone == "" {
		return view, nil
	}
	zone, ok := calendar.Zone(timezone)
	if !ok {
		return nil, invalidArgument("%s is not a time zone. Give %s.", names.Quote(timezone), calendar.ZoneForms)
	}
	return view.InZone(zone), nil
}

// of returns the key of the period that a date falls in.
func (p *period) of(date gjson.Result) (key gjson.Result, isDate bool) {
	at, isDate := instantOf(date)
	return textValue(p.label(at)), isDate
}

// instantOf reads a date as results print it.
func instantOf(value gjson.Result) (at time.Time, isDate bool) {
	at, err := time.Parse(time.RFC3339, value.Str)
	return at, err == nil
}

func textValue(text string) gjson.Result { return gjson.Parse(strconv.Quote(text)) }

func (p *period) label(at time.Time) string {
	at = at.In(p.zone)
	label := at.Format(periodFormats[p.interval].layout)
	switch p.interval {
	case "week":
		year, week := at.ISOWeek()
		return fmt.Sprintf("%04d-W%02d", year, week)
	case "quarter":
		return label + strconv.Itoa((int(at.Month())+2)/3)
	}
	return label
}

type zonedDate struct {
	Date     string `json:"date"`
	Format   string `json:"format,omitempty"`
	Timezone string `json:"timezone"`
}

// expression returns the label of a date, for MongoDB.
func (p *period) expression(date string) expression {
	zone := p.zone.String()
	label := expression{"$dateToString": zonedDate{Date: date, Format: periodFormats[p.interval].mongo, Timezone: zone}}
	if p.interval != "quarter" {
		return label
	}
	month := expression{"$month": zonedDate{Date: date, Timezone: zone}}
	quarter := expression{"$ceil": expression{"$divide": []any{month, 3}}}
	return expression{"$concat": []any{label, expression{"$toString": quarter}}}
}
