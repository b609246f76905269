package extjson

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
)

// Member returns the value of exactly this key, which gjson's own Get would read as a path.
func Member(object gjson.Result, key string) gjson.Result {
	if object.IsObject() {
		for name, value := range compactjson.Members(object.Raw) {
			if compactjson.Unquote(name) == key {
				return gjson.Parse(value)
			}
		}
	}
	return gjson.Result{}
}

// MemberText returns the string under the first of the keys that holds one which is not empty.
func MemberText(object gjson.Result, keys ...string) string {
	for _, key := range keys {
		if text := Member(object, key).Str; text != "" {
			return text
		}
	}
	return ""
}

// TextOrMember is [MemberText] for a value that may also be written as a bare string.
func TextOrMember(value gjson.Result, keys ...string) string {
	if value.Type == gjson.String {
		return value.Str
	}
	return MemberText(value, keys...)
}

// TypeTag returns the tag of a typed value, in Parse's spelling or in the one that we print.
func TypeTag(value gjson.Result) string { return MemberText(value, "__type", "_type") }

// DateText returns the text of a string, or of a date in Parse's or MongoDB's form.
func DateText(value gjson.Result) string { return TextOrMember(value, "iso", "$date", "$relativeTime") }

// IsLogical reports whether a key is an operator that joins whole filters.
func IsLogical(key string) bool { return key == "$and" || key == "$or" || key == "$nor" }

// HasDollarKey reports whether a value is an object with a key that starts with $, other than these.
func HasDollarKey(value gjson.Result, except ...string) bool {
	if !value.IsObject() {
		return false
	}
	for key := range value.ForEach {
		if strings.HasPrefix(key.Str, "$") && !slices.Contains(except, key.Str) {
			return true
		}
	}
	return false
}
