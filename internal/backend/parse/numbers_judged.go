package parse

import (
	"context"
	"math"
	"net/url"
	"slices"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/internal/numbers"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// What no filter in doubles can settle is settled by reading the few rows in doubt. Each function
// here returns the branches, none or one, that name the rows which pass.

// decimalTrialRows is how many rows are read for a sign that a list holds decimals. Every other list
// of numbers would be in doubt, and few apps have any decimals.
const decimalTrialRows = 200

func nearestFinite(decimal security.Decimal) float64 {
	nearest, _ := numbers.Double(string(decimal))
	return max(-math.MaxFloat64, min(nearest, math.MaxFloat64))
}

// judgeDecimals compares the stored numbers that are within a rounding of the given ones. Parse Server
// sends a stored decimal whole, but rounds a 64-bit integer. So an integer that no double holds is
// refused, unless it is found as a decimal and no rounded number is near it.
func (w numberWriter) judgeDecimals(
	ctx context.Context, path security.Path, op security.Operator, decimals []security.Decimal,
) (security.Any, error) {
	if decimals == nil {
		return nil, nil
	}
	var candidates security.Any
	var values, unsure, roundings []security.Value
	for _, decimal := range decimals {
		nearest := nearestFinite(decimal)
		values = append(values, decimal)
		candidates = append(candidates, around(path, nearest, nearest))
		if _, holds := numbers.Double(string(decimal)); !holds && numbers.MayBeRoundedInteger(nearest) {
			unsure = append(unsure, decimal)
			roundings = append(roundings, security.Decimal(numbers.Format(nearest)))
		}
	}
	showsRounded := security.Matcher(compare(path, security.In, roundings...))
	showsUnsure := security.Matcher(compare(path, security.In, unsure...))
	var sawRounded, sawUnsure bool
	found, err := w.judge(ctx, compare(path, op, values...), either(candidates), func(row security.Row, _ bool) bool {
		sawRounded = sawRounded || showsRounded(row)
		sawUnsure = sawUnsure || showsUnsure(row)
		return true
	})
	if err == nil && unsure != nil && (sawRounded || !sawUnsure) {
		first, _ := unsure[0].(security.Decimal)
		return nil, errInexact(path, first)
	}
	return found, err
}

// findDecimals finds the rows that hold one of some fractions as a decimal, and none as a double.
func (w numberWriter) findDecimals(
	ctx context.Context, path security.Path, values []security.Value,
) (security.Any, error) {
	candidates := security.All{nearAny(path, values), compare(path, security.NotIn, values...)}
	read := 0
	found, err := w.judge(ctx, compare(path, security.In, values...), candidates,
		func(_ security.Row, sawDecimal bool) bool {
			read++
			return w.expectsDecimals || sawDecimal || read < decimalTrialRows
		})
	if isRefusal(err) {
		// The caller may count rows and find none.
		return nil, nil
	}
	return found, err
}

// nearAny matches at least the numbers within a rounding of the values. Where each has a range of its
// own, it matches no other number outside a list, so doubles cannot use up the trial.
func nearAny(path security.Path, values []security.Value) security.Filter {
	if len(values) <= maxBrackets {
		return either(aroundEach(path, values))
	}
	low, high := math.MaxFloat64, -math.MaxFloat64
	for _, value := range values {
		number, _ := value.(float64)
		low = min(low, number)
		high = max(high, number)
	}
	return around(path, low, high)
}

// judge reads the candidates, and returns those that pass the test. It shows each to goOn, if there is
// one, and says whether any decimal has come so far.
func (w numberWriter) judge(
	ctx context.Context, test security.Condition, candidates security.Filter,
	goOn func(row security.Row, sawDecimal bool) bool,
) (security.Any, error) {
	s, err := w.candidates(ctx, test.Path, candidates)
	if err != nil {
		return nil, err
	}
	sawDecimal := false
	s.onDecimal = func(security.Row) { sawDecimal = true }
	passes := security.Matcher(test)
	var ids []string
	keep := func(_ context.Context, row security.Row) (bool, error) {
		if passes(row) {
			ids = append(ids, strings.Clone(row.ID()))
		}
		return true, nil
	}
	nulls := &nullCheck{reader: w.reader, view: w.query.View, yield: keep}
	read := 0
	err = s.each(ctx, 0, decimalTrialRows, func(row security.Row) (bool, error) {
		read++
		if read > w.reader.maxScanRows {
			return false, w.reader.errTooMany(s.class)
		}
		_, err := nulls.add(ctx, row)
		return goOn == nil || goOn(row, sawDecimal), err
	})
	if err != nil {
		return nil, err
	}
	if _, err := nulls.flush(ctx); err != nil || ids == nil {
		return nil, err
	}
	return security.Any{security.IDs(ids...)}, nil
}

// candidates returns the search for the rows in doubt, among those that the query's other plain
// conditions leave.
func (w numberWriter) candidates(ctx context.Context, path security.Path, doubtful security.Filter) (search, error) {
	others, _ := w.query.Where.(security.All)
	others = slices.DeleteFunc(slices.Clone(others), func(other security.Filter) bool {
		return !isPlain(other) || hasOddNumber(other)
	})
	q := security.Query{View: w.query.View, Where: security.And(others...)}
	params := url.Values{"order": {"objectId"}}
	setKeys(params, []string{path.Field.Name})
	s, err := w.reader.search(ctx, q, params)
	if err != nil {
		return search{}, err
	}
	rendered, err := newRenderer(w.reader, q).render(ctx, doubtful)
	return s.and(rendered), err
}
