package tools

import (
	"cmp"
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	// maxTallyBytes bounds the memory of one call's groups, each of which takes groupBytes beside its text.
	maxTallyBytes = 64 << 20
	groupBytes    = 256
)

// group is one key and what has been gathered under it. A key that does not exist is the null key.
type group struct {
	key   gjson.Result
	value gjson.Result
	// sum and lost add up to the total of count numbers: lost is what rounding took from sum.
	sum, lost float64
	count     int64
}

// tally gathers groups. Both routes end in it, so that keys merge, order and print by one rule.
type tally struct {
	*grouping
	groups map[string]*group
	bytes  int
}

func newTally(g *grouping) *tally { return &tally{grouping: g, groups: map[string]*group{}} }

// add gathers one row's value, or the total or extreme of count rows.
func (t *tally) add(key, value gjson.Result, count int64) error {
	text := canonical(key)
	g := t.groups[text]
	if g == nil {
		g = &group{key: gjson.Parse(text)}
		t.groups[text] = g
		t.bytes += groupBytes + len(text)
	}
	if t.Operation == opMin || t.Operation == opMax {
		t.bytes += g.keepExtreme(value, t.Operation == opMax)
	} else if value.Type == gjson.Number {
		g.addNumber(value.Num, count)
	}
	if t.bytes > maxTallyBytes {
		return security.Errorf(security.InvalidQuery,
			"The different values of %s are too many or too large to group. Narrow where.", t.Field)
	}
	return nil
}

// keepExtreme returns the bytes by which the group grew.
func (g *group) keepExtreme(value gjson.Result, greatest bool) int {
	if value.Type == gjson.Null {
		return 0
	}
	order := compareValues(value, g.value)
	isMoreExtreme := order < 0
	if greatest {
		isMoreExtreme = order > 0
	}
	if g.value.Exists() && !isMoreExtreme {
		return 0
	}
	before := len(g.value.Raw)
	g.value = gjson.Parse(canonical(value))
	return len(g.value.Raw) - before
}

// addNumber compensates for rounding, as MongoDB does, so that the order of rows does not show.
func (g *group) addNumber(number float64, count int64) {
	sum := g.sum + number
	if math.Abs(g.sum) >= math.Abs(number) {
		g.lost += g.sum - sum + number
	} else {
		g.lost += number - sum + g.sum
	}
	g.sum = sum
	g.count += count
}

// sorted settles each group's value. Keys break ties, so the same groups always make the cut.
func (t *tally) sorted() []*group {
	for _, g := range t.groups {
		total := g.sum + g.lost
		switch {
		case t.Operation == opCount || t.Operation == opSum:
			g.value = numberValue(total)
		case t.Operation == opAvg && g.count > 0:
			g.value = numberValue(total / float64(g.count))
		case !g.value.Exists():
			g.value = gjson.Parse("null")
		}
	}
	return slices.SortedFunc(maps.Values(t.groups), t.compareGroups)
}

func (t *tally) compareGroups(a, b *group) int {
	if !t.sortsByValue() {
		return t.direction() * compareValues(a.key, b.key)
	}
	if order := compareValues(a.value, b.value); order != 0 {
		return t.direction() * order
	}
	return compareValues(a.key, b.key)
}

// numberValue has no text if the number has overflowed.
func numberValue(number float64) gjson.Result {
	text, _ := json.Marshal(number)
	return gjson.Result{Type: gjson.Number, Num: number, Raw: string(text)}
}

// canonical returns one text for all spellings of a value, whatever the order of its members.
// It is empty for null, for a missing value and for a blanked pointer.
func canonical(value gjson.Result) string {
	switch {
	case value.Type == gjson.Null, value.IsObject() && value.Get("__redacted").Bool():
		return ""
	case value.Type == gjson.Number && value.Num == 0:
		return "0" // and not -0
	}
	text, _ := compactjson.Marshal(value.Value()) // What was decoded from JSON encodes.
	return string(text)
}

// compareValues orders as MongoDB does: null, numbers, strings, objects, arrays, false, true.
// Objects and arrays compare by their text, which puts pointers in the order of their ids.
func compareValues(a, b gjson.Result) int {
	if order := cmp.Compare(rank(a), rank(b)); order != 0 {
		return order
	}
	switch a.Type {
	case gjson.Number:
		return cmp.Compare(a.Num, b.Num)
	case gjson.String:
		return strings.Compare(a.Str, b.Str)
	}
	return strings.Compare(a.Raw, b.Raw)
}

func rank(value gjson.Result) int {
	switch {
	case value.Type == gjson.Null:
		return 0
	case value.Type == gjson.Number:
		return 1
	case value.Type == gjson.String:
		return 2
	case value.IsObject():
		return 3
	case value.IsArray():
		return 4
	}
	return 5
}
