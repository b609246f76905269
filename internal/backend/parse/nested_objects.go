package parse

import (
	"context"
	"slices"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// On MongoDB, older releases of Parse Server read the values of an operator on a dotted path as they
// would a column's. They refuse a list or an object, and turn a pointer into text that matches nothing.
// Only plain equality and $all pass these on.

// keepsNestedObjects is a release from which every operator does.
var keepsNestedObjects = Version{Major: 8, Minor: 3}

// losesNestedObjects reports whether the release is known to be an older one.
func (c *Client) losesNestedObjects(ctx context.Context) bool {
	version := c.findings(ctx, pageLimitClass).version
	return version != Version{} && version.Before(keepsNestedObjects)
}

// withNestedObjectsKept respells a filter, unless the release is known not to need that.
func (c *Client) withNestedObjectsKept(ctx context.Context, filter security.Filter) (security.Filter, error) {
	if !slices.ContainsFunc(leavesOf(filter), hasNestedObject) || c.database.Load() == postgresDatabase {
		return filter, nil
	}
	if version := c.findings(ctx, pageLimitClass).version; !version.Before(keepsNestedObjects) {
		return filter, nil
	}
	var refusal error
	respelled := security.ReplaceConditions(filter, func(condition security.Condition) security.Filter {
		if !hasNestedObject(condition) {
			return condition
		}
		if condition.Op == security.ContainedBy && c.losesNestedObjects(ctx) {
			refusal = fault.Errorf(fault.InvalidQuery, "Before version %s, Parse Server cannot take pointers, Files "+
				"or GeoPoints in a $containedBy on %s. Use $in, and check the rows.",
				keepsNestedObjects, condition.Path)
		}
		return respellNested(condition)
	})
	return respelled, refusal
}

func hasNestedObject(leaf security.Filter) bool {
	condition, ok := leaf.(security.Condition)
	return ok && len(condition.Path.Inside) > 0 && slices.ContainsFunc(condition.Values, isSentAsObject)
}

func isSentAsObject(value security.Value) bool {
	switch value.(type) {
	case security.Pointer, security.File, security.GeoPoint, security.List, security.Object:
		return true
	}
	return false
}

func respellNested(c security.Condition) security.Filter {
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
		case isSentAsObject(value):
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
