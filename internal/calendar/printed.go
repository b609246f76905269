package calendar

import (
	"strings"
	"time"
)

// Inside an Object or Array, text in the form in which results print a Date cannot be told from one. So
// it is compared as the time that it spells. Such texts sort as their times do.

// PrintedPattern matches text in the form in which results print a Date.
const PrintedPattern = `^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}\.[0-9]{3}Z$`

// Print spells a time as Parse does: UTC, to the millisecond.
func Print(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }

// TextOverreaches reports whether $lt, $lte, $gt or $gte with some text as its bound would admit a
// printed time that it does not admit with the time that the text names.
func TextOverreaches(operator, text string, bound time.Time) bool {
	printed := Print(bound)
	if operator == "$lt" || operator == "$lte" {
		return text > printed
	}
	// No printed time lies between "2025-06" and its first instant.
	isItsStart := strings.HasPrefix(printed, text) && strings.HasSuffix(Print(earliest), printed[len(text):])
	return text < printed && (operator == "$gt" || !isItsStart)
}

// Passing returns the times that $lt, $lte, $gt or $gte admits.
func Passing(operator string, bound time.Time) Span {
	switch operator {
	case "$lt":
		return Span{First: earliest, Last: bound.Add(-time.Millisecond)}
	case "$lte":
		return Span{First: earliest, Last: bound}
	case "$gt":
		return Span{First: bound.Add(time.Millisecond), Last: latest}
	}
	return Span{First: bound, Last: latest}
}
