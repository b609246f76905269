package mongolayout

import (
	"math"
	"strconv"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/numbers"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// Number returns a decimal literal in the first of these types that holds it: an int32, a double
// as Parse Server stores it, an int64, a Decimal128. If none does, it returns the nearest double.
func Number(literal string) any {
	nearest, holds := numbers.Double(literal)
	if holds && isInt32(nearest) {
		return int32(nearest)
	}
	whole, err := strconv.ParseInt(literal, 10, 64)
	if err == nil && math.Abs(nearest) >= numbers.MaxSafe {
		return whole
	}
	if holds {
		return nearest
	}
	decimal, err := bson.ParseDecimal128(literal)
	if err != nil {
		return nearest
	}
	return decimal
}

func isInt32(number float64) bool {
	return number == math.Trunc(number) && number >= math.MinInt32 && number <= math.MaxInt32
}

// AppendDecimal appends a Decimal128 as a reader's row holds it: a number with all its digits, spelled
// as the double would be that prints alike.
func AppendDecimal(out []byte, decimal bson.Decimal128) []byte {
	literal := decimal.String()
	if number, ok := numbers.NonFinite(literal); ok {
		return numbers.AppendToRow(out, number)
	}
	if nearest, holds := numbers.Double(literal); holds && numbers.Equal(literal, numbers.Format(nearest)) {
		return numbers.AppendJSON(out, nearest)
	}
	if strings.Contains(literal, ".") && !strings.Contains(literal, "E") {
		literal = strings.TrimSuffix(strings.TrimRight(literal, "0"), ".")
	}
	return append(out, literal...)
}

// Equals returns the stored numbers that print as a float64 or a [security.Decimal] does, the lesser
// first. To MongoDB the double 19.99 and the decimal 19.99 differ. Any other value comes back alone.
func Equals(value security.Value) []any {
	switch number := value.(type) {
	case float64:
		isSafeInteger := number == math.Trunc(number) && math.Abs(number) < numbers.MaxSafe
		if !isSafeInteger && numbers.Name(number) == "" {
			return printedAs(numbers.Format(number))
		}
	case security.Decimal:
		return printedAs(string(number))
	}
	return []any{value}
}

func printedAs(literal string) []any {
	nearest, holds := numbers.Double(literal)
	decimal, err := bson.ParseDecimal128(literal)
	if err != nil {
		return []any{nearest}
	}
	if !holds {
		return []any{decimal}
	}
	switch numbers.CompareWithDouble(literal, nearest) {
	case -1:
		return []any{decimal, nearest}
	case 1:
		return []any{nearest, decimal}
	}
	return []any{nearest}
}

// Bound returns what $lt, $lte, $gt or $gte compares with, so that all of [Equals] fall on one side.
func Bound(op security.Operator, value security.Value) any {
	equals := Equals(value)
	if op == security.LessOrEqual || op == security.Greater {
		return equals[len(equals)-1]
	}
	return equals[0]
}
