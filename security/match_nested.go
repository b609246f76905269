package security

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/calendar"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/internal/numbers"
)

// This file evaluates in memory what filter_nested.go declares.

// acceptsList evaluates [Size] or [ElemMatch] on one value.
func (e evaluation) acceptsList(c Condition, stored gjson.Result) bool {
	if !stored.IsArray() {
		return false
	}
	if test, ok := c.Values[0].(Member); ok {
		return someItem(stored, func(item gjson.Result) bool { return e.isStopped() || e.admits(test, item) })
	}
	least, _ := c.Values[0].(float64)
	most, _ := c.Values[1].(float64)
	length := stored.Get("#").Num
	return least <= length && length <= most
}

func (e evaluation) admits(m Member, item gjson.Result) bool {
	if m.Keyed && !item.IsArray() && kindOfStored(item) != KindObject {
		return false
	}
	return evaluate(m.Where, func(c Condition) bool {
		if inside := c.Path.Inside; len(inside) > 0 {
			return e.holds(c, subject{value: keyOrPosition(item, inside[0]), path: inside[1:]})
		}
		return e.holds(c, subject{value: item, isWhole: c.Op != ContainedBy})
	})
}

func keyOrPosition(value gjson.Result, key string) gjson.Result {
	if !value.IsArray() {
		return member(value, key)
	}
	if positionOf(key) < 0 {
		return gjson.Result{}
	}
	return value.Get(key)
}

// kindOfStored returns the kind of a value in Parse's JSON, or "" if it is missing.
func kindOfStored(stored gjson.Result) Kind {
	_, isNumber := numbers.InRow(stored)
	tag := FieldType(member(stored, "__type").Str)
	switch {
	case !stored.Exists():
		return ""
	case isNumber:
		return KindNumber
	case stored.Type == gjson.String:
		return KindString
	case stored.IsBool():
		return KindBool
	case stored.IsArray():
		return KindArray
	case tag == TypeDate:
		return KindDate
	case tag == TypeBytes:
		return KindBytes
	case stored.IsObject():
		return KindObject
	}
	return KindNull
}

func (c Condition) hasType(stored gjson.Result) bool {
	return slices.Contains(c.Values, Value(kindOfStored(stored)))
}

func (c Condition) leavesRemainder(stored gjson.Result) bool {
	divisor, _ := c.Values[0].(float64)
	remainder, _ := c.Values[1].(float64)
	return stored.Type == gjson.Number && math.Mod(math.Trunc(stored.Num), divisor) == remainder
}

// equalsNested compares a stored value with one of this file's. It reports whether value is one.
func (c Condition) equalsNested(stored gjson.Result, value Value) (equal, isNested bool) {
	switch want := value.(type) {
	case Span:
		toFirst, isTime := compareTime(stored, want.First)
		toLast, _ := compareTime(stored, want.Last)
		return isTime && toFirst >= 0 && toLast <= 0, true
	case Reference:
		return want.equals(stored), true
	case List:
		return c.equalsList(stored, want), true
	case Object:
		return c.equalsObject(stored, want), true
	case BytesPrefix:
		isBytes := kindOfStored(stored) == KindBytes
		return isBytes && strings.HasPrefix(member(stored, "base64").Str, string(want)), true
	case Regex:
		// It stands for the stored form of a blanked pointer.
		return stored.Type == gjson.String && want.compiled.MatchString(stored.Str), true
	}
	return false, false
}

var printedTime = regexp.MustCompile(calendar.PrintedPattern)

// compareTime compares a Date, or text that prints as one, with a time.
func compareTime(stored gjson.Result, with time.Time) (order int, isTime bool) {
	if printedTime.MatchString(stored.Str) {
		return cmp.Compare(stored.Str, FormatTime(with)), true
	}
	if kindOfStored(stored) != KindDate {
		return 0, false
	}
	at, err := time.Parse(time.RFC3339, member(stored, "iso").Str)
	return at.Compare(with), err == nil
}

func (r Reference) equals(stored gjson.Result) bool {
	if member(stored, objectIDField).Str != r.ID {
		return false
	}
	class := member(stored, "className")
	switch {
	case class.Type != gjson.String:
		return r.Plain
	case r.Class != "":
		return class.Str == r.Class
	}
	return !r.scope.access.Conceals(class.Str)
}

func (c Condition) equalsOneOf(stored gjson.Result, values []Value) bool {
	return stored.Exists() && slices.ContainsFunc(values, func(value Value) bool { return c.equals(stored, value) })
}

func (c Condition) equalsList(stored gjson.Result, want List) bool {
	isAsLong := stored.IsArray() && int(stored.Get("#").Num) == len(want)
	return isAsLong && slices.EqualFunc(stored.Array(), want, c.equalsOneOf)
}

func (c Condition) equalsObject(stored gjson.Result, want Object) bool {
	if !stored.IsObject() {
		return false
	}
	found := 0
	for key, child := range stored.ForEach {
		values, wanted := want.Keys[key.Str]
		if !wanted && (want.Open || key.Str == aclField || names.IsInternal(key.Str)) {
			continue
		}
		if !c.equalsOneOf(child, values) {
			return false
		}
		found++
	}
	return found == len(want.Keys)
}

// comparesColumns evaluates a comparison with another column of the same type, as $expr does: a
// missing value is less than null, and null less than any other.
func (c Condition) comparesColumns(own, other gjson.Result) bool {
	order := cmp.Compare(presence(own), presence(other))
	if order == 0 {
		order = compareSortValues(own, other)
	}
	switch c.Op {
	case Equal:
		return order == 0
	case NotEqual:
		return order != 0
	}
	return c.Op.admits(order)
}

func presence(stored gjson.Result) int {
	switch {
	case !stored.Exists():
		return 0
	case stored.Type == gjson.Null:
		return 1
	}
	return 2
}
