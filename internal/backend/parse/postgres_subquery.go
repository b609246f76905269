package parse

import (
	"context"
	"net/url"
	"slices"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// maxNestedPointers bounds a sub-query that is listed for PostgreSQL, where each pointer takes several tests.
const maxNestedPointers = 500

// withNestedSubQueriesListed returns the query's filter with, on PostgreSQL, each $inQuery on a place
// inside an Object or Array run and replaced by its pointers. The adapter has no spelling for one.
// Nor has an older Parse Server on MongoDB.
func (r Reader) withNestedSubQueriesListed(ctx context.Context, q security.Query) (security.Filter, error) {
	if !slices.ContainsFunc(leavesOf(q.Where), isNestedInQuery) {
		return q.Where, nil
	}
	database, err := r.findDatabase(ctx, q)
	if err != nil {
		return nil, err
	}
	if database != postgresDatabase && !r.client.losesNestedObjects(ctx) {
		return q.Where, nil
	}
	r.budget = r.subQueryBudget()
	return r.listNested(ctx, q.Where)
}

func isNestedInQuery(leaf security.Filter) bool {
	sub, ok := leaf.(security.SubQuery)
	return ok && sub.Key == nil && (len(sub.Path.Inside) > 0 || sub.Path.Field.Type == security.TypeObject)
}

func (r Reader) listNested(ctx context.Context, filter security.Filter) (security.Filter, error) {
	switch node := filter.(type) {
	case security.All:
		members, err := r.listEachNested(ctx, node)
		return security.And(members...), err
	case security.Any:
		members, err := r.listEachNested(ctx, node)
		return security.Or(members...), err
	case security.None:
		members, err := r.listEachNested(ctx, node)
		return security.Not(security.Or(members...)), err
	case security.SubQuery:
		if isNestedInQuery(node) {
			return r.pointersFound(ctx, node)
		}
	}
	return filter, nil
}

func (r Reader) listEachNested(ctx context.Context, filters []security.Filter) ([]security.Filter, error) {
	listed := make([]security.Filter, len(filters))
	for i, filter := range filters {
		member, err := r.listNested(ctx, filter)
		if err != nil {
			return nil, err
		}
		listed[i] = member
	}
	return listed, nil
}

// pointersFound runs a sub-query as the caller, and returns the condition that it comes to.
func (r Reader) pointersFound(ctx context.Context, sub security.SubQuery) (security.Filter, error) {
	q := security.Query{View: sub.View, Where: sub.Where, Limit: maxNestedPointers + 1}
	params := url.Values{"order": {"objectId"}}
	setKeys(params, append(sub.View.NarrowingColumns(), "objectId"))
	var pointers []security.Value
	err := r.find(ctx, q, params, func(row security.Row) (bool, error) {
		pointers = append(pointers, security.Pointer{Class: sub.View.Class(), ID: strings.Clone(row.ID())})
		return true, nil
	})
	if err != nil {
		return nil, err
	}
	if len(pointers) > maxNestedPointers {
		return nil, fault.Errorf(fault.InvalidQuery,
			"On PostgreSQL or a Parse Server before %s, a sub-query on %s may find at most %d rows of %s. "+
				"Narrow its where, and combine the answers.",
			keepsNestedObjects, sub.Path, maxNestedPointers, sub.View.Class())
	}
	var holds security.Filter = security.Any{}
	if pointers != nil {
		holds = compare(sub.Path, security.In, pointers...)
	}
	if sub.Negated {
		return security.Not(holds), nil
	}
	return holds, nil
}
