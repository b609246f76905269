package parse

import (
	"context"
	"math"
	"net/url"
	"slices"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/internal/numbers"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// What no filter in doubles can settle is settled by reading the few rows in doubt. Each function
// here returns the branches, none or one, that name the rows which pass.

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
	doubtful, err := w.candidates(ctx, path, either(candidates))
	if err != nil {
		return nil, err
	}
	found, err := w.judge(ctx, compare(path, op, values...), doubtful, func(row security.Row) {
		// These fail only with the context, and then so does the judging of the row.
		isRounded, _ := showsRounded(ctx, row)
		isUnsure, _ := showsUnsure(ctx, row)
		sawRounded = sawRounded || isRounded
		sawUnsure = sawUnsure || isUnsure
	})
	if err == nil && unsure != nil && (sawRounded || !sawUnsure) {
		first, _ := unsure[0].(security.Decimal)
		return nil, errInexact(path, first)
	}
	return found, err
}

// judge reads the doubtful rows, and returns those that pass the test. It shows each to see, if there is one.
func (w numberWriter) judge(
	ctx context.Context, test security.Condition, doubtful search, see func(security.Row),
) (security.Any, error) {
	view := w.query.View
	column := test.Path.Field.Name
	// They have a count of their own in the budget.
	doubtful.budget = nil
	matches := security.Matcher(test)
	var ids []string
	err := w.reader.readDoubtful(ctx, doubtful, view, column, func(row security.Row) error {
		if !w.reader.budget.spendOnNumbers() {
			return w.reader.errTooManyToJudge(view, column)
		}
		if see != nil {
			see(row)
		}
		passes, err := matches(ctx, row)
		if !passes {
			return err
		}
		ids = append(ids, strings.Clone(row.ID()))
		return load.KeepFilter(ctx, load.IDBytes+listCopies*len(row.ID()))
	})
	if err != nil || ids == nil {
		return nil, err
	}
	nameable, err := w.reader.canName(ctx, view, ids)
	if err != nil {
		return nil, err
	}
	if !nameable {
		return nil, errUnnameable(view, column,
			"Use a narrow range in a plain query_class, with $elemMatch for a list.")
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
