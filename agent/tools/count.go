package tools

import (
	"context"
	"encoding/json"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

var countObjects = &agent.Tool{
	Name:        "count_objects",
	Description: "Count rows exactly. where as in query_class.",
	Category:    categoryQuery,
	Timeout:     20 * time.Second,
	Args:        []agent.Arg{classArg, whereArg, canonicalArg},
	Run:         agent.Handle(runCountObjects),
}

type filterArgs struct {
	target
	Where json.RawMessage `json:"where"`
}

func (args filterArgs) query(ctx context.Context, call *agent.Call, op security.Operation) (security.Query, error) {
	view, err := args.view(ctx, call, op)
	if err != nil {
		return security.Query{}, err
	}
	where, err := view.Where(args.Where)
	return security.Query{View: view, Where: where}, err
}

type countResult struct {
	ClassName   string          `json:"class_name"`
	Count       int64           `json:"count"`
	Constraints json.RawMessage `json:"constraints"`
	Hint        string          `json:"hint,omitempty"`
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
	if err != nil {
		return countResult{}, err
	}
	return countResult{
		ClassName:   q.View.Class(),
		Count:       count,
		Constraints: repeated(call, constraints),
		Hint:        filterHint(ctx, call, q.View, args.Where, count > 0),
	}, nil
}

type conjunction struct {
	And []json.RawMessage `json:"$and"`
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
	for key, value := range added {
		if _, inBoth := merged[key]; inBoth {
			return json.Marshal(conjunction{And: []json.RawMessage{first, second}})
		}
		merged[key] = value
	}
	return json.Marshal(merged)
}
