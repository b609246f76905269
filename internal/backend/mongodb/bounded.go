package mongodb

import (
	"context"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/bounds"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// direct is the part of MongoDB's query language that [condition] writes.
var direct bounds.Mongo

// bounded renders a condition that [condition] cannot. Plain tests, which indexes serve, settle most
// rows, and an expression judges those that they leave in doubt.
func (r renderer) bounded(ctx context.Context, c security.Condition) (bson.D, error) {
	if positive, isDenial := c.Positive(); isDenial {
		return r.render(ctx, security.None{positive})
	}
	enclosed := bounds.Of(c, direct)
	certain := plainFilter(enclosed.Certain)
	if enclosed.IsExact() {
		return certain, nil
	}
	if isOnlyInMemory(c) {
		return r.judged(ctx, c, enclosed.Possible)
	}
	test := doc("$expr", new(expression).onRow(c))
	var branches bson.A
	if !security.MatchesNothing(enclosed.Certain) {
		branches = append(branches, certain)
	}
	// The planner finds an index for each branch of one $or, but not through a second.
	for _, doubtful := range disjuncts(enclosed.Doubtful) {
		branches = append(branches, doc("$and", bson.A{plainFilter(doubtful), test}))
	}
	return doc("$or", branches), nil
}

// maxDisjuncts bounds the copies of one expression.
const maxDisjuncts = 4

func disjuncts(filter security.Filter) []security.Filter {
	branches, isAny := filter.(security.Any)
	if !isAny || len(branches) > maxDisjuncts {
		return []security.Filter{filter}
	}
	return branches
}

// plainFilter renders a bound, which holds only conditions that [condition] writes.
func plainFilter(filter security.Filter) bson.D {
	logical := func(operator string, members []security.Filter) bson.D {
		parts := make(bson.A, len(members))
		for i, member := range members {
			parts[i] = plainFilter(member)
		}
		return doc(operator, parts)
	}
	switch node := filter.(type) {
	case nil:
		return bson.D{}
	case security.All:
		return logical("$and", node)
	case security.None:
		return logical("$nor", node)
	case security.Condition:
		return condition(withStoredNumbers(node))
	case security.Any:
		if len(node) > 0 {
			return logical("$or", node)
		}
	}
	return withIDs(security.In, nil)
}

// isOnlyInMemory reports whether no expression can evaluate a condition. MongoDB cannot look inside
// Bytes, and a Polygon column is not stored as it prints.
func isOnlyInMemory(c security.Condition) bool {
	return c.Path.Field.Type == security.TypePolygon || holdsCutBytes(c.Values)
}

func holdsCutBytes(values []security.Value) bool {
	return slices.ContainsFunc(values, func(value security.Value) bool {
		found := false
		switch v := value.(type) {
		case security.BytesPrefix:
			found = true
		case security.List:
			found = slices.ContainsFunc(v, holdsCutBytes)
		case security.Object:
			for _, part := range v.Keys {
				found = found || holdsCutBytes(part)
			}
		case security.Member:
			security.ReplaceConditions(v.Where, func(c security.Condition) security.Filter {
				found = found || holdsCutBytes(c.Values)
				return c
			})
		}
		return found
	})
}

// judged reads the rows of the View that may match a condition, and lists those that do.
func (r renderer) judged(ctx context.Context, c security.Condition, possible security.Filter) (bson.D, error) {
	matches := security.Matcher(c)
	view := r.view
	if view == nil || matches == nil {
		return nil, fault.Errorf(fault.InvalidQuery, "A Polygon, or Bytes that a result has cut short, cannot be "+
			"compared with %s here. Find the rows with query_class, and filter on their objectId.", c.Path)
	}
	filter, err := renderer{client: r.client}.within(ctx, view, nil)
	if err != nil {
		return nil, err
	}
	filter = doc("$and", bson.A{filter, plainFilter(possible)})
	command := r.client.findCommand(view.Class(), filter, projection(view, []string{c.Path.Field.Name})...)
	var ids []string
	read := 0
	var stopped error
	err = r.client.eachRow(ctx, view, command, func(_ bson.Raw, row security.Row) bool {
		var passes bool
		passes, stopped = matches(ctx, row)
		if passes {
			ids = append(ids, strings.Clone(row.ID()))
		}
		read++
		return stopped == nil && read <= maxFoundValues
	})
	if stopped != nil {
		return nil, failure(ctx, stopped)
	}
	if read > maxFoundValues {
		return nil, fault.Errorf(fault.InvalidQuery,
			"More than %d rows of %s would have to be read to compare %s. Filter on another field.",
			maxFoundValues, view.Class(), c.Path)
	}
	if err != nil {
		return nil, failure(ctx, err)
	}
	return withIDs(security.In, ids), keepIDs(ctx, ids)
}
