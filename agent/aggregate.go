package agent

import (
	"context"
	"encoding/json"
	"iter"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/pipeline"
	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// Pipeline is an aggregation that policy has approved.
type Pipeline struct {
	call *Call
	view *security.View
	plan *pipeline.Plan
	// mark was made before the plan's sub-queries ran.
	mark load.Mark
}

// CanAggregate reports whether [Call.Pipeline] can reach the View's class.
func (c *Call) CanAggregate(view *security.View) bool {
	return c.requireDatabase() == nil && (c.canUseREST() || view.CheckDirect() == nil)
}

// AggregatesDirectly reports whether MongoDB alone can answer a pipeline over the rows of a View that
// match a filter. If not, [Call.Pipeline] first reads them all as [Call.Find] would.
func (c *Call) AggregatesDirectly(ctx context.Context, view *security.View, where security.Filter) bool {
	for _, read := range (security.Query{View: view, Where: where}).Views() {
		if c.direct(ctx, read) != nil {
			return false
		}
	}
	return true
}

// Pipeline checks a JSON array of MongoDB stages, in API names and values, to run over a Find
// View after an optional filter. It reads nothing but the filters' sub-queries.
func (c *Call) Pipeline(
	ctx context.Context, view *security.View, where security.Filter, stages json.RawMessage,
) (*Pipeline, error) {
	if err := c.requireDatabase(); err != nil {
		return nil, err
	}
	mark := load.NewMark(ctx)
	rows := callRows{call: c, subQueries: parse.NewSubQueryBudget(c.MaxScanRows())}
	request := pipeline.Request{View: view, Where: where, Stages: stages, Rows: rows, AnyDepth: true}
	plan, err := pipeline.Compile(ctx, c.agent.app.mongo, request)
	if err != nil {
		c.agent.app.warnOfOldDatabase(ctx, err)
		return nil, err
	}
	for _, read := range plan.Reads() {
		if err := c.checkPaths(ctx, read); err != nil {
			return nil, err
		}
	}
	return &Pipeline{call: c, view: view, plan: plan, mark: mark}, nil
}

// callRows gives a pipeline the caller's rows.
type callRows struct {
	call *Call
	// subQueries, if set, is shared by the filters of all its reads.
	subQueries *parse.SubQueryBudget
}

func (r callRows) Origin(ctx context.Context, view *security.View) (pipeline.Origin, error) {
	return r.call.origin(ctx, view)
}

func (r callRows) FromParse(ctx context.Context, q security.Query, yield func(security.Row) bool) error {
	rest, err := r.call.rest()
	if err != nil {
		return err
	}
	rest = rest.WithSubQueryBudget(r.subQueries)
	return load.InTurn(ctx, loadOf(q, false), yield, func(ctx context.Context, yield func(security.Row) bool) error {
		return rest.Scan(ctx, q, func(row security.Row) bool { return !q.View.Admits(row) || yield(row) })
	})
}

func (r callRows) FromDatabase(ctx context.Context, q security.Query, yield func(security.Row) bool) error {
	return load.InTurn(ctx, loadOf(q, true), yield, func(ctx context.Context, yield func(security.Row) bool) error {
		return r.call.directReader(ctx).Find(ctx, q, yield)
	})
}

// Filter returns the part of the caller's filter that can use an index.
func (p *Pipeline) Filter() security.Filter { return p.plan.Filter }

// CheckPath refuses a dotted path that the results cannot hold.
func (p *Pipeline) CheckPath(path string) error { return p.plan.CheckPath(path) }

// Limit ends the pipeline after n results.
func (p *Pipeline) Limit(n int) { p.plan.Limit(n) }

// Rows runs the pipeline, and returns its normalised results as [Call.Find] returns rows.
func (p *Pipeline) Rows(ctx context.Context) iter.Seq2[json.RawMessage, error] {
	return func(yield func(json.RawMessage, error) bool) {
		err := p.run(ctx, func(result json.RawMessage) bool { return yield(p.shape(result), nil) })
		if err != nil {
			p.call.agent.app.warnOfOldDatabase(ctx, err)
			yield(nil, err)
		}
	}
}

func (p *Pipeline) run(ctx context.Context, yield func(json.RawMessage) bool) error {
	defer p.mark.Release()
	plan, err := p.plan.Supply(ctx)
	if err != nil {
		return err
	}
	query := load.Query{Stoppable: true, Unbroken: plan.HasSlowPattern()}
	for _, read := range plan.Reads() {
		query.Unbroken = query.Unbroken || loadOf(read, true).Unbroken
	}
	return load.InTurn(ctx, query, yield, func(ctx context.Context, yield func(json.RawMessage) bool) error {
		return plan.Run(ctx, p.call.agent.app.mongo, yield)
	})
}

// shape normalises one result, which is always given as an object.
func (p *Pipeline) shape(result json.RawMessage) json.RawMessage {
	row := p.view.Access().Shape(p.plan.WithPointers(result))
	if row[0] == '{' {
		return row
	}
	// The stages built a result in the form of one typed value, such as a date.
	var wrapped compactjson.Object
	wrapped.Add("value", string(row))
	return wrapped.Finish()
}
