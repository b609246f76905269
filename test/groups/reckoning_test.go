package groups

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"
)

// This file answers questions from the generated rows, and shares no code with the product.

// question is a call of group_by or, with an interval, of group_by_date on the first key.
type question struct {
	keys     []string
	interval string
	zone     *time.Location
	fills    bool
	// inSpring asks only for jobs that are due from February to April 2025.
	inSpring bool
	measures []string
	// atLeast, unless nil, is a having on the first measure.
	atLeast *float64
	// byMeasure sorts by the first measure, downwards.
	byMeasure bool
	limit     int
}

// unwound is a job, with one member of each list that the keys pass through.
type unwound struct {
	*job
	team  []*person
	lines []line
	tags  []any
}

func (q question) unwind(j *job) []unwound {
	rows := []unwound{{job: j, team: j.team, lines: j.lines, tags: j.tags}}
	for _, list := range []string{"team", "lines", "tags"} {
		if !slices.ContainsFunc(q.keys, func(key string) bool { return strings.HasPrefix(key, list) }) {
			continue
		}
		var split []unwound
		for _, row := range rows {
			split = append(split, row.split(list)...)
		}
		rows = split
	}
	return rows
}

func (u unwound) split(list string) (rows []unwound) {
	lengths := map[string]int{"team": len(u.team), "lines": len(u.lines), "tags": len(u.tags)}
	for i := range lengths[list] {
		row := u
		switch list {
		case "team":
			row.team = u.team[i : i+1]
		case "lines":
			row.lines = u.lines[i : i+1]
		default:
			row.tags = u.tags[i : i+1]
		}
		rows = append(rows, row)
	}
	return rows
}

func (p *person) visible() map[string]any {
	if p.reach != readable {
		return nil
	}
	return map[string]any{"name": p.name, "age": p.age}
}

func (u unwound) values(path string) (values []any) {
	list, part, _ := strings.Cut(path, ".")
	switch list {
	case "tags":
		return u.tags
	case "team":
		for _, member := range u.team {
			values = append(values, member.visible()[part])
		}
		return values
	case "lines":
		for _, l := range u.lines {
			values = append(values, map[string]any{"sku": l.sku, "qty": l.qty}[part])
		}
		return values
	}
	single := map[string]any{
		"objectId": u.id, "state": u.state, "cost": u.cost, "due": u.due, "info.kind": u.kind, "info.ref no-é": u.ref,
	}
	if c := u.client; c != nil {
		single["client"] = c.id
	}
	if c := u.client; c != nil && c.reach == readable {
		single["client.country"] = c.country
		single["client.size"] = c.size
		single["client.since"] = c.since
		single["client.owner.name"] = c.owner.visible()["name"]
		single["client.owner.age"] = c.owner.visible()["age"]
	}
	return []any{single[path]}
}

func (q question) label(at time.Time) string {
	at = at.In(q.zone)
	year, week := at.ISOWeek()
	return map[string]string{
		"quarter": fmt.Sprintf("%d-Q%d", at.Year(), (at.Month()-1)/3+1),
		"month":   at.Format("2006-01"),
		"week":    fmt.Sprintf("%d-W%02d", year, week),
	}[q.interval]
}

// answered is a group. Its keys are in the order of the question's.
type answered struct {
	keys   [3]any
	rows   []unwound
	values []any
}

func (q question) spring() (from, until time.Time) {
	return time.Date(2025, 2, 1, 0, 0, 0, 0, q.zone), time.Date(2025, 5, 1, 0, 0, 0, 0, q.zone)
}

func (q question) admits(j *job) bool {
	from, until := q.spring()
	due, _ := j.due.(time.Time)
	return j.reach == readable && (!q.inSpring || !due.Before(from) && due.Before(until))
}

// answer returns every group that passes, in order.
func (q question) answer(f firm) []answered {
	groups := map[[3]any][]unwound{}
	var dates []time.Time
	for _, j := range f.jobs {
		if !q.admits(j) {
			continue
		}
		for _, row := range q.unwind(j) {
			var keys [3]any
			for i, path := range q.keys {
				keys[i] = row.values(path)[0]
			}
			if at, isDate := keys[0].(time.Time); isDate {
				keys[0] = q.label(at)
				dates = append(dates, at)
			}
			groups[keys] = append(groups[keys], row)
		}
	}
	if q.fills {
		q.fill(groups, dates)
	}
	var all []answered
	for keys, rows := range groups {
		group := answered{keys: keys, rows: rows, values: q.measure(rows)}
		first, isNumber := group.values[0].(float64)
		if q.atLeast == nil || isNumber && first >= *q.atLeast {
			all = append(all, group)
		}
	}
	slices.SortFunc(all, func(a, b answered) int {
		if order := compareAny(b.values[0], a.values[0]); q.byMeasure && order != 0 {
			return order
		}
		return slices.CompareFunc(a.keys[:], b.keys[:], compareAny)
	})
	return all
}

func (q question) fill(groups map[[3]any][]unwound, dates []time.Time) {
	if q.inSpring && q.keys[0] == "due" {
		from, until := q.spring()
		dates = append(dates, from, until.Add(-time.Second))
	}
	slices.SortFunc(dates, time.Time.Compare)
	for _, keys := range slices.Collect(maps.Keys(groups)) {
		for at := dates[0]; q.label(at) <= q.label(dates[len(dates)-1]); at = at.Add(24 * time.Hour) {
			keys[0] = q.label(at)
			groups[keys] = append([]unwound{}, groups[keys]...)
		}
	}
}

// compareAny puts null before numbers, and those before text.
func compareAny(a, b any) int {
	kinds := map[string]int{"<nil>": 0, "float64": 1, "string": 2}
	if order := cmp.Compare(kinds[fmt.Sprintf("%T", a)], kinds[fmt.Sprintf("%T", b)]); order != 0 {
		return order
	}
	if number, isNumber := a.(float64); isNumber {
		return cmp.Compare(number, b.(float64))
	}
	return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b))
}

func (q question) measure(rows []unwound) (results []any) {
	for _, name := range q.measures {
		operation, path, _ := strings.Cut(name, ":")
		var values []any
		for _, row := range rows {
			for _, value := range row.values(cmp.Or(path, "objectId")) {
				if at, isDate := value.(time.Time); isDate {
					value = at.Format("2006-01-02T15:04:05.000Z")
				}
				if value != nil {
					values = append(values, value)
				}
			}
		}
		slices.SortFunc(values, compareAny)
		results = append(results, reckon(operation, values))
	}
	return results
}

// reckon takes values that are sorted.
func reckon(operation string, values []any) any {
	sum := 0.0
	for _, value := range values {
		number, _ := value.(float64)
		sum += number
	}
	switch {
	case operation == "count":
		return float64(len(values))
	case operation == "distinct":
		return float64(len(slices.Compact(values)))
	case operation == "sum":
		return sum
	case len(values) == 0:
		return nil
	case operation == "avg":
		return sum / float64(len(values))
	case operation == "min":
		return values[0]
	case operation == "max":
		return values[len(values)-1]
	}
	position := map[string]float64{"median": 0.5, "p90": 0.9}[operation] * float64(len(values)-1)
	low := values[int(math.Floor(position))].(float64)
	high := values[int(math.Ceil(position))].(float64)
	// The exact result has at most three decimals.
	return math.Round((low+(high-low)*(position-math.Floor(position)))*1e6) / 1e6
}
