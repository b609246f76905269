package tools

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const nullReadingHint = `"null" was read as that text, and as a null or missing value too. ` +
	`For only the text, use {"$regex":"^null$"}. For only a null or missing value, use null without quotes.`

// withNullHint adds to a hint that one of the filters compares a field with the text "null".
func withNullHint(ctx context.Context, call *agent.Call, hint string, filters ...json.RawMessage) string {
	spellsNull := func(filter json.RawMessage) bool {
		return bytes.Contains(filter, []byte(`"null"`)) && filterSpellsNull(gjson.ParseBytes(filter))
	}
	if !slices.ContainsFunc(filters, spellsNull) {
		return hint
	}
	return strings.TrimSpace(hint + " " + admitted(ctx, call, nullReadingHint))
}

// allMatches returns the filters of a pipeline's $match stages, and those of the pipelines inside it.
func allMatches(pipeline json.RawMessage) []json.RawMessage {
	var filters []json.RawMessage
	for key, value := range gjson.ParseBytes(pipeline).ForEach {
		switch {
		case key.Str == "$match" || key.Str == "restrictSearchWithMatch":
			filters = append(filters, json.RawMessage(value.Raw))
		case value.Type == gjson.JSON:
			filters = append(filters, allMatches(json.RawMessage(value.Raw))...)
		}
	}
	return filters
}

func filterSpellsNull(filter gjson.Result) bool {
	if !filter.IsObject() {
		return false
	}
	for key, value := range filter.ForEach {
		found := false
		switch key.Str {
		case "$and", "$or", "$nor", "$not":
			found = slices.ContainsFunc(value.Array(), filterSpellsNull)
		default:
			found = !strings.HasPrefix(key.Str, "$") && testSpellsNull(value)
		}
		if found {
			return true
		}
	}
	return false
}

// testSpellsNull looks at what a filter says about one field.
func testSpellsNull(test gjson.Result) bool {
	if !test.IsObject() {
		return security.SpellsNull(test.Str)
	}
	for key, operand := range test.ForEach {
		found := false
		switch key.Str {
		case "$eq", "$ne", "$in", "$nin", "$all", "$not", "$containedIn", "$containsAll":
			found = slices.ContainsFunc(operand.Array(), testSpellsNull)
		case "$elemMatch":
			found = testSpellsNull(operand) || filterSpellsNull(operand)
		case "$inQuery", "$notInQuery":
			found = filterSpellsNull(operand.Get("where"))
		case "$select", "$dontSelect":
			found = filterSpellsNull(operand.Get("query.where"))
		}
		if found {
			return true
		}
	}
	return false
}
