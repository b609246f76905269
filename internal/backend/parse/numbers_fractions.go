package parse

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// The double 19.99 does not equal the decimal 19.99, so a fraction is sent as a narrow range around it.
// That fails for a list, of which two members could each pass one end, and for very many fractions. Those
// are sent as doubles, and the rows that may hold them as decimals are judged here.

// maxBrackets bounds the fractions of one request that are each sent as a narrow range.
const maxBrackets = 100

// equalsRounded returns the branches that match fractions, stored as doubles or as decimals.
func (w numberWriter) equalsRounded(
	ctx context.Context, path security.Path, values []security.Value,
) (security.Any, error) {
	if values == nil {
		return nil, nil
	}
	if path.Field.Type == security.TypeNumber && len(values) <= maxBrackets {
		return aroundEach(path, values), nil
	}
	found, err := w.findDecimals(ctx, path, values)
	if errors.Is(err, errInternal) && path.Field.Type != security.TypeNumber {
		// Amazon DocumentDB refuses an $elemMatch inside $all.
		w.lacksElemMatch = true
		found, err = w.findDecimals(ctx, path, values)
	}
	return append(security.Any{compare(path, security.In, values...)}, found...), err
}

// findDecimals finds the rows that hold one of some fractions as a decimal, and none as a double.
func (w numberWriter) findDecimals(
	ctx context.Context, path security.Path, values []security.Value,
) (security.Any, error) {
	groups, err := w.groupFractions(ctx, path, values)
	if err != nil {
		return nil, err
	}
	var branches security.Any
	for _, group := range groups {
		doubtful, err := w.mayHoldAsDecimals(ctx, path, group)
		if err != nil {
			return nil, err
		}
		found, err := w.judge(ctx, compare(path, security.In, group...), doubtful, nil)
		if err != nil {
			return nil, err
		}
		branches = append(branches, found...)
	}
	return branches, nil
}

// groupFractions returns the fractions in order, in the groups that take the fewest requests: one whose
// whole range is read, or several that each leave only decimals in doubt.
func (w numberWriter) groupFractions(
	ctx context.Context, path security.Path, values []security.Value,
) ([][]security.Value, error) {
	sorted := slices.SortedFunc(slices.Values(values), func(a, b security.Value) int {
		return cmp.Compare(doubleOf(a), doubleOf(b))
	})
	groups := slices.Collect(slices.Chunk(sorted, maxBrackets))
	if len(groups) == 1 || countsMoreThanItFinds(w.query.View) {
		return groups, nil
	}
	whole, err := w.mayHoldAsDecimals(ctx, path, sorted)
	if err != nil || whole.triggers.Any() {
		// Under a trigger, only reading them tells how many rows there are.
		return groups, err
	}
	tooMany, err := whole.findsMoreThan(ctx, min(len(groups)*maxPageRows, w.reader.budget.leftForNumbers()))
	if err != nil || tooMany {
		return groups, err
	}
	return [][]security.Value{sorted}, nil
}

// mayHoldAsDecimals returns the search for the rows that hold none of some sorted fractions as a double,
// and may hold one as a decimal.
func (w numberWriter) mayHoldAsDecimals(
	ctx context.Context, path security.Path, sorted []security.Value,
) (search, error) {
	low := doubleOf(sorted[0])
	high := doubleOf(sorted[len(sorted)-1])
	near := around(path, low, high)
	if len(sorted) <= maxBrackets {
		near = either(aroundEach(path, sorted))
	}
	doubtful, err := w.candidates(ctx, path, security.All{near, compare(path, security.NotIn, sorted...)})
	if err != nil || path.Field.Type == security.TypeNumber || w.lacksElemMatch {
		return doubtful, err
	}
	// A failure is first put down to the $elemMatch.
	doubtful.where.hasPattern = false
	return doubtful.and(listsMayHoldDecimal(path, low, high)), nil
}

// listsMayHoldDecimal leaves out the rows that have a list at a path, or on the way to it, and in it no
// decimal from low to high. Were [someMember] to match nothing, this would leave out no row.
func listsMayHoldDecimal(path security.Path, low, high float64) clause {
	isDecimal := clause{"$type": "decimal", "$gte": doubleBelow(low), "$lte": doubleAbove(high)}
	var holdsDecimal, isList []clause
	for depth := range len(path.Inside) + 1 {
		list := security.Path{Field: path.Field, Inside: path.Inside[:depth]}
		rest := path.Inside[depth:]
		member := isDecimal
		if len(rest) > 0 {
			member = clause{strings.Join(rest, "."): isDecimal}
		}
		holdsDecimal = append(holdsDecimal, someMember(list, member))
		// A path that picks one member by its position does not go through the others.
		if len(rest) == 0 || !names.IsPosition(rest[0]) {
			isList = append(isList, someMember(list, clause{"$exists": true}))
		}
	}
	return clause{"$or": append(holdsDecimal, clause{"$nor": isList})}
}

// someMember is MongoDB's $elemMatch, which Parse Server passes on only inside $all.
func someMember(list security.Path, condition clause) clause {
	return clause{list.String(): clause{"$all": []clause{{"$elemMatch": condition}}}}
}

func aroundEach(path security.Path, values []security.Value) security.Any {
	var branches security.Any
	for _, value := range values {
		branches = append(branches, around(path, doubleOf(value), doubleOf(value)))
	}
	return branches
}

func doubleOf(value security.Value) float64 {
	number, _ := value.(float64)
	return number
}
