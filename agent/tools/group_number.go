package tools

import (
	"cmp"
	"math"
	"math/big"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/numbers"
)

// safeDigits is the length up to which a double keeps any number that is in its range.
const safeDigits = 15

// quantity is a number. exact is set only where float has lost digits of a big integer or a decimal.
type quantity struct {
	float float64
	exact *big.Rat
}

func spellsNonFinite(value gjson.Result) bool {
	_, ok := numbers.NonFinite(value.Str)
	return ok
}

func readQuantity(value gjson.Result) (quantity, bool) {
	if value.Type != gjson.Number {
		float, ok := numbers.NonFinite(value.Str)
		return quantity{float: float}, ok
	}
	q := quantity{float: value.Num}
	isShort := len(value.Raw) <= safeDigits && q.isFinite() && (q.float != 0 || value.Raw == "0")
	if isShort || q.String() == value.Raw {
		return q, true
	}
	if exact, ok := numbers.Exact(value.Raw); ok {
		return exactQuantity(exact), true
	}
	return q, true
}

// exactQuantity keeps the fraction only if it has an end, and the nearest double would print as another number.
func exactQuantity(exact *big.Rat) quantity {
	float, _ := exact.Float64()
	q := quantity{float: float}
	if _, ends := exact.FloatPrec(); ends && (!q.isFinite() || q.rat().Cmp(exact) != 0) {
		q.exact = exact
	}
	return q
}

func (q quantity) isFinite() bool {
	return q.exact != nil || !math.IsInf(q.float, 0) && !math.IsNaN(q.float)
}

// rat returns a finite quantity as the number that it prints as. The result must not be changed.
func (q quantity) rat() *big.Rat {
	if q.exact != nil {
		return q.exact
	}
	printed, _ := numbers.Exact(numbers.Format(q.float))
	return printed
}

func (q quantity) compare(other quantity) int {
	// Rounding keeps order, so only a tie needs the fractions.
	order := cmp.Compare(q.float, other.float)
	if order == 0 && (q.exact != nil || other.exact != nil) && q.isFinite() && other.isFinite() {
		return q.rat().Cmp(other.rat())
	}
	return order
}

// String returns the quantity as JSON.
func (q quantity) String() string {
	if q.exact == nil {
		return numbers.Format(q.float)
	}
	digits, _ := q.exact.FloatPrec()
	return q.exact.FloatString(digits)
}

func (q quantity) value() gjson.Result { return gjson.Parse(q.String()) }

// runningSum adds quantities so that their order does not show.
type runningSum struct {
	// sum and lost add up to the total of the doubles: lost is what rounding took from sum.
	sum, lost float64
	// nonFinite is the total of the infinities and NaNs, and 0 if there are none.
	nonFinite float64
	exact     *big.Rat
}

// add adds a quantity so many times.
func (s *runningSum) add(q quantity, times int64) {
	switch {
	case q.exact != nil:
		s.addExact(new(big.Rat).Mul(q.exact, big.NewRat(times, 1)))
	case !q.isFinite():
		s.nonFinite += q.float
	default:
		product := float64(q.float * float64(times))
		s.addDouble(product)
		s.lost += math.FMA(q.float, float64(times), -product)
	}
}

// addDouble compensates for rounding, as MongoDB does.
func (s *runningSum) addDouble(number float64) {
	sum := s.sum + number
	if math.Abs(s.sum) >= math.Abs(number) {
		s.lost += s.sum - sum + number
	} else {
		s.lost += number - sum + s.sum
	}
	s.sum = sum
}

func (s *runningSum) addExact(number *big.Rat) {
	if s.exact == nil {
		s.exact = new(big.Rat)
	}
	s.exact.Add(s.exact, number)
}

func (s *runningSum) merge(other runningSum) {
	s.addDouble(other.sum)
	s.lost += other.lost
	s.nonFinite += other.nonFinite
	if other.exact != nil {
		s.addExact(other.exact)
	}
}

// over returns the sum divided by a count. It reports false if finite numbers have overflowed.
func (s *runningSum) over(count int64) (quantity, bool) {
	if s.nonFinite != 0 {
		return quantity{float: s.nonFinite}, true
	}
	doubles := quantity{float: s.sum + s.lost}
	if s.exact == nil || !doubles.isFinite() {
		return quantity{float: doubles.float / float64(count)}, doubles.isFinite()
	}
	total := new(big.Rat).Add(s.exact, doubles.rat())
	return exactQuantity(total.Quo(total, big.NewRat(count, 1))), true
}

// occurrence is a number, and how many times it was seen.
type occurrence struct {
	quantity
	times int64
}

// percentile interpolates between the two nearest ranks of sorted numbers, as SQL's PERCENTILE_CONT does.
// It works in decimal, so that the median of 0.1 and 0.2 is 0.15.
func percentile(sorted []occurrence, percent string) quantity {
	if math.IsNaN(sorted[0].float) {
		return sorted[0].quantity
	}
	var count int64
	for _, number := range sorted {
		count += number.times
	}
	position, _ := new(big.Rat).SetString(percent)
	position.Mul(position, big.NewRat(count-1, 100))
	below := new(big.Int).Quo(position.Num(), position.Denom()).Int64()
	low := numberAt(sorted, below)
	if position.IsInt() {
		return low
	}
	high := numberAt(sorted, below+1)
	if !low.isFinite() || !high.isFinite() {
		return quantity{float: low.float + high.float}
	}
	step := new(big.Rat).Sub(high.rat(), low.rat())
	step.Mul(step, position.Sub(position, big.NewRat(below, 1)))
	between := exactQuantity(step.Add(step, low.rat()))
	if low.exact == nil && high.exact == nil {
		between.exact = nil
	}
	return between
}

// numberAt returns the number at a rank, which counts from 0.
func numberAt(sorted []occurrence, rank int64) quantity {
	for _, number := range sorted {
		if rank < number.times {
			return number.quantity
		}
		rank -= number.times
	}
	return sorted[len(sorted)-1].quantity
}
