package mongodb

import (
	"slices"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongolayout"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// withStoredNumbers returns a condition that takes alike all the stored numbers that print alike: a
// double, a 64-bit integer and a decimal. It leaves $all, which [eachOfAll] takes apart.
func withStoredNumbers(c security.Condition) security.Condition {
	if c.Op == security.ContainsAll || !slices.ContainsFunc(c.Values, isStoredOtherwise) {
		return c
	}
	switch c.Op {
	case security.Less, security.LessOrEqual, security.Greater, security.GreaterOrEqual:
		c.Values = []security.Value{mongolayout.Bound(c.Op, c.Values[0])}
		return c
	case security.Equal:
		c.Op = security.In
	case security.NotEqual:
		c.Op = security.NotIn
	}
	var values []security.Value
	for _, value := range c.Values {
		values = append(values, mongolayout.Equals(value)...)
	}
	c.Values = values
	return c
}

func isStoredOtherwise(value security.Value) bool {
	switch value.(type) {
	case float64:
		return len(mongolayout.Equals(value)) > 1
	case security.Decimal:
		return true
	}
	return false
}

// eachOfAll returns a $all as one condition for each value, if one of them can be stored in several ways.
func eachOfAll(c security.Condition) (security.All, bool) {
	if c.Op != security.ContainsAll || !slices.ContainsFunc(c.Values, isStoredOtherwise) {
		return nil, false
	}
	each := make(security.All, len(c.Values))
	for i, value := range c.Values {
		each[i] = security.Condition{Path: c.Path, Op: security.Equal, Values: []security.Value{value}}
	}
	return each, true
}
