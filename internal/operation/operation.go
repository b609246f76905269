// Package operation works out what one of Parse's __op forms does to a JSON value, for previews and
// for policy alike. It checks nothing: its operands have been read already.
package operation

import (
	"encoding/json"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
)

// After returns what an edit leaves of a value, unless a trigger steps in. An empty op sets it.
func After(op string, old, written gjson.Result) gjson.Result {
	switch op {
	case "":
		return written
	case "Delete":
		return gjson.Result{}
	case "Increment":
		sum, _ := json.Marshal(old.Num + written.Get("amount").Num) // The View has refused a sum past float64.
		return gjson.ParseBytes(sum)
	}
	var items []string
	for _, item := range listAfter(op, old.Array(), written.Get("objects").Array()) {
		items = append(items, item.Raw)
	}
	return gjson.Parse(compactjson.Array(items))
}

// listAfter applies Add, AddUnique or Remove to a list.
func listAfter(op string, old, operands []gjson.Result) []gjson.Result {
	list := slices.Clone(old)
	switch op {
	case "Remove":
		removed := valueSet(operands)
		return slices.DeleteFunc(list, func(item gjson.Result) bool { return removed[valueKey(item)] })
	case "AddUnique":
		present := valueSet(old)
		for _, item := range operands {
			if key := valueKey(item); !present[key] {
				present[key] = true
				list = append(list, item)
			}
		}
		return list
	}
	return append(list, operands...)
}

func valueSet(values []gjson.Result) map[string]bool {
	set := make(map[string]bool, len(values))
	for _, value := range values {
		set[valueKey(value)] = true
	}
	return set
}

// valueKey gives equal values one spelling.
func valueKey(value gjson.Result) string {
	encoded, _ := json.Marshal(value.Value()) // What was decoded from JSON encodes.
	return string(encoded)
}
