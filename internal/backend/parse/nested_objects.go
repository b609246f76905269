package parse

import (
	"context"
	"slices"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/bounds"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// On MongoDB, older releases of Parse Server read the values of an operator on a dotted path as they
// would a column's. They refuse a list or an object, and turn a pointer into text that matches nothing.
// Only plain equality and $all pass these on.

// keepsNestedObjects is a release from which every operator does.
var keepsNestedObjects = Version{Major: 8, Minor: 3}

// losesNestedObjects reports whether the release is an older one, or could not be told with the master key.
func (c *Client) losesNestedObjects(ctx context.Context) bool {
	return c.HasMasterKey() && c.findings(ctx, pageLimitClass).version.Before(keepsNestedObjects)
}

// mongoDialect returns what this Parse Server can say of a filter to MongoDB.
func (c *Client) mongoDialect(ctx context.Context, filter security.Filter) bounds.Mongo {
	// Only then is the release worth asking for.
	matters := slices.ContainsFunc(leavesOf(filter), func(leaf security.Filter) bool {
		condition, _ := leaf.(security.Condition)
		return condition.Op == security.ContainedBy && len(condition.Path.Inside) > 0
	})
	return bounds.Mongo{ThroughParse: true, LosesNestedObjects: matters && c.losesNestedObjects(ctx)}
}

// checkNestedSelect refuses a $select of pointers for a dotted path, where it would find no row.
func (r Reader) checkNestedSelect(ctx context.Context, node security.SubQuery) error {
	selectsPointers := node.Key != nil && node.Key.Field.Type == security.TypePointer
	if !selectsPointers || len(node.Path.Inside) == 0 || !r.client.losesNestedObjects(ctx) {
		return nil
	}
	return fault.Errorf(fault.InvalidQuery, "A Parse Server before %s cannot compare %s with the pointers of a "+
		"$select. Run it as a query of its own, and use $in.", keepsNestedObjects, node.Path)
}

// withNestedObjectsKept respells a filter, unless the release is known not to need that.
func (c *Client) withNestedObjectsKept(ctx context.Context, filter security.Filter) security.Filter {
	if !slices.ContainsFunc(leavesOf(filter), hasNestedObject) || c.database.Load() == postgresDatabase {
		return filter
	}
	if version := c.findings(ctx, pageLimitClass).version; !version.Before(keepsNestedObjects) {
		return filter
	}
	return security.ReplaceConditions(filter, respellNested)
}

func hasNestedObject(leaf security.Filter) bool {
	condition, _ := leaf.(security.Condition)
	return bounds.HasNestedObject(condition)
}

func respellNested(c security.Condition) security.Filter {
	if !bounds.HasNestedObject(c) {
		return c
	}
	switch c.Op {
	case security.Equal, security.In:
		return equalsEach(c.Path, c.Values)
	case security.NotEqual, security.NotIn:
		return security.Not(equalsEach(c.Path, c.Values))
	case security.ContainsAll, security.ContainedBy:
		return c
	}
	// A range of objects only ever helps an index, beside a test of their keys.
	return compare(c.Path, security.Exists, true)
}

// equalsEach is $in, with a branch for each object.
func equalsEach(path security.Path, values []security.Value) security.Filter {
	var branches security.Any
	var others []security.Value
	for _, value := range values {
		_, isList := value.(security.List)
		switch {
		case isList:
			branches = append(branches, compare(path, security.ContainsAll, value))
		case bounds.IsSentAsObject(value):
			branches = append(branches, compare(path, security.Equal, value))
		default:
			others = append(others, value)
		}
	}
	if others != nil {
		branches = append(branches, compare(path, security.In, others...))
	}
	return either(branches)
}
