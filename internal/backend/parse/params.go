package parse

import (
	"net/url"
	"slices"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// selectionParams returns the keys and include parameters of a selection.
func selectionParams(selection *security.Selection) (url.Values, error) {
	params := url.Values{}
	setKeys(params, selection.Fetch())
	var paths []string
	for _, include := range selection.Includes() {
		if include.View != nil {
			if err := include.View.CheckAsClient(); err != nil {
				return nil, err
			}
		}
		paths = append(paths, strings.Join(include.Path, "."))
	}
	if paths != nil {
		params.Set("include", strings.Join(paths, ","))
	}
	return params, nil
}

// setKeys asks for the given columns, or with nil for all.
func setKeys(params url.Values, keys []string) {
	// Parse loses these two columns from any read that names its keys.
	if keys != nil && !slices.Contains(keys, "lastUsed") && !slices.Contains(keys, "timesUsed") {
		params.Set("keys", strings.Join(keys, ","))
	}
}

// namesJSONWord reports whether a list of columns is just one called null, true or false. Parse Server
// reads each parameter of a URL as JSON if it can, and would then ignore that one.
func namesJSONWord(params url.Values) bool {
	for _, list := range []string{"order", "keys", "include"} {
		switch params.Get(list) {
		case "null", "true", "false":
			return true
		}
	}
	return false
}

// followsAny reports whether the include parameter names one of the columns.
func followsAny(params url.Values, columns []string) bool {
	for path := range strings.SplitSeq(params.Get("include"), ",") {
		if slices.Contains(columns, path) {
			return true
		}
	}
	return false
}

func orderParam(order []security.Sort) string {
	keys := make([]string, len(order))
	for i, key := range order {
		keys[i] = key.Path.String()
		if key.Descending {
			keys[i] = "-" + keys[i]
		}
	}
	return strings.Join(keys, ",")
}

// leavesOf returns the nodes of a filter that are no conjunction, disjunction or negation.
func leavesOf(filters ...security.Filter) []security.Filter {
	var leaves []security.Filter
	for _, filter := range filters {
		switch node := filter.(type) {
		case nil:
		case security.All:
			leaves = append(leaves, leavesOf(node...)...)
		case security.Any:
			leaves = append(leaves, leavesOf(node...)...)
		case security.None:
			leaves = append(leaves, leavesOf(node...)...)
		default:
			leaves = append(leaves, filter)
		}
	}
	return leaves
}

// columnsOf returns the stored columns that a filter compares with values.
func columnsOf(filter security.Filter) []string {
	var columns []string
	for _, leaf := range leavesOf(filter) {
		condition, ok := leaf.(security.Condition)
		if ok && condition.Path.Field.Type != security.TypeRelation {
			columns = append(columns, condition.Path.Field.Name)
		}
	}
	return columns
}

// hasPattern reports whether a filter holds a $regex or a $text.
func hasPattern(filter security.Filter) bool {
	return slices.ContainsFunc(leavesOf(filter), func(leaf security.Filter) bool {
		switch node := leaf.(type) {
		case security.Text:
			return true
		case security.Condition:
			return node.Op == security.Matches
		case security.SubQuery:
			return hasPattern(node.Where)
		}
		return false
	})
}
