package security

import (
	"cmp"
	"math"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/internal/numbers"
)

// Decimal is a number in a caller's filter that no float64 can stand for, as a decimal literal: one
// that a double does not hold, or an integer so large that its neighbours round to the same double.
type Decimal string

// readNumber reads a caller's number, which may come in quotes. It reports false for anything else.
func readNumber(path Path, operand gjson.Result) (Value, bool, error) {
	literal := strings.TrimSpace(cmp.Or(operand.Str, operand.Raw))
	if text, isGuarded := withoutFormulaGuard(literal); isGuarded {
		literal = text
	}
	if number, ok := numbers.NonFinite(literal); ok {
		return number, true, nil
	}
	nearest, holds := numbers.Double(literal)
	if holds && !numbers.MayBeRoundedInteger(nearest) {
		return nearest, true, nil
	}
	if _, isNumber := numbers.Exact(literal); !isNumber {
		return nil, false, nil
	}
	if !numbers.FitsDecimal128(literal) {
		return nil, true, Errorf(InvalidQuery,
			"%s cannot be compared with %s, which no stored number can equal. Round it to 34 digits.",
			path, names.Quote(literal))
	}
	return Decimal(literal), true, nil
}

// compareNumber orders a value of a row against a number, as both print. As in MongoDB, NaN equals
// itself and is neither less nor more than any other number.
func compareNumber(stored gjson.Result, value Value) (order int, isOrdered bool) {
	number, isNumber := numbers.InRow(stored)
	if !isNumber {
		return 0, false
	}
	if want, isDouble := value.(float64); isDouble {
		return cmp.Compare(number, want), math.IsNaN(number) == math.IsNaN(want)
	}
	if stored.Type != gjson.Number {
		return cmp.Compare(number, 0), !math.IsNaN(number)
	}
	want, _ := value.(Decimal)
	nearest, holds := numbers.Double(string(want))
	if holds && stored.Raw == numbers.Format(nearest) && numbers.CompareWithDouble(string(want), nearest) == 0 {
		// The literal is that double's exact value, which prints with fewer digits.
		return 0, true
	}
	return numbers.Compare(stored.Raw, string(want))
}
