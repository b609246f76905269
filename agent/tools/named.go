package tools

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// A named query's caller may have no other tool, and cannot change its filter. So its hints are its
// own, and none is learnt by probing the class.
const (
	namedPageHint     = "Follow next_call for any further rows. Rows too large to show whole lost the dropped_fields."
	namedPipelineHint = "The results are cut to fit, and there may be more. Narrow the arguments, if they allow."
	namedLimitHint    = "The results stop at auto_limit, and there may be more. Narrow the arguments, if they allow."
)

// namedQuery is the operator's query, with the arguments that stand for its params.
type namedQuery struct {
	security.NamedQuery
	params []agent.Arg
}

func namedQueryTool(declared security.NamedQuery) *agent.Tool {
	query := &namedQuery{NamedQuery: declared, params: paramArgs(declared.Params)}
	tool := &agent.Tool{
		Name:        query.Name,
		Title:       query.Title,
		Description: cmp.Or(query.Description, query.Title, "Runs the app's query "+query.Name+"."),
		Category:    categoryCustom,
		Tabular:     true,
	}
	if query.Pipeline != nil {
		tool.Timeout = aggregate.Timeout
		tool.Needs = agent.NeedsMongo
		tool.Args = query.params
		tool.Run = query.runPipeline
		return tool
	}
	tool.Args = slices.Concat(query.params, []agent.Arg{skipArg, cursorArg})
	tool.Run = agent.Handle(query.runRows)
	return tool
}

// pagePlace is where a page starts.
type pagePlace struct {
	Skip   int    `json:"skip"`
	Cursor string `json:"cursor"`
}

func (q *namedQuery) runRows(ctx context.Context, call *agent.Call, place pagePlace) (any, error) {
	where, err := call.FillQuery(ctx, q.NamedQuery, onlyArguments(call, q.params).Finish())
	if err != nil {
		return nil, err
	}
	return runQueryClass(ctx, call, queryArgs{named: q, rowArgs: rowArgs{
		target:  target{ClassName: q.Class},
		Limit:   q.Limit,
		Skip:    place.Skip,
		Cursor:  place.Cursor,
		Where:   where,
		Order:   q.Order,
		Keys:    q.Keys,
		Include: q.Include,
	}})
}

// nextCall repeats the caller's own arguments, and so shows nothing of the operator's filter.
func (q *namedQuery) nextCall(call *agent.Call, next rowArgs) *nextCall {
	arguments := onlyArguments(call, q.params)
	arguments.Add("skip", strconv.Itoa(next.Skip))
	arguments.Add("cursor", compactjson.String(next.Cursor))
	return &nextCall{Tool: q.Name, Arguments: arguments.Finish()}
}

func (q *namedQuery) runPipeline(ctx context.Context, call *agent.Call) (any, error) {
	stages, err := call.FillQuery(ctx, q.NamedQuery, call.Arguments())
	if err != nil {
		return nil, err
	}
	return runAggregate(ctx, call, aggregateArgs{target: target{ClassName: q.Class}, Pipeline: stages, isNamed: true})
}

// useNamedHints replaces the hints that tell a caller to change the pipeline.
func (r *aggregateResult) useNamedHints() {
	r.Hint = ""
	if r.AutoLimited {
		r.Hint = namedLimitHint
	}
	if r.Truncation != nil {
		r.Truncation.Hint = namedPipelineHint
	}
}
