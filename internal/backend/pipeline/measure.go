package pipeline

import (
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// measure is an unknown of an [amount]: something about the value at a path.
type measure struct {
	kind measureKind
	// root is a variable of MongoDB's, such as [current], or the name of a loop's member or running value.
	root string
	// path is empty for the root itself, and otherwise has a dot before each segment.
	path string
}

type measureKind int

const (
	bytesOf measureKind = iota
	membersOf
	largestOf
	// placesOf counts where a field that is set below the path is put, which is in each member of a list.
	placesOf
)

// expression returns what takes the measure of a row. No value makes it fail, short of one that BSON cannot hold.
func (m measure) expression() any {
	value := referenceTo(m.root, strings.Split(m.path, ".")[1:])
	isList := op("$isArray", bson.A{value})
	switch m.kind {
	case membersOf:
		return op("$cond", isList, op("$size", asList(value)), 1)
	case largestOf:
		return op("$ifNull", op("$max", eachOf(asList(value), storedBytes("$$this"))), 1)
	case placesOf:
		inLists := op("$divide", storedBytes(value), leastMemberBytes)
		return op("$cond", holdsType(asList(value), "array"), inLists, op("$size", asList(value)))
	default:
		return storedBytes(value)
	}
}

func storedBytes(value any) bson.D { return op("$bsonSize", document("v", value)) }

// perByte returns the most that the measure can be for each byte of its value.
func (m measure) perByte() float64 {
	if m.kind == membersOf || m.kind == placesOf {
		return 1.0 / leastMemberBytes
	}
	return 1
}

func (m measure) contains(other measure) bool {
	below, isBelow := strings.CutPrefix(other.path, m.path)
	return m.root == other.root && isBelow && (below == "" || below[0] == '.')
}

// unknown returns the amount that is one measure.
func (e *estimator) unknown(m measure) amount {
	e.effort += len(e.measures) / comparisonsPerEffort
	i := slices.Index(e.measures, m)
	if i < 0 {
		if len(e.measures) >= maxMeasures {
			return fixed(boundless)
		}
		i = len(e.measures)
		e.measures = append(e.measures, m)
	}
	return amount{term(rune(i)): 1} //nolint:gosec // a stage has few measures
}

// measured returns the size of a value that a guard can look at.
func (e *estimator) measured(root, path string) size {
	return size{
		bytes:   e.unknown(measure{bytesOf, root, path}),
		members: e.unknown(measure{membersOf, root, path}),
		largest: e.unknown(measure{largestOf, root, path}),
	}
}

func (e *estimator) isOf(root string) func(rune) bool {
	return func(i rune) bool { return e.measures[i].root == root }
}

// multiple returns how many times the bytes of what it measures an amount can be, apart from its constant.
// Different fields share those bytes. It is boundless for an amount that grows faster than they do.
func (e *estimator) multiple(a amount) float64 {
	weights := map[measure]float64{}
	for t, coefficient := range a {
		factors := []rune(string(t))
		if len(factors) > 1 {
			return boundless
		}
		for _, i := range factors {
			weights[e.measures[i]] = coefficient * e.measures[i].perByte()
		}
	}
	e.effort += len(weights) * len(weights) / comparisonsPerEffort
	byRoot := map[string]float64{}
	for inner := range weights {
		sum := 0.0
		for outer, weight := range weights {
			if outer.contains(inner) {
				sum += weight
			}
		}
		byRoot[inner.root] = max(byRoot[inner.root], sum)
	}
	sum := 0.0
	for _, weight := range byRoot {
		sum += weight
	}
	return sum
}

// replaced returns an amount in which the bytes of a loop's variable, and of its parts, are given.
func (e *estimator) replaced(a amount, root string, bytes amount) amount {
	var parts []amount
	for t, coefficient := range a {
		rest, power := t.without(e.isOf(root))
		part := amount{rest: coefficient}
		for range power {
			part = part.times(bytes)
		}
		parts = append(parts, part)
		e.effort += len(part)
	}
	return total(parts...)
}

// summed returns the sum of an amount over the members of a list, each of which is root in turn.
func (e *estimator) summed(a amount, root string, list size) amount {
	turns := greatest(list.members, fixed(1))
	var parts []amount
	for t, coefficient := range a {
		rest, power := t.without(e.isOf(root))
		part := amount{rest: coefficient}.times(turns)
		if power > 0 {
			part = amount{rest: coefficient}.times(list.bytes)
		}
		for range power - 1 {
			part = part.times(list.largest)
		}
		parts = append(parts, part)
		e.effort += len(part)
	}
	return total(parts...)
}

// formula returns an amount as an expression, given one for each measure.
func formula(a amount, spell func(rune) any) bson.D {
	sum := bson.A{}
	for _, t := range a.terms() {
		product := bson.A{a[t]}
		for _, i := range t {
			product = append(product, spell(i))
		}
		sum = append(sum, op("$multiply", product))
	}
	return op("$add", sum)
}
