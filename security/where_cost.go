package security

import (
	"strings"
	"unicode"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

// These bound what a caller's whole filter, with its sub-queries, makes the database do for each row.
const (
	// maxTests leaves room for the several readings of each of maxConditions.
	maxTests         = 8 * maxConditions
	maxListedInAll   = 3 * maxListValues
	maxPolygonPoints = 1000
	maxTextWords     = 100
	maxTextBytes     = 2048
)

// filterCost counts the parts of a filter that are worked through for each row.
type filterCost struct{ tests, points, words, textBytes int }

func (c *filterCost) add(filter Filter) {
	for _, leaf := range leaves(filter) {
		c.tests++
		switch node := leaf.(type) {
		case SubQuery:
			c.add(node.Where)
		case Geo:
			c.points += len(node.Points)
		case Text:
			c.words += len(strings.FieldsFunc(node.Term, separatesWords))
			c.textBytes += len(node.Term)
		case Condition:
			if node.Op == ElemMatch {
				test, _ := node.Values[0].(Member)
				c.add(test.Where)
			}
		}
	}
}

func separatesWords(r rune) bool { return unicode.IsSpace(r) || unicode.IsPunct(r) }

// checkCost refuses a caller's filter that could spend too much on one row.
func (b *whereBudget) checkCost(filter Filter) error {
	// A value that may be a pattern is read without heeding the pattern's error.
	if err := b.patterns.Err(); err != nil {
		return err
	}
	var cost filterCost
	cost.add(filter)
	switch {
	case cost.tests > maxTests:
		return errCostly("The filter makes more than %d tests of each row. Use $in for lists of values.", maxTests)
	case b.listed > maxListedInAll:
		return errCostly("The filter's lists have more than %d values in all. Split the call.", maxListedInAll)
	case cost.points > maxPolygonPoints:
		return errCostly("The filter's shapes have more than %d points. Simplify them.", maxPolygonPoints)
	case cost.words > maxTextWords || cost.textBytes > maxTextBytes:
		return errCostly("$text takes at most %d words and %d bytes. Keep the rarest words.",
			maxTextWords, maxTextBytes)
	}
	return nil
}

func errCostly(format string, args ...any) error {
	return fault.LimitQueryCost.Errorf(InvalidQuery, format, args...)
}
