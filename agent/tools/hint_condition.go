package tools

import (
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
)

const (
	maxShownCondition = 160
	// maxTexts is how many strings of a list are taken for possible mistakes.
	maxTexts = 3
	notTrue  = `{"$ne":true}`
)

// condition is one member of a filter, as the caller wrote it.
type condition struct {
	key   string
	value gjson.Result
}

// conjuncts returns the conditions that must all hold for a filter to match.
func conjuncts(filter gjson.Result) []condition {
	if !filter.IsObject() {
		return nil
	}
	var all []condition
	for key, value := range filter.ForEach {
		if key.Str != "$and" {
			all = append(all, condition{key: key.Str, value: value})
			continue
		}
		for _, part := range value.ForEach {
			all = append(all, conjuncts(part)...)
		}
	}
	return all
}

// with returns the condition with other JSON for its value.
func (c condition) with(value string) condition {
	return condition{key: c.key, value: gjson.Parse(value)}
}

// filter returns the condition as a filter of its own.
func (c condition) filter() json.RawMessage {
	filter, _ := compactjson.Marshal(map[string]json.RawMessage{c.key: json.RawMessage(c.value.Raw)})
	return filter // The value was cut from valid JSON.
}

// String returns the condition as a hint shows it.
func (c condition) String() string {
	if filter := c.filter(); len(filter) <= maxShownCondition {
		return string(filter)
	}
	return "the condition on " + c.key
}

// operand returns what the field must equal, or for any other test the whole value.
func (c condition) operand() gjson.Result {
	if operand := c.value.Get("$eq"); c.value.IsObject() && operand.Exists() {
		return operand
	}
	return c.value
}

// texts returns the first strings that the field is to equal or to hold.
func (c condition) texts() []string {
	operands := []gjson.Result{c.operand()}
	if c.value.IsObject() {
		operands = append(operands, c.value.Get("$in").Array()...)
		operands = append(operands, c.value.Get("$all").Array()...)
	}
	var texts []string
	for _, operand := range operands {
		if operand.Type == gjson.String && len(texts) < maxTexts {
			texts = append(texts, operand.Str)
		}
	}
	return texts
}

// column returns the first name of the condition's path.
func (c condition) column() string {
	column, _, _ := strings.Cut(c.key, ".")
	return column
}

func jsonText(text string) string {
	encoded, _ := compactjson.Marshal(text) // Strings always encode.
	return string(encoded)
}
