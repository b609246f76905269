package tools

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// isBlanked reports whether a shaped value stands in for one that the caller may not see.
func isBlanked(value gjson.Result) bool { return value.IsObject() && value.Get("__redacted").Bool() }

// canonical returns one text for all values that print alike, whatever the order of their members.
// It is empty for null, for a missing value and for a blanked pointer. It shares no memory with the value.
func canonical(value gjson.Result) string {
	if value.Type == gjson.Null || isBlanked(value) {
		return ""
	}
	return string(appendCanonical(nil, value))
}

func appendCanonical(out []byte, value gjson.Result) []byte {
	switch {
	case value.Type == gjson.Number:
		number, _ := readQuantity(value)
		return append(out, number.String()...)
	case value.Type == gjson.String:
		return appendCanonicalText(out, value.Str)
	case value.IsArray():
		out = append(out, '[')
		for i, member := range value.Array() {
			out = appendCanonical(appendComma(out, i), member)
		}
		return append(out, ']')
	case value.IsObject():
		members := value.Map()
		out = append(out, '{')
		for i, name := range slices.Sorted(maps.Keys(members)) {
			out = appendCanonicalText(appendComma(out, i), name)
			out = appendCanonical(append(out, ':'), members[name])
		}
		return append(out, '}')
	}
	return append(out, value.Raw...)
}

func appendCanonicalText(out []byte, text string) []byte {
	encoded, _ := compactjson.Marshal(text) // Strings always encode.
	return append(out, encoded...)
}

func appendComma(out []byte, index int) []byte {
	if index == 0 {
		return out
	}
	return append(out, ',')
}

// holdsText reports whether the place's strings are text even where they spell a number, like "NaN".
func (p *place) holdsText() bool { return p.field.Type == security.TypeString }

func (m *measure) givesText() bool { return m.isExtreme() && m.of.place.holdsText() }

// The kinds of value, in MongoDB's order.
const (
	rankNull = iota
	rankNumber
	rankString
	rankObject
	rankArray
	rankBoolean
)

// compareValues orders as MongoDB does: null, numbers, strings, objects, arrays, false, true.
// Objects and arrays compare by their text, which puts pointers in the order of their ids.
func compareValues(a, b gjson.Result, isText bool) int {
	kind := rank(a, isText)
	if order := cmp.Compare(kind, rank(b, isText)); order != 0 {
		return order
	}
	switch kind {
	case rankNull:
		return 0
	case rankNumber:
		first, _ := readQuantity(a)
		second, _ := readQuantity(b)
		return first.compare(second)
	case rankString:
		return strings.Compare(a.Str, b.Str)
	}
	return strings.Compare(a.Raw, b.Raw)
}

func rank(value gjson.Result, isText bool) int {
	switch {
	case value.Type == gjson.Null:
		return rankNull
	case value.Type == gjson.Number, !isText && spellsNonFinite(value):
		return rankNumber
	case value.Type == gjson.String:
		return rankString
	case value.IsObject():
		return rankObject
	case value.IsArray():
		return rankArray
	}
	return rankBoolean
}
