package agent

import (
	"context"
	"encoding/json"
	"iter"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/pipeline"
	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// Pipeline is an aggregation that policy has approved.
type Pipeline struct {
	call *Call
	view *security.View
	plan *pipeline.Plan
}

// CanAggregate reports whether [Call.Pipeline] can reach the View's class.
func (c *Call) CanAggregate(view *security.View) bool { return c.direct(view) == nil }

// Pipeline checks a JSON array of MongoDB stages, in API names and values, to run over a Find
// View after an optional filter. It reads nothing but the filters' sub-queries.
func (c *Call) Pipeline(
	ctx context.Context, view *security.View, where security.Filter, stages json.RawMessage,
) (*Pipeline, error) {
	if err := c.direct(view); err != nil {
		return nil, err
	}
	request := pipeline.Request{View: view, Where: where, Stages: stages, Joinable: c.direct}
	plan, err := pipeline.Compile(ctx, c.agent.app.mongo, request)
	if err != nil {
		return nil, err
	}
	return &Pipeline{call: c, view: view, plan: plan}, nil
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
		err := p.call.agent.app.mongo.Aggregate(ctx, p.view.Class(), p.plan.Stages, func(result json.RawMessage) bool {
			return yield(p.shape(result), nil)
		})
		if err != nil {
			yield(nil, err)
		}
	}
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
