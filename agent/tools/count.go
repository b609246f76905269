package tools

import (
	"context"
	"encoding/json"
	"maps"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

var countObjects = &agent.Tool{
	Name:        "count_objects",
	Description: "Count rows exactly. where is as in query_class.",
	Category:    categoryQuery,
	Timeout:     20 * time.Second,
	Args:        []agent.Arg{classArg, whereArg, canonicalArg},
	Run:         agent.Handle(runCountObjects),
}

type filterArgs struct {
	target
	Where json.RawMessage `json:"where"`
}

func (args filterArgs) query(ctx context.Context, call *agent.Call, op security.Operation) (q security.Query, err error) {
	if q.View, err = args.view(ctx, call, op); err == nil {
		q.Where, err = q.View.Where(args.Where)
	}
	return q, err
}

type countResult struct {
	ClassName   string          `json:"class_name"`
	Count       int64           `json:"count"`
	Constraints json.RawMessage `json:"constraints"`
}

func runCountObjects(ctx context.Context, call *agent.Call, args filterArgs) (countResult, error) {
	q, err := args.query(ctx, call, security.Count)
	if err != nil {
		return countResult{}, err
	}
	count, err := call.Count(ctx, q.View, q.Where)
	if err != nil {
		return countResult{}, err
	}
	constraints, err := mergeFilters(orEmpty(args.Where), q.View.CanonicalFilter())
	return countResult{q.View.Class(), count, repeated(call, constraints)}, err
}

// mergeFilters writes the conjunction of two filters, as one object where their keys differ.
func mergeFilters(first, second json.RawMessage) (json.RawMessage, error) {
	if second == nil {
		return first, nil
	}
	var merged, added map[string]json.RawMessage
	if err := json.Unmarshal(first, &merged); err != nil {
		return nil, err
	}
	if err := json.Unmarshal(second, &added); err != nil {
		return nil, err
	}
	distinct := len(merged) + len(added)
	if maps.Copy(merged, added); len(merged) < distinct {
		return json.Marshal(map[string][]json.RawMessage{"$and": {first, second}})
	}
	return json.Marshal(merged)
}

var explainQuery = &agent.Tool{
	Name:        "explain_query",
	Description: "Show which index a filter would use.",
	Category:    categoryQuery,
	Timeout:     30 * time.Second,
	Needs:       agent.NeedsMaster,
	Args:        []agent.Arg{classArg, whereArg},
	Run:         agent.Handle(runExplainQuery),
}

type explainResult struct {
	ClassName   string          `json:"class_name"`
	Constraints json.RawMessage `json:"constraints"`
	Explanation json.RawMessage `json:"explanation"`
}

func runExplainQuery(ctx context.Context, call *agent.Call, args filterArgs) (explainResult, error) {
	q, err := args.query(ctx, call, security.Find)
	if err != nil {
		return explainResult{}, err
	}
	plan, err := call.Explain(ctx, q)
	return explainResult{q.View.Class(), repeated(call, orEmpty(args.Where)), plan}, err
}
