package extjson

import (
	"fmt"
	"strings"
	"unicode/utf16"

	"github.com/tidwall/gjson"
)

// Filters forgive: "null", "me", "/a/i" and ObjectId("a") each stand for more than their text. A named
// query's param must not. It is told apart by its spelling in JSON, with every character escaped, which
// passes through code that knows nothing of it and which no encoder gives a word.

const escapeLength = len(`\u0000`)

// Exact returns text as a JSON string that filters and pipelines read as that text alone.
func Exact(text string) string {
	if !hasOtherReading(text) {
		return encode(text).Raw
	}
	var spelled strings.Builder
	for _, unit := range utf16.Encode([]rune(text)) {
		fmt.Fprintf(&spelled, `\u%04x`, unit)
	}
	return `"` + spelled.String() + `"`
}

func hasOtherReading(text string) bool {
	_, isConstructed := Constructed(text)
	_, isSlashed := Slashed(text)
	// These start a guarded cell of CSV, and join a class to an id.
	isMarked := strings.HasPrefix(text, "'") || strings.Index(text, "$") > 0
	return isConstructed || isSlashed || isMarked || text == "null" || text == "me"
}

// IsExact reports whether a value is a string that [Exact] has spelled.
func IsExact(value gjson.Result) bool {
	if !strings.HasPrefix(value.Raw, `"\u`) {
		return false
	}
	units := len(utf16.Encode([]rune(value.Str)))
	return len(value.Raw) == units*escapeLength+len(`""`) && hasOtherReading(value.Str)
}
