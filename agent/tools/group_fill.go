package tools

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/calendar"
	"github.com/parse-mcp/caddy-parse-mcp/internal/extjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

// maxFilledGroups bounds the periods times the combinations of the other keys.
const maxFilledGroups = 50_000

// allTime reaches past every date that can be stored, so its ends stand for no bound.
var allTime = calendar.Span{
	First: time.Date(-1, time.January, 1, 0, 0, 0, 0, time.UTC),
	Last:  time.Date(10001, time.January, 1, 0, 0, 0, 0, time.UTC),
}

// filling is a request to list the empty periods of one key.
type filling struct {
	key int
	// spans are the times that where lets the key's date have. A period that where rules out is not empty.
	spans []calendar.Span
}

// fill adds each period that is missing from a combination of the other keys.
func (t *tally) fill() error {
	if t.filling == nil {
		return nil
	}
	index := t.filling.key
	labels := map[string]bool{}
	series := map[string][]gjson.Result{}
	if len(t.keys) == 1 {
		series[""] = make([]gjson.Result, 1)
	}
	for _, g := range t.groups {
		if g.keys[index].Exists() {
			labels[g.keys[index].Str] = true
		}
		others := slices.Clone(g.keys)
		others[index] = gjson.Result{}
		series[nameOfKeys(others)] = others
	}
	if err := t.addLabels(labels, maxFilledGroups/max(len(series), 1)); err != nil {
		return err
	}
	for _, keys := range series {
		for label := range labels {
			keys[index] = textValue(label)
			t.groupOf(keys)
			if err := t.checkSize(); err != nil {
				return err
			}
		}
	}
	return nil
}

// addLabels adds the periods of the filter to those that have rows. Where the filter is open, the
// first or the last of those is the end.
func (t *tally) addLabels(labels map[string]bool, limit int) error {
	key := t.keys[t.filling.key]
	seen := slices.Sorted(maps.Keys(labels))
	for _, span := range t.filling.spans {
		if span.First.Equal(allTime.First) {
			span.First = span.Last
			if len(seen) > 0 {
				span.First = t.startOf(seen[0])
			}
		}
		if span.Last.Equal(allTime.Last) {
			span.Last = span.First
			if len(seen) > 0 {
				span.Last = t.startOf(seen[len(seen)-1])
			}
		}
		if span.First.After(span.Last) || !span.First.Before(allTime.Last) {
			continue
		}
		labels[key.period.label(span.Last)] = true
		step := periodFormats[key.period.interval].step
		for at := span.First; at.Before(span.Last) && len(labels) <= limit; at = at.Add(step) {
			labels[key.period.label(at)] = true
		}
	}
	if len(labels) > limit {
		return invalidArgument("fill_empty would make more than %d groups. Use a longer interval, or narrow where, "+
			`like {%q: {"$gte": "2025-01-01", "$lte": "2025-03-31"}}.`, maxFilledGroups, key.place.path)
	}
	return nil
}

func (t *tally) startOf(label string) time.Time {
	span, ok := calendar.Read(label, t.view.Access().Now())
	if !ok {
		return allTime.Last
	}
	return span.First
}

// dateRange reads which times a caller's filter allows at one path.
type dateRange struct {
	path string
	now  time.Time
}

// ofFilter takes a filter that the View has accepted.
func (r dateRange) ofFilter(where gjson.Result) []calendar.Span {
	allowed := []calendar.Span{allTime}
	for key, value := range where.ForEach {
		switch {
		case key.Str == "$and":
			for _, member := range value.Array() {
				allowed = overlaps(allowed, r.ofFilter(member))
			}
		case key.Str == "$or":
			var either []calendar.Span
			for _, member := range value.Array() {
				either = append(either, r.ofFilter(member)...)
			}
			allowed = overlaps(allowed, calendar.Merge(either))
		case key.Str == r.path || names.Camel(key.Str) == r.path:
			allowed = overlaps(allowed, r.ofCondition(value))
		case strings.HasPrefix(r.path, key.Str+"."):
			inner := dateRange{path: strings.TrimPrefix(r.path, key.Str+"."), now: r.now}
			allowed = overlaps(allowed, inner.ofFilter(value.Get("$inQuery.where")))
			allowed = overlaps(allowed, inner.ofFilter(value.Get("$elemMatch")))
		}
	}
	return allowed
}

func (r dateRange) ofCondition(condition gjson.Result) []calendar.Span {
	if extjson.DateText(condition) != "" {
		return r.ofOperator("$eq", condition)
	}
	allowed := []calendar.Span{allTime}
	for operator, operand := range condition.ForEach {
		allowed = overlaps(allowed, r.ofOperator(operator.Str, operand))
	}
	return allowed
}

// ofOperator allows all time under an operator, or an operand, that says nothing of it.
func (r dateRange) ofOperator(operator string, operand gjson.Result) []calendar.Span {
	var named []calendar.Span
	for _, member := range operand.Array() {
		if span, isDate := calendar.Read(extjson.DateText(member), r.now); isDate {
			named = append(named, span)
		}
	}
	if named == nil {
		return []calendar.Span{allTime}
	}
	span := allTime
	switch operator {
	case "$eq", "$in":
		return calendar.Merge(named)
	case "$ne", "$nin":
		return gapsOf(calendar.Merge(named))
	case "$gte":
		span.First = named[0].Bound(operator)
	case "$gt":
		span.First = named[0].Bound(operator).Add(time.Millisecond)
	case "$lte":
		span.Last = named[0].Bound(operator)
	case "$lt":
		span.Last = named[0].Bound(operator).Add(-time.Millisecond)
	}
	return []calendar.Span{span}
}

// gapsOf returns the time outside spans that are merged.
func gapsOf(spans []calendar.Span) []calendar.Span {
	gaps := []calendar.Span{allTime}
	for _, span := range spans {
		gaps[len(gaps)-1].Last = span.First.Add(-time.Millisecond)
		gaps = append(gaps, calendar.Span{First: span.Last.Add(time.Millisecond), Last: allTime.Last})
	}
	return gaps
}

// overlaps returns the time that two lists of merged spans share.
func overlaps(a, b []calendar.Span) []calendar.Span {
	var shared []calendar.Span
	for len(a) > 0 && len(b) > 0 {
		span := a[0]
		if b[0].First.After(span.First) {
			span.First = b[0].First
		}
		if b[0].Last.Before(span.Last) {
			span.Last = b[0].Last
			b = b[1:]
		} else {
			a = a[1:]
		}
		if !span.First.After(span.Last) {
			shared = append(shared, span)
		}
	}
	return shared
}
