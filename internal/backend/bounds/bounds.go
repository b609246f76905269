// Package bounds encloses a filter that a server cannot evaluate between two that it can: one for the
// rows that surely match, and one for those that may. A reader judges the rows between them by other
// means. It does no I/O.
package bounds

import (
	"slices"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// Bounds encloses a filter.
type Bounds struct {
	// Certain matches only rows that the filter does, and Possible all of them.
	Certain, Possible security.Filter
	// Doubtful matches at least the rows on which the two differ.
	Doubtful security.Filter
}

// IsExact reports whether Certain means just what the filter does.
func (b Bounds) IsExact() bool { return security.MatchesNothing(b.Doubtful) }

// Dialect is a server's query language.
type Dialect interface {
	// Takes reports whether the server evaluates the condition as it is.
	Takes(c security.Condition) bool
	// Enclose bounds a condition that the server does not take, and that is no denial.
	Enclose(c security.Condition) Bounds
}

// Of bounds a filter. It leaves sub-queries to be bounded when they are run.
func Of(filter security.Filter, dialect Dialect) Bounds {
	each := func(members []security.Filter) []Bounds {
		all := make([]Bounds, len(members))
		for i, member := range members {
			all[i] = Of(member, dialect)
		}
		return all
	}
	switch node := filter.(type) {
	case security.All:
		return and(each(node)...)
	case security.Any:
		return or(each(node)...)
	case security.None:
		return not(or(each(node)...))
	case security.Condition:
		if dialect.Takes(node) {
			break
		}
		positive, isDenial := node.Positive()
		if isDenial {
			return not(Of(positive, dialect))
		}
		return dialect.Enclose(node)
	}
	return Exactly(filter)
}

// Nothing matches no row.
var Nothing security.Filter = security.Any{}

// Exactly bounds a filter that the server evaluates.
func Exactly(filter security.Filter) Bounds { return Bounds{filter, filter, Nothing} }

// Partly bounds a filter that matches the sure rows, and some of the doubtful ones.
func Partly(sure, doubtful security.Filter) Bounds {
	return Bounds{sure, security.Or(sure, doubtful), doubtful}
}

// Unknown bounds a condition by no more than that a value exists at a path on the way to its own.
func Unknown(c security.Condition, onTheWay security.Path) Bounds {
	_, takesTwoColumns := c.OtherColumn()
	if takesTwoColumns || c.Op == security.ContainedBy || slices.Contains(c.Values, nil) {
		// It may hold where there is no value.
		return Partly(Nothing, nil)
	}
	return Partly(Nothing, exists(onTheWay))
}

func or(members ...Bounds) Bounds { return combine(security.Or, members) }

func and(members ...Bounds) Bounds { return combine(security.And, members) }

func combine(join func(...security.Filter) security.Filter, members []Bounds) Bounds {
	var certain, possible, doubtful []security.Filter
	for _, member := range members {
		certain = append(certain, member.Certain)
		possible = append(possible, member.Possible)
		doubtful = append(doubtful, member.Doubtful)
	}
	return Bounds{join(certain...), join(possible...), security.Or(doubtful...)}
}

func not(b Bounds) Bounds {
	return Bounds{security.Not(b.Possible), security.Not(b.Certain), b.Doubtful}
}

// HasPlainKeys reports whether Parse Server takes the path in a filter.
func HasPlainKeys(path security.Path) bool { return len(plainStart(path).Inside) == len(path.Inside) }

// plainStart returns the path as far as Parse Server takes it.
func plainStart(path security.Path) security.Path {
	for i, key := range path.Inside {
		if !names.IsPlainKey(strings.TrimLeft(key, "_")) {
			return security.Path{Field: path.Field, Inside: path.Inside[:i]}
		}
	}
	return path
}

// IsSpellable reports whether a condition has one of Parse's own operators, and only values that
// Parse can spell.
func IsSpellable(c security.Condition) bool {
	switch c.Op {
	case security.Size, security.ElemMatch, security.HasType, security.Modulo:
		return false
	}
	return !slices.ContainsFunc(c.Values, isUnspellable)
}

func isUnspellable(value security.Value) bool {
	switch value.(type) {
	case security.Span, security.Reference, security.List, security.Object, security.BytesPrefix, security.Path:
		return true
	}
	return false
}

func compare(path security.Path, op security.Operator, values ...security.Value) security.Filter {
	return security.Condition{Path: path, Op: op, Values: values}
}

func exists(path security.Path) security.Filter { return compare(path, security.Exists, true) }

// equalsAny matches a path that holds one of the values.
func equalsAny(path security.Path, values []security.Value) security.Filter {
	switch len(values) {
	case 0:
		return Nothing
	case 1:
		return compare(path, security.Equal, values...)
	}
	return compare(path, security.In, values...)
}
