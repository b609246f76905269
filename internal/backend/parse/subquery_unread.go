package parse

import (
	"context"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/numbers"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// A $select of more numbers than can be read is left to Parse Server, but only if it is shown to compare
// them rightly. It loses a selected decimal, rounds a selected 64-bit integer, and does not find the
// decimal 19.99 by the double 19.99.

// maxTestedRows bounds the rows of the filtered class that Parse Server loads to test their numbers.
const maxTestedRows = 200_000

// maxDoubleBytes is the most that a double takes in a JSON list.
const maxDoubleBytes = 26

// selectUnread renders such a $select on MongoDB, from a class with no trigger.
func (r renderer) selectUnread(ctx context.Context, node security.SubQuery, sub inner) (clause, error) {
	numbered := sub.and(holdsNumber(*node.Key))
	hasNumbers, err := numbered.findsMoreThan(ctx, 0)
	if err != nil {
		return nil, err
	}
	if !hasNumbers {
		return r.compareAsSent(ctx, node.Path, sub)
	}
	budget := r.reader.budget
	if budget.hasTestedNumbers {
		return nil, budget.errSpent(sub.class)
	}
	budget.hasTestedNumbers = true
	isExact, err := numbered.holdsOnlyDoubles(ctx, *node.Key)
	if err == nil && isExact {
		isExact, err = r.missesNoDecimal(ctx, node.Path, sub)
	}
	if err != nil {
		return nil, err
	}
	if !isExact {
		return nil, budget.errSpent(sub.class)
	}
	return r.compareAsSent(ctx, node.Path, sub)
}

func holdsNumber(path security.Path) clause {
	key := path.String()
	if path.Field.Type == security.TypeNumber {
		return clause{key: anythingButNull}
	}
	return clause{"$or": []clause{{key: clause{"$lt": 0}}, {key: clause{"$gte": 0}}}}
}

// holdsOnlyDoubles reports whether the search's numbers at a path are sure to survive a $select. One
// that does not is missing from a $select of those very numbers.
func (s search) holdsOnlyDoubles(ctx context.Context, path security.Path) (bool, error) {
	if path.Field.Type != security.TypeNumber {
		// One member of a list could hide another from the test.
		hasLists, err := s.and(crossesList(path)).findsMoreThan(ctx, 0)
		if err != nil || hasLists {
			return false, err
		}
	}
	others := inner{search: s, key: path.String(), negated: true}.delegated()
	losesSome, err := s.and(clause{path.String(): others}).findsMoreThan(ctx, 0)
	if hasCode(err, codeInvalidJSON) {
		// This is how Parse Server fails to compare a Number column with a decimal.
		return false, nil
	}
	return !losesSome, err
}

// crossesList matches the rows that have a list at a path, or on the way to it.
func crossesList(path security.Path) clause {
	var branches []clause
	prefix := ""
	for key := range strings.SplitSeq(path.String(), ".") {
		prefix += key + "."
		branches = append(branches, clause{prefix + "0": clause{"$exists": true}})
	}
	return clause{"$or": branches}
}

// missesNoDecimal reports whether the filtered rows are sure to hold no decimal at the path that prints
// as a selected double does, and yet differs from it.
func (r renderer) missesNoDecimal(ctx context.Context, path security.Path, sub inner) (bool, error) {
	if countsMoreThanItFinds(r.view) {
		return false, nil
	}
	w := numberWriter{reader: r.reader, query: security.Query{View: r.view, Where: r.whole}}
	own, err := w.candidates(ctx, path, anyNumber(path))
	if err != nil {
		return false, err
	}
	// What a trigger lets through is known only by reading it.
	if !own.triggers.Any() {
		tooMany, err := own.findsMoreThan(ctx, max(r.reader.budget.left(), maxPageRows))
		if err != nil {
			return false, err
		}
		if tooMany {
			return own.holdsOnlyDoublesIfFew(ctx, path)
		}
	}
	doubles, err := own.doublesNearDecimals(ctx)
	if err != nil || doubles == nil {
		return true, err
	}
	missesSome, err := sub.and(clause{sub.key: clause{"$in": doubles}}).findsMoreThan(ctx, 0)
	return !missesSome, err
}

func (s search) holdsOnlyDoublesIfFew(ctx context.Context, path security.Path) (bool, error) {
	tooMany, err := s.findsMoreThan(ctx, maxTestedRows)
	if err != nil || tooMany {
		return false, err
	}
	return s.holdsOnlyDoubles(ctx, path)
}

// doublesNearDecimals reads the search's rows, and returns the nearest double to each decimal that equals none.
func (s search) doublesNearDecimals(ctx context.Context) ([]float64, error) {
	var doubles []float64
	s.onDecimal = func(sent security.Row) {
		for _, encoded := range sentDecimal.FindAllString(string(sent), -1) {
			decimal := decodeDecimal(encoded)
			if gjson.Parse(decimal).Type != gjson.Number {
				continue
			}
			if nearest := nearestFinite(security.Decimal(decimal)); numbers.CompareWithDouble(decimal, nearest) != 0 {
				doubles = append(doubles, nearest)
			}
		}
	}
	err := s.each(ctx, 0, everyRow, func(security.Row) (bool, error) {
		if len(doubles)*maxDoubleBytes > maxListBytes {
			return false, s.budget.errSpent(s.class)
		}
		return true, nil
	})
	return doubles, err
}
