package security

import (
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/extjson"
)

// This file takes the spellings of values that models bring from MongoDB.

// maxWrapperNesting is more lists and objects than any one wrapped value has.
const maxWrapperNesting = 16

// unwrapped reads MongoDB's spellings of a value whose type is known, and returns any other as it is.
func unwrapped(fieldType FieldType, value gjson.Result) gjson.Result {
	if built, ok := extjson.Constructed(value.Str); ok && fieldType != TypeString && fieldType != TypeFile {
		return built
	}
	if strings.Count(value.Raw, "{")+strings.Count(value.Raw, "[") > maxWrapperNesting {
		return value
	}
	return extjson.Unwrap(value)
}

// wrappedType returns the type that an object such as {"$date": …} states, or "" for any other. An
// $oid is text, which may then be read as a pointer.
func wrappedType(written *printedValue) FieldType {
	if len(written.keys) != 1 {
		return ""
	}
	switch written.keys[0] {
	case "$date", "$relativeTime":
		return TypeDate
	case "$numberInt", "$numberLong", "$numberDouble", "$numberDecimal":
		return TypeNumber
	case "$oid":
		return TypeString
	}
	return ""
}

func (w *valueWriter) wrapped(at *place, fieldType FieldType, value gjson.Result) (*part, error) {
	if id := unwrapped(fieldType, value); fieldType == TypeString && id.Type == gjson.String {
		return w.text(at, id)
	}
	return w.typedPart(Field{Name: at.String(), Type: fieldType}, value)
}

// constructed reads what text such as ISODate("2025-08-01") builds.
func (w *valueWriter) constructed(at *place, text string, built gjson.Result) (*part, error) {
	fieldType := TypeString
	switch {
	case built.IsObject():
		fieldType = TypeDate
	case strings.Contains(text, "Number"):
		fieldType = TypeNumber
	}
	if fieldType != TypeString {
		w.noteReading(at, valueKind{Type: fieldType})
	}
	return w.wrapped(at, fieldType, built)
}
