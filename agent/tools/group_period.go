package tools

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // Minimal images have no zone files.

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

// periodFormats spells each interval's key for MongoDB and for Go, which has no layout for weeks.
// The keys sort as their periods do.
var periodFormats = map[string]struct{ mongo, layout string }{
	"year":   {"%Y", "2006"},
	"month":  {"%Y-%m", "2006-01"},
	"week":   {"%G-W%V", ""},
	"day":    {"%Y-%m-%d", time.DateOnly},
	"hour":   {"%Y-%m-%d %H:00", "2006-01-02 15:00"},
	"minute": {"%Y-%m-%d %H:%M", "2006-01-02 15:04"},
	"second": {"%Y-%m-%d %H:%M:%S", time.DateTime},
}

// period buckets dates by the clock on the wall of a zone, so an hour that repeats is one bucket.
type period struct {
	interval string
	// zone has a name that MongoDB reads too.
	zone *time.Location
}

var (
	zoneOffset = regexp.MustCompile(`^([+-])(0\d|1[0-4])(?::?([0-5]\d))?$`)
	// zoneName leaves out the other files of a system's zone folder, such as localtime.
	zoneName = regexp.MustCompile(`^[A-Z][\w+-]*(/[A-Z][\w+-]*){0,2}$`)
)

func newPeriod(interval, timezone string) (*period, error) {
	timezone = strings.TrimSpace(timezone)
	if timezone == "" || timezone == "Z" || strings.EqualFold(timezone, "UTC") {
		return &period{interval: interval, zone: time.UTC}, nil
	}
	if parts := zoneOffset.FindStringSubmatch(timezone); parts != nil {
		hours := parts[1] + parts[2]
		minutes := cmp.Or(parts[3], "00")
		offset, err := time.ParseDuration(hours + "h" + minutes + "m")
		if err != nil {
			return nil, err
		}
		return &period{interval: interval, zone: time.FixedZone(hours+":"+minutes, int(offset.Seconds()))}, nil
	}
	if zoneName.MatchString(timezone) && timezone != "Local" {
		if zone, err := time.LoadLocation(timezone); err == nil {
			return &period{interval: interval, zone: zone}, nil
		}
	}
	return nil, invalidArgument(
		"%s is not a time zone. Give an IANA name such as America/New_York, or an offset such as +05:30.",
		names.Quote(timezone))
}

// of returns the key of the period that an ISO date falls in.
func (p *period) of(iso string) (key gjson.Result, isDate bool) {
	at, err := time.Parse(time.RFC3339, iso)
	if err != nil {
		return gjson.Result{}, false
	}
	at = at.In(p.zone)
	label := at.Format(periodFormats[p.interval].layout)
	if p.interval == "week" {
		year, week := at.ISOWeek()
		label = fmt.Sprintf("%04d-W%02d", year, week)
	}
	return gjson.Parse(strconv.Quote(label)), true
}
