// Package numbers knows which numbers a double can hold, and how those that JSON lacks are spelled.
// Parse Server passes every number through a double, while MongoDB also stores 64-bit integers and
// decimals.
package numbers

import (
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
)

// The numbers that JSON lacks print as these strings.
const (
	Infinity         = "Infinity"
	NegativeInfinity = "-Infinity"
	NaN              = "NaN"
)

// MaxSafe is the size up to which a double holds every integer.
const MaxSafe = 1 << 53

// NonFinite returns the number that one of the three names stands for.
func NonFinite(text string) (float64, bool) {
	switch text {
	case Infinity:
		return math.Inf(1), true
	case NegativeInfinity:
		return math.Inf(-1), true
	case NaN:
		return math.NaN(), true
	}
	return 0, false
}

// Name returns the name of a number that is not finite, or else "".
func Name(number float64) string {
	switch {
	case math.IsNaN(number):
		return NaN
	case math.IsInf(number, 1):
		return Infinity
	case math.IsInf(number, -1):
		return NegativeInfinity
	}
	return ""
}

// maxLiteralLength and the four digits of the exponent bound the cost of exact arithmetic.
const maxLiteralLength = 400

var decimalLiteral = regexp.MustCompile(`^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,4})?$`)

// Exact returns the value of a decimal literal with no rounding, or false for any other text.
func Exact(literal string) (*big.Rat, bool) {
	if len(literal) > maxLiteralLength || !decimalLiteral.MatchString(literal) {
		return nil, false
	}
	return new(big.Rat).SetString(literal)
}

// Double returns the double that is nearest to a decimal literal, and whether it holds the literal:
// whether, printed to as many digits, it is that number again. It holds 0.1 and 1e300. It does not hold
// 1234567890123456789, 1e999 or 0.12345678901234567890123, nor any text that is not a number.
func Double(literal string) (nearest float64, holds bool) {
	nearest, err := strconv.ParseFloat(literal, 64)
	if err != nil || Name(nearest) != "" {
		return nearest, false
	}
	// A double holds any 15 digits, unless an exponent takes them out of its range.
	if len(literal) <= 15 && !strings.ContainsAny(literal, "eExX_") {
		return nearest, true
	}
	if Equal(literal, Format(nearest)) {
		return nearest, true
	}
	if math.Abs(nearest) >= MaxSafe {
		return nearest, Equal(literal, strconv.FormatFloat(nearest, 'f', 0, 64))
	}
	// Some programs print a fraction to 17 digits: 0.10000000000000001.
	return nearest, Equal(literal, strconv.FormatFloat(nearest, 'e', significantDigits(literal)-1, 64))
}

func significantDigits(literal string) int {
	mantissa, _, _ := strings.Cut(strings.ToLower(literal), "e")
	return len(strings.Trim(strings.ReplaceAll(mantissa, ".", ""), "+-0"))
}

// Compare orders two decimal literals exactly. It reports false if either is not one.
func Compare(a, b string) (order int, ok bool) {
	first, isFirst := Exact(a)
	second, isSecond := Exact(b)
	if !isFirst || !isSecond {
		return 0, false
	}
	return first.Cmp(second), true
}

// CompareWithDouble orders a decimal literal against the exact value of a finite double. The literal
// 0.1 is less than the double 0.1.
func CompareWithDouble(literal string, double float64) int {
	exact, ok := Exact(literal)
	if !ok || Name(double) != "" {
		return 0
	}
	return exact.Cmp(new(big.Rat).SetFloat64(double))
}

// MayBeRoundedInteger reports whether several 64-bit integers round to this double.
func MayBeRoundedInteger(double float64) bool {
	return math.Abs(double) >= MaxSafe && math.Abs(double) <= 1<<63
}

// FitsDecimal128 reports whether MongoDB's widest number has enough digits for a decimal literal.
func FitsDecimal128(literal string) bool {
	const maxDigits = 34
	return significantDigits(literal) <= maxDigits
}

// Equal reports whether two decimal literals spell one number.
func Equal(a, b string) bool {
	order, ok := Compare(a, b)
	return ok && order == 0
}

// Format spells a finite double as JavaScript does.
func Format(number float64) string { return string(AppendJSON(nil, number)) }

// AppendJSON appends a double as JavaScript spells it, or its name as a string if it is not finite.
func AppendJSON(out []byte, number float64) []byte {
	switch size := math.Abs(number); {
	case math.IsNaN(size) || math.IsInf(size, 0):
		return strconv.AppendQuote(out, Name(number))
	case size == 0:
		return append(out, '0')
	case size >= 1e-6 && size < 1e21:
		return strconv.AppendFloat(out, number, 'f', -1, 64)
	}
	out = strconv.AppendFloat(out, number, 'e', -1, 64)
	if last := len(out) - 1; string(out[last-3:last]) == "e-0" {
		out = append(out[:last-1], out[last])
	}
	return out
}
