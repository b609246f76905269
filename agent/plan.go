package agent

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongolayout"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// A plan also holds filters, index bounds and row counts, which would show policy values and
// rows outside the view. So only these keys of MongoDB's and PostgreSQL's plans pass.
var (
	planBranches = []string{
		"queryPlanner", "winningPlan", "queryPlan", "inputStage", "inputStages", "shards", "QUERY PLAN", "Plan", "Plans",
	}
	planLeaves = []string{
		"stage", "indexName", "keyPattern", "direction", "isMultiKey", "Node Type", "Index Name", "Scan Direction",
	}
)

func outline(view *security.View, node gjson.Result) string {
	var kept []string
	for key, child := range node.ForEach {
		switch {
		case node.IsArray():
			kept = append(kept, outline(view, child))
		case slices.Contains(planBranches, key.Str):
			kept = append(kept, key.Raw+":"+outline(view, child))
		case (key.Str == "keyPattern" || key.Str == "indexName") && !showsIndex(view, node.Get("keyPattern")):
		case slices.Contains(planLeaves, key.Str):
			kept = append(kept, key.Raw+":"+child.Raw)
		}
	}
	if node.IsArray() {
		return "[" + strings.Join(kept, ",") + "]"
	}
	return "{" + strings.Join(kept, ",") + "}"
}

// showsIndex reports whether every column of an index is visible.
func showsIndex(view *security.View, keys gjson.Result) bool {
	for key := range keys.ForEach {
		column, _, _ := strings.Cut(mongolayout.APIName(key.Str), ".")
		if _, err := view.Comparable(column); err != nil {
			return false
		}
	}
	return true
}
