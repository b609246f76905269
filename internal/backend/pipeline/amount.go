package pipeline

import (
	"maps"
	"slices"
)

const (
	// boundless stands for an amount that cannot be estimated. It is finite, so that zero times it is zero.
	boundless  = 1e30
	maxAddends = 1000
	maxDegree  = 6
)

// amount is a bound on bytes or on work, as a polynomial in what can be measured of a row. It has a
// coefficient for each term. None is negative, and an amount is never changed.
type amount map[term]float64

// term is a product of measures, each as a rune that indexes [estimator.measures], in order.
type term string

func fixed(n float64) amount { return amount{"": n} }

func total(parts ...amount) amount {
	sum := amount{}
	for _, part := range parts {
		for t, coefficient := range part {
			sum[t] = min(sum[t]+coefficient, boundless)
		}
	}
	if len(sum) > maxAddends {
		return fixed(boundless)
	}
	return sum
}

// greatest returns an amount that is no less than any of these.
func greatest(parts ...amount) amount {
	most := amount{}
	for _, part := range parts {
		for t, coefficient := range part {
			most[t] = max(most[t], coefficient)
		}
	}
	return most
}

func (a amount) scaled(factor float64) amount { return a.times(fixed(factor)) }

func (a amount) times(b amount) amount {
	if len(a)*len(b) > maxAddends {
		return fixed(boundless)
	}
	product := amount{}
	for x, m := range a {
		for y, n := range b {
			factors := []rune(string(x + y))
			if len(factors) > maxDegree {
				return fixed(boundless)
			}
			slices.Sort(factors)
			t := term(factors)
			product[t] = min(product[t]+m*n, boundless)
		}
	}
	return product
}

func (a amount) isFixed() bool {
	_, hasConstant := a[""]
	return len(a) == 0 || len(a) == 1 && hasConstant
}

// least returns the amount for the smallest rows. Measures count as one, since MongoDB computes the
// constant parts of a loop even if it never runs.
func (a amount) least() (sum float64) {
	for _, coefficient := range a {
		sum += coefficient
	}
	return sum
}

func (a amount) terms() []term { return slices.Sorted(maps.Keys(a)) }

// without returns a term less the measures that match, and how many those were.
func (t term) without(matches func(rune) bool) (rest term, removed int) {
	factors := []rune(string(t))
	kept := slices.DeleteFunc(factors, matches)
	return term(kept), len(factors) - len(kept)
}

// size bounds a value.
type size struct {
	bytes amount
	// members and largest are the length of a list, and the bytes of its largest member.
	members, largest amount
	// magnitude bounds a number, and memberMagnitude those in a list. They are nil if unknown.
	magnitude, memberMagnitude amount
}

const (
	// scalarBytes is what MongoDB holds for any value, and leastMemberBytes what a long list stores for one.
	scalarBytes      = 16
	leastMemberBytes = 8
)

func scalarSize() size { return size{bytes: fixed(scalarBytes), largest: fixed(scalarBytes)} }

// sizeWithin returns the size of a value of which only the bytes are known.
func sizeWithin(bytes amount) size {
	return size{bytes: bytes, members: bytes.scaled(1.0 / leastMemberBytes), largest: bytes}
}

func (s size) isFixed() bool { return s.bytes.isFixed() && s.members.isFixed() && s.largest.isFixed() }

// cost is the estimate of an expression.
type cost struct {
	size
	// held is the bytes that it builds and has at one time. work is in steps, of about 50 ns.
	held, work amount
}

// combined returns the cost of computing all the parts, whose size is that of them all in a row.
func combined(parts ...cost) cost {
	var bytes, members, largest, held, work []amount
	for _, part := range parts {
		bytes = append(bytes, part.bytes)
		members = append(members, part.members)
		largest = append(largest, part.largest)
		held = append(held, part.held)
		work = append(work, part.work)
	}
	all := size{bytes: total(bytes...), members: total(members...), largest: greatest(largest...)}
	return cost{size: all, held: total(held...), work: total(work...)}
}

// anyOneOf returns the size of a value that is one of these.
func anyOneOf(parts ...cost) size {
	var bytes, members, largest []amount
	for _, part := range parts {
		bytes = append(bytes, part.bytes)
		members = append(members, part.members)
		largest = append(largest, part.largest)
	}
	return size{bytes: greatest(bytes...), members: greatest(members...), largest: greatest(largest...)}
}

// giving returns the cost with another result, which exists already or is small.
func (c cost) giving(result size) cost {
	c.size = result
	return c
}

// building returns the cost with a result that has to be made.
func (c cost) building(result size) cost {
	c.size = result
	c.held = total(c.held, result.bytes)
	return c.reading(result.bytes)
}

// stepsPerByte is the work of copying or comparing.
const stepsPerByte = 0.04

func (c cost) reading(bytes amount) cost { return c.spending(bytes.scaled(stepsPerByte)) }

func (c cost) spending(steps amount) cost {
	c.work = total(c.work, steps)
	return c
}
