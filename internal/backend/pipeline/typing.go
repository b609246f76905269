package pipeline

import (
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// This file follows dates and pointers through operators. MongoDB compares a date with text, or a
// pointer with an id, without complaint, and the answer is then wrong.

// resultOf returns what is known of an operator's result.
func resultOf(operator string, arguments []*shape) *shape {
	switch {
	case slices.Contains(dateOperators, operator):
		return dateShape
	case len(arguments) == 0:
		return nil
	case slices.Contains(pickingOperators, operator):
		return arguments[0]
	case len(arguments) == 1 && (operator == "$min" || operator == "$max"):
		return arguments[0]
	case givesDate(operator, arguments):
		return dateShape
	case operator == "$mergeObjects":
		merged := newDocument()
		for _, argument := range arguments {
			part := argument.clone()
			merged.open = merged.open || part.open
			maps.Copy(merged.members, part.members)
		}
		return merged
	}
	return nil
}

// givesDate reports whether an operator moves a date, or chooses among dates.
func givesDate(operator string, arguments []*shape) bool {
	switch operator {
	case "$add":
		return slices.ContainsFunc(arguments, func(s *shape) bool { return s.is(security.TypeDate) })
	case "$ifNull", "$min", "$max":
		return allDates(arguments...)
	case "$cond":
		if len(arguments) == 1 {
			return allDates(arguments[0].member("then"), arguments[0].member("else"))
		}
		return allDates(arguments[1:]...)
	}
	return false
}

func allDates(values ...*shape) bool {
	for _, value := range values {
		if !value.is(security.TypeDate) {
			return false
		}
	}
	return true
}

// compared reads text as a date, an id or a number where it is compared with one.
func (c *compiler) compared(in scope, operator string, items []gjson.Result) (bson.A, *shape, error) {
	list, shapes, err := c.expressions(in, items)
	if err != nil || len(items) != 2 {
		return list, nil, err
	}
	if class := shapes[0].classOfID(); operator == "$in" && class != "" && shapes[1].is(security.TypeArray) {
		list[1] = let("list", list[1], ids("$$list", class))
		return list, nil, nil
	}
	for i, item := range items {
		other := shapes[1-i]
		if isSpelledValue(item) && other.is(security.TypeDate, security.TypePointer, security.TypeNumber) {
			constant, err := c.constant(other, item)
			if err != nil {
				return nil, nil, err
			}
			list[i] = op("$literal", constant)
		}
	}
	// A date minus a number is a date. Minus a value of unknown type, it may be a duration.
	byNumber := items[1].Type == gjson.Number || shapes[1].is(security.TypeNumber)
	if operator == "$subtract" && shapes[0].is(security.TypeDate) && byNumber {
		return list, dateShape, nil
	}
	return list, nil, nil
}

// classOfID returns the class of the row that a bare id names, or "" for any other value.
func (s *shape) classOfID() string {
	switch {
	case s.is(security.TypePointer):
		return s.column.TargetClass
	case s != nil && s.column.Name == objectID:
		return s.column.Owner()
	}
	return ""
}

// isSpelledValue reports whether a constant, or each of a list, could spell a value of another type.
func isSpelledValue(value gjson.Result) bool {
	if value.IsArray() {
		return !slices.ContainsFunc(value.Array(), func(item gjson.Result) bool { return !isSpelledValue(item) })
	}
	return isConstantText(value) || isConstantPointer(value)
}

func isConstantText(value gjson.Result) bool {
	return value.Type == gjson.String && !isReference(value)
}

// isConstantPointer reports whether the value is a pointer with no reference or operator in it.
func isConstantPointer(value gjson.Result) bool {
	return typeTag(value) == "Pointer" && !strings.Contains(value.Raw, `"$`)
}
