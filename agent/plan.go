package agent

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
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

func outlinePlan(plan json.RawMessage) json.RawMessage {
	return json.RawMessage(outline(gjson.ParseBytes(plan)))
}

func outline(node gjson.Result) string {
	var kept []string
	for key, child := range node.ForEach {
		switch {
		case node.IsArray():
			kept = append(kept, outline(child))
		case slices.Contains(planBranches, key.Str):
			kept = append(kept, key.Raw+":"+outline(child))
		case slices.Contains(planLeaves, key.Str):
			kept = append(kept, key.Raw+":"+child.Raw)
		}
	}
	if node.IsArray() {
		return "[" + strings.Join(kept, ",") + "]"
	}
	return "{" + strings.Join(kept, ",") + "}"
}
