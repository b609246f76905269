package chart

import (
	"math"
	"strconv"
	"strings"
)

// A scale spreads numbers over an axis. It works in units of a power of ten, so that neither the largest
// doubles nor the smallest overflow.
type scale struct {
	exponent        int
	low, high, step float64
}

// A tick is a mark on an axis.
type tick struct {
	// share is its place, from 0 to 1.
	share float64
	label string
	// context goes under the label, as the year does under a month.
	context string
}

// newScale returns a scale with round ends and about so many steps.
func newScale(low, high float64, steps int, wholeSteps bool) scale {
	const leastSpread = 1e-9
	if low == 0 && high == 0 {
		high = 1
	}
	var s scale
	_, s.exponent = scientific(max(math.Abs(low), math.Abs(high)), -1)
	s.low, s.high = s.inUnits(low), s.inUnits(high)
	if s.high-s.low < leastSpread {
		s.low, s.high = min(s.low, 0), max(s.high, 0)
	}
	s.step = roundStep((s.high - s.low) / float64(steps))
	if wholeSteps {
		s.step = max(s.step, s.inUnits(1))
	}
	s.low = math.Floor(s.low/s.step+leastSpread) * s.step
	s.high = math.Ceil(s.high/s.step-leastSpread) * s.step
	return s
}

// roundStep returns the least of 1, 2 and 5 times a power of ten that is no smaller than rough.
func roundStep(rough float64) float64 {
	power := math.Pow10(int(math.Floor(math.Log10(rough))))
	for _, factor := range []float64{1, 2, 5} {
		if rough <= factor*power*1.000001 {
			return factor * power
		}
	}
	return 10 * power
}

func (s scale) inUnits(n float64) float64 {
	half := s.exponent / 2
	return n / math.Pow10(half) / math.Pow10(s.exponent-half)
}

func (s scale) share(n float64) float64 { return (s.inUnits(n) - s.low) / (s.high - s.low) }

func (s scale) ticks() []tick {
	const tickDigits = 12
	first := math.Round(s.low / s.step)
	count := math.Round((s.high - s.low) / s.step)
	var ticks []tick
	for i := 0.0; i <= count; i++ {
		mantissa, exponent := scientific((first+i)*s.step, tickDigits)
		ticks = append(ticks, tick{share: i / count, label: spell(mantissa, exponent+s.exponent, s.exponent >= 4)})
	}
	return ticks
}

// scientific splits a number, rounded to so many digits after the first, or not at all for -1.
func scientific(n float64, digits int) (mantissa string, exponent int) {
	mantissa, power, _ := strings.Cut(strconv.FormatFloat(n, 'e', digits, 64), "e")
	exponent, _ = strconv.Atoi(power) // FormatFloat wrote it.
	if strings.Contains(mantissa, ".") {
		mantissa = strings.TrimSuffix(strings.TrimRight(mantissa, "0"), ".")
	}
	return mantissa, exponent
}

var magnitudes = []string{"", "k", "M", "B", "T"}

// spell writes a number for people: 1,250 or, if brief, 1.25k. Past what those suit, it writes 1.25e18.
func spell(mantissa string, exponent int, brief bool) string {
	const smallestPlain = -5
	if strings.Trim(mantissa, "-0") == "" {
		return "0"
	}
	if exponent < smallestPlain || exponent >= 3*len(magnitudes) {
		return strings.Replace(mantissa, "-", "−", 1) + "e" + strconv.Itoa(exponent)
	}
	var magnitude int
	if brief && exponent > 0 {
		magnitude = exponent / 3
	}
	n, _ := strconv.ParseFloat(mantissa+"e"+strconv.Itoa(exponent-3*magnitude), 64) // It is made of a number's parts.
	return grouped(strconv.FormatFloat(n, 'f', -1, 64)) + magnitudes[magnitude]
}

// grouped puts commas between the thousands of a number in JSON's form, and keeps every digit.
func grouped(number string) string {
	digits, isNegative := strings.CutPrefix(number, "-")
	whole := len(digits) - len(strings.TrimLeft(digits, "0123456789"))
	for at := whole - 3; at > 0; at -= 3 {
		digits = digits[:at] + "," + digits[at:]
	}
	if isNegative {
		return "−" + digits
	}
	return digits
}

// label is a value as it stands beside its mark: whole if it is short, and otherwise rounded.
func (v Value) label() string {
	const longestWhole, roundedDigits = 8, 3
	if len(strings.TrimPrefix(v.Text, "-")) <= longestWhole && !strings.ContainsAny(v.Text, "eE") {
		return grouped(v.Text)
	}
	// Among whole numbers such as 820,000, one that only has a long fraction must not read 410k.
	whole := strconv.FormatFloat(v.Number, 'f', 0, 64)
	if digits := len(strings.TrimPrefix(whole, "-")); roundedDigits < digits && digits <= longestWhole {
		return grouped(whole)
	}
	mantissa, exponent := scientific(v.Number, roundedDigits)
	return spell(mantissa, exponent, exponent >= 4)
}
