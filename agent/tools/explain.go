package tools

import (
	"context"
	"encoding/json"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

var explainQuery = &agent.Tool{
	Name:        "explain_query",
	Description: "Which index a filter would use.",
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
	constraints := repeated(call, orEmpty(args.Where))
	return explainResult{ClassName: q.View.Class(), Constraints: constraints, Explanation: plan}, err
}
