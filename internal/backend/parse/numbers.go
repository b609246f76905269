package parse

import (
	"context"
	"math"
	"slices"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/numbers"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// A filter reaches Parse Server as JSON, whose numbers are finite doubles. MongoDB also stores decimals
// and 64-bit integers, which lie between doubles, and numbers that are not finite. This file says in
// finite doubles what a caller's numbers mean, so that a number finds the rows that print it.

// numberWriter rewrites the numbers of one query's filter.
type numberWriter struct {
	reader Reader
	query  security.Query
	// onlyDoubles is set on PostgreSQL.
	onlyDoubles bool
	// lacksElemMatch is set once the database has failed on [someMember].
	lacksElemMatch bool
}

// withSendableNumbers returns the query's filter with no number that would be read as another.
func (r Reader) withSendableNumbers(ctx context.Context, q security.Query) (security.Filter, error) {
	if !slices.ContainsFunc(leavesOf(q.Where), hasOddNumber) {
		return q.Where, nil
	}
	database, err := r.findDatabase(ctx, q)
	if err != nil {
		return nil, err
	}
	w := numberWriter{reader: r, query: q, onlyDoubles: database == postgresDatabase}
	return w.rewrite(ctx, q.Where)
}

func hasOddNumber(filter security.Filter) bool {
	condition, _ := filter.(security.Condition)
	return slices.ContainsFunc(condition.Values, isOddNumber)
}

func isOddNumber(value security.Value) bool { return isUnsendable(value) || isRounded(value) }

// isUnsendable reports whether a value is a number that JSON cannot bring to the database.
func isUnsendable(value security.Value) bool {
	_, isDecimal := value.(security.Decimal)
	number, _ := value.(float64)
	return isDecimal || numbers.Name(number) != ""
}

// isRounded reports whether a value is a double such as 19.99, which the decimal 19.99 does not equal.
func isRounded(value security.Value) bool { return sideOfDecimal(value) != 0 }

// sideOfDecimal is 1 if the decimal that prints as a double does is the greater, and -1 if the lesser.
func sideOfDecimal(value security.Value) int {
	number, _ := value.(float64)
	if number == math.Trunc(number) && math.Abs(number) < numbers.MaxSafe {
		return 0
	}
	return numbers.CompareWithDouble(numbers.Format(number), number)
}

func doubleAbove(number float64) float64 { return math.Nextafter(number, math.MaxFloat64) }

func doubleBelow(number float64) float64 { return math.Nextafter(number, -math.MaxFloat64) }

// around matches the numbers from low to high, with those that lie within a rounding of them.
func around(path security.Path, low, high float64) security.Filter {
	above := compare(path, security.Greater, doubleBelow(low))
	below := compare(path, security.Less, doubleAbove(high))
	switch {
	case high == math.MaxFloat64:
		return above
	case low == -math.MaxFloat64:
		return below
	}
	return security.All{above, below}
}

func (w numberWriter) rewrite(ctx context.Context, filter security.Filter) (security.Filter, error) {
	switch node := filter.(type) {
	case security.All:
		members, err := w.each(ctx, node)
		return security.And(members...), err
	case security.Any:
		members, err := w.each(ctx, node)
		return security.Any(members), err
	case security.None:
		members, err := w.each(ctx, node)
		return security.None(members), err
	case security.Condition:
		if hasOddNumber(node) {
			return w.condition(ctx, node)
		}
	}
	return filter, nil
}

func (w numberWriter) each(ctx context.Context, filters []security.Filter) ([]security.Filter, error) {
	rewritten := make([]security.Filter, len(filters))
	for i, filter := range filters {
		member, err := w.rewrite(ctx, filter)
		if err != nil {
			return nil, err
		}
		rewritten[i] = member
	}
	return rewritten, nil
}

func (w numberWriter) condition(ctx context.Context, c security.Condition) (security.Filter, error) {
	if w.onlyDoubles {
		var err error
		c.Values, err = asDoubles(c)
		if err != nil || !slices.ContainsFunc(c.Values, isUnsendable) {
			return c, err
		}
	}
	switch c.Op {
	case security.Equal, security.In:
		return w.oneOf(ctx, c)
	case security.NotEqual, security.NotIn:
		return w.rewrite(ctx, security.None{compare(c.Path, security.In, c.Values...)})
	case security.ContainsAll:
		each := make(security.All, len(c.Values))
		for i, value := range c.Values {
			each[i] = compare(c.Path, security.Equal, value)
		}
		return w.rewrite(ctx, each)
	case security.ContainedBy:
		if slices.ContainsFunc(c.Values, isUnsendable) {
			return nil, fault.Errorf(fault.InvalidQuery,
				"Through Parse Server, $containedBy on %s takes only finite numbers of up to 15 digits.", c.Path)
		}
		return c, nil
	}
	return w.inRange(ctx, c)
}

// asDoubles returns a condition's values for a database that has no other numbers.
func asDoubles(c security.Condition) ([]security.Value, error) {
	var values []security.Value
	for _, value := range c.Values {
		if decimal, isDecimal := value.(security.Decimal); isDecimal {
			nearest, holds := numbers.Double(string(decimal))
			if !holds {
				return nil, errInexact(c.Path, decimal)
			}
			value = nearest
		}
		values = append(values, value)
	}
	return values, nil
}

func errInexact(path security.Path, decimal security.Decimal) error {
	return fault.Errorf(fault.InvalidQuery,
		"Parse Server reads numbers as doubles, and cannot tell %s from its neighbours. "+
			"Compare %s with %s, the nearest that it can, if they may match too.",
		decimal, path, numbers.Format(nearestFinite(decimal)))
}

func (w numberWriter) oneOf(ctx context.Context, c security.Condition) (security.Filter, error) {
	var branches security.Any
	var sendable, rounded []security.Value
	var decimals []security.Decimal
	for _, value := range c.Values {
		decimal, isDecimal := value.(security.Decimal)
		number, _ := value.(float64)
		switch {
		case isDecimal:
			decimals = append(decimals, decimal)
		case isUnsendable(value):
			branch, err := w.equalsNonFinite(ctx, c.Path, number)
			if err != nil {
				return nil, err
			}
			branches = append(branches, branch)
		case isRounded(value) && !w.onlyDoubles:
			rounded = append(rounded, value)
		default:
			sendable = append(sendable, value)
		}
	}
	if sendable != nil {
		branches = append(branches, compare(c.Path, security.In, sendable...))
	}
	found, err := w.judgeDecimals(ctx, c.Path, security.In, decimals)
	if err != nil {
		return nil, err
	}
	equal, err := w.equalsRounded(ctx, c.Path, rounded)
	return either(slices.Concat(branches, found, equal)), err
}

func (w numberWriter) equalsNonFinite(
	ctx context.Context, path security.Path, number float64,
) (security.Filter, error) {
	switch {
	case w.onlyDoubles && path.Nested():
		// PostgreSQL keeps these as JSON.
		return security.Any{}, nil
	case math.IsInf(number, 1):
		return compare(path, security.Greater, math.MaxFloat64), nil
	case math.IsInf(number, -1):
		return compare(path, security.Less, -math.MaxFloat64), nil
	case path.Field.Type == security.TypeNumber:
		return security.All{compare(path, security.NotEqual, nil), security.None{anyNumber(path)}}, nil
	}
	candidates := security.All{compare(path, security.Exists, true), compare(path, security.NotEqual, numbers.NaN)}
	doubtful, err := w.candidates(ctx, path, candidates)
	if err != nil {
		return nil, err
	}
	found, err := w.judge(ctx, compare(path, security.Equal, number), doubtful, nil)
	return either(found), err
}

// anyNumber matches every number but NaN.
func anyNumber(path security.Path) security.Filter {
	return security.Any{compare(path, security.Less, 0.0), compare(path, security.GreaterOrEqual, 0.0)}
}

func (w numberWriter) inRange(ctx context.Context, c security.Condition) (security.Filter, error) {
	isUpward := c.Op == security.Greater || c.Op == security.GreaterOrEqual
	if decimal, isDecimal := c.Values[0].(security.Decimal); isDecimal {
		found, err := w.judgeDecimals(ctx, c.Path, c.Op, []security.Decimal{decimal})
		return either(append(found, beyond(c.Path, nearestFinite(decimal), isUpward))), err
	}
	number, _ := c.Values[0].(float64)
	if isUnsendable(number) {
		return w.inRangeOfNonFinite(ctx, c, number, isUpward)
	}
	// Where the decimal lies on the wrong side of the double, the bound moves to the next double.
	switch side := sideOfDecimal(number); {
	case side > 0 && c.Op == security.LessOrEqual:
		return compare(c.Path, security.Less, doubleAbove(number)), nil
	case side < 0 && c.Op == security.GreaterOrEqual:
		return compare(c.Path, security.Greater, doubleBelow(number)), nil
	case side > 0 && c.Op == security.Greater, side < 0 && c.Op == security.Less:
		return beyond(c.Path, number, isUpward), nil
	}
	return c, nil
}

// beyond matches the numbers on one side of those that [around] matches.
func beyond(path security.Path, number float64, isUpward bool) security.Filter {
	switch {
	case isUpward && number == math.MaxFloat64, !isUpward && number == -math.MaxFloat64:
		return security.Any{}
	case isUpward:
		return compare(path, security.GreaterOrEqual, doubleAbove(number))
	}
	return compare(path, security.LessOrEqual, doubleBelow(number))
}

func (w numberWriter) inRangeOfNonFinite(
	ctx context.Context, c security.Condition, number float64, isUpward bool,
) (security.Filter, error) {
	var branches security.Any
	if isUpward && math.IsInf(number, -1) {
		branches = append(branches, compare(c.Path, security.GreaterOrEqual, -math.MaxFloat64))
	}
	if !isUpward && math.IsInf(number, 1) {
		branches = append(branches, compare(c.Path, security.LessOrEqual, math.MaxFloat64))
	}
	if c.Op == security.Less || c.Op == security.Greater {
		return either(branches), nil
	}
	equal, err := w.equalsNonFinite(ctx, c.Path, number)
	return append(branches, equal), err
}
