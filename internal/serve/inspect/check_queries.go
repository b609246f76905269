package inspect

import (
	"context"
	"slices"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/pipeline"
	"github.com/parse-mcp/caddy-parse-mcp/internal/option"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// checkQueries compiles each named query under the policy, with a made-up value for each parameter.
func (c *checker) checkQueries(ctx context.Context) {
	before := c.findings()
	compiled := 0
	for _, query := range c.policy.Queries {
		in := "query " + query.Name
		c.checkParamClasses(in, query.Params)
		if c.class(in, query.Class) == nil {
			continue
		}
		if query.Pipeline != nil && !c.sameApp {
			c.skip("Compiling %s, which needs MongoDB.", in)
			continue
		}
		if err := c.compile(ctx, query); err != nil {
			c.fault("Correct the query, or open what it names.", "%s would fail: %s.", in, explain(err))
		}
		compiled++
	}
	if compiled > 0 && c.findings() == before {
		c.ok("Each query compiles under the policy.")
	}
}

func (c *checker) compile(ctx context.Context, query security.NamedQuery) error {
	view, err := c.widest().View(query.Class, security.Find)
	if err != nil {
		return err
	}
	sample, err := option.SampleQuery(withDefaultsAsSamples(query))
	if err != nil {
		return err
	}
	if query.Pipeline != nil {
		ctx, cancel := context.WithTimeout(ctx, questionTimeout)
		defer cancel()
		_, err := pipeline.Compile(ctx, c.backend.Mongo, pipeline.Request{View: view, Stages: sample, Rows: noRows{}})
		return err
	}
	where, err := view.Where(sample)
	if err != nil {
		return err
	}
	if _, err := view.Select(query.Keys, query.Include); err != nil {
		return err
	}
	_, err = view.Order(query.Order, where)
	return err
}

// withDefaultsAsSamples keeps a made-up word from standing where only some will do, as for a time zone.
func withDefaultsAsSamples(query security.NamedQuery) security.NamedQuery {
	query.Params = slices.Clone(query.Params)
	for i, param := range query.Params {
		if text, isText := param.Default.(string); isText {
			query.Params[i].Values = &[]string{text}
		}
	}
	return query
}

// noRows lets a pipeline be compiled whatever the route of its classes, and reads nothing.
type noRows struct{}

func (noRows) Origin(context.Context, *security.View) (pipeline.Origin, error) {
	return pipeline.Stored, nil
}

func (noRows) FromParse(context.Context, security.Query, func(security.Row) bool) error { return nil }

func (noRows) FromDatabase(context.Context, security.Query, func(security.Row) bool) error {
	return nil
}
