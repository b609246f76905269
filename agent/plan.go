package agent

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongolayout"
	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// A plan also holds filters, index bounds and row counts, which would show policy values and
// rows outside the view. So only these keys of MongoDB's and PostgreSQL's plans pass.
var (
	planBranches = []string{
		"queryPlanner", "winningPlan", "queryPlan", "inputStage", "inputStages", "shards",
		"QUERY PLAN", "Plan", "Plans",
	}
	planLeaves = []string{
		"stage", "indexName", "keyPattern", "direction", "isMultiKey",
		"Node Type", "Index Name", "Scan Direction",
	}
)

// planNode is as much of a database's query plan as a caller may see.
type planNode struct {
	// stage is MongoDB's name for this step, or empty if the node is not one.
	stage  string
	isList bool
	// parts are in the database's order.
	parts []planPart
}

// planPart is a member of a planNode, or an item of a list. It has either a leaf or a branch.
type planPart struct {
	name   string
	leaf   string
	branch *planNode
}

// readPlan keeps the parts of an explain reply that a caller may see.
func readPlan(reply json.RawMessage, showsColumn func(string) bool) *planNode {
	return readPlanNode(gjson.ParseBytes(reply), showsColumn)
}

func readPlanNode(source gjson.Result, showsColumn func(string) bool) *planNode {
	node := &planNode{isList: source.IsArray()}
	if source.Get("objectId").Exists() {
		// A trigger has given a row in place of the plan, and a column may have the name of a leaf.
		return node
	}
	for key, value := range source.ForEach {
		name := key.Str
		if node.isList || slices.Contains(planBranches, name) {
			node.parts = append(node.parts, planPart{name: name, branch: readPlanNode(value, showsColumn)})
			continue
		}
		if !slices.Contains(planLeaves, name) {
			continue
		}
		namesIndex := name == "keyPattern" || name == "indexName"
		if namesIndex && !showsIndex(source.Get("keyPattern"), showsColumn) {
			continue
		}
		if name == "stage" {
			node.stage = value.Str
		}
		node.parts = append(node.parts, planPart{name: name, leaf: value.Raw})
	}
	return node
}

// comparableIn returns the test of whether a plan may name a column.
func comparableIn(view *security.View) func(string) bool {
	return func(column string) bool {
		_, err := view.Comparable(column)
		return err == nil
	}
}

// showsIndex reports whether every column of an index is visible.
func showsIndex(keyPattern gjson.Result, showsColumn func(string) bool) bool {
	for key := range keyPattern.ForEach {
		column, _, _ := strings.Cut(mongolayout.APIName(key.Str), ".")
		if !showsColumn(column) {
			return false
		}
	}
	return true
}

// stages lists MongoDB's stages, the last to run first.
func (n *planNode) stages() []string {
	var stages []string
	if n.stage != "" {
		stages = append(stages, n.stage)
	}
	for _, part := range n.parts {
		if part.branch != nil {
			stages = append(stages, part.branch.stages()...)
		}
	}
	return stages
}

// encode returns the plan as JSON.
func (n *planNode) encode() string {
	if n.isList {
		items := make([]string, len(n.parts))
		for i, part := range n.parts {
			items[i] = part.encode()
		}
		return compactjson.Array(items)
	}
	var object compactjson.Object
	for _, part := range n.parts {
		object.Add(part.name, part.encode())
	}
	return string(object.Finish())
}

func (p planPart) encode() string {
	if p.branch != nil {
		return p.branch.encode()
	}
	return p.leaf
}
