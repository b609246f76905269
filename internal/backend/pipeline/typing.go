package pipeline

import (
	"maps"
	"slices"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// This file follows dates and pointers through operators. MongoDB compares a date with text, or a
// pointer with an id, without complaint, and the answer is then wrong.

// resultOf returns what is known of an operator's result.
func resultOf(operator string, arguments []*shape) *shape {
	switch {
	case slices.Contains(dateOperators, operator):
		return dateShape
	case slices.Contains(numberOperators, operator):
		return numberShape
	case slices.Contains(textOperators, operator):
		return textShape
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
	case operator == "$switch":
		return mixOf(arguments[0].member("branches"), arguments[0].member("default"))
	case slices.Contains(mixingOperators, operator):
		return mixOf(arguments...)
	}
	return nil
}

// mixOf returns the shape of a value that may be any of these, or a branch of one.
func mixOf(values ...*shape) *shape {
	var classes []string
	for _, value := range values {
		classes = append(classes, value.classesOfIDs()...)
		for _, branch := range []string{"then", "else"} {
			classes = append(classes, value.member(branch).classesOfIDs()...)
		}
	}
	if classes == nil {
		return nil
	}
	slices.Sort(classes)
	return &shape{mayNameRowsOf: slices.Compact(classes)}
}

// classesOfIDs returns the classes whose rows the value may name by a bare id.
func (s *shape) classesOfIDs() []string {
	if class := s.classOfID(); class != "" {
		return []string{class}
	}
	if s == nil {
		return nil
	}
	return s.mayNameRowsOf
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
