package tools

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
)

const (
	// Beside its text, a group takes groupBytes, and groupPartBytes for each key, measure and measured place.
	groupBytes     = 64
	groupPartBytes = 96
	// keptValueBytes is what a value takes, beside its text, that is kept for a percentile or a distinct count.
	keptValueBytes = 48
)

// group is one combination of keys, and what has been gathered under it. A key that does not exist is null.
type group struct {
	keys []gjson.Result
	rows int64
	// gathered has an entry for each measured place, and values one for each measure once it is settled.
	gathered []gathered
	values   []gjson.Result
}

// gathered is what is kept of the values of one place in one group.
type gathered struct {
	count int64
	sum   runningSum
	// least and greatest are canonical texts, as are the keys of different.
	least, greatest string
	numbers         []occurrence
	different       map[string]struct{}
}

// tally gathers groups. Both routes end in it, so that keys merge, order and print by one rule.
type tally struct {
	*grouping
	groups map[string]*group
	bytes  int
	memory *load.Hold

	// all and allCount stand for every group, where MongoDB has sent only the first ones.
	all      *group
	allCount int

	// sawValue has an entry for each place.
	sawRow   bool
	sawValue []bool
	// mayBeRounded says that Parse Server gave a number that could have been a 64-bit integer.
	mayBeRounded bool
}

func newTally(ctx context.Context, g *grouping) *tally {
	return &tally{
		grouping: g,
		groups:   map[string]*group{},
		memory:   load.NewHold(ctx, load.Groups),
		sawValue: make([]bool, len(g.places)),
	}
}

func (t *tally) newGroup() *group { return &group{gathered: make([]gathered, len(t.measured))} }

// keySeparator is in no canonical text.
const keySeparator = "\n"

func nameOfKeys(keys []gjson.Result) string {
	texts := make([]string, len(keys))
	for i, key := range keys {
		texts[i] = canonical(key)
	}
	return strings.Join(texts, keySeparator)
}

// groupOf returns the group of these keys, and adds it if it is new.
func (t *tally) groupOf(keys []gjson.Result) *group {
	name := nameOfKeys(keys)
	if known := t.groups[name]; known != nil {
		return known
	}
	g := t.newGroup()
	g.keys = make([]gjson.Result, len(keys))
	for i, text := range strings.SplitN(name, keySeparator, len(keys)) {
		g.keys[i] = gjson.Parse(text)
	}
	t.groups[name] = g
	t.bytes += groupBytes + groupPartBytes*(len(keys)+len(t.measures)+len(t.measured)) + len(name)
	return g
}

// checkSize counts what has been gathered towards the call's memory.
func (t *tally) checkSize() error { return t.memory.Resize(t.bytes) }

// gather adds a value that so many rows have. Null is no value.
func (t *tally) gather(into *gathered, source *measured, value gjson.Result, times int64) error {
	if value.Type == gjson.Null {
		return nil
	}
	if err := source.check(value); err != nil {
		return err
	}
	into.count += times
	if source.adds || source.ranks {
		number, _ := readQuantity(value)
		into.sum.add(number, times)
		if source.ranks {
			into.numbers = append(into.numbers, occurrence{number, times})
			t.bytes += keptValueBytes + len(value.Raw)
		}
	}
	if source.tellsApart {
		t.bytes += into.keepDifferent(canonical(value))
	}
	if err := t.keepExtremes(into, source, value); err != nil {
		return err
	}
	return t.checkSize()
}

// check refuses a value that the measures could only leave out.
func (m *measured) check(value gjson.Result) error {
	kind := rank(value, m.place.holdsText())
	switch {
	case isBlanked(value):
		return m.errHolds("values that you may not see")
	case m.needsNumbers() && kind != rankNumber:
		return m.errHolds("values that are not numbers, and a Number is needed")
	case (m.keepsLeast || m.keepsGreatest) && kind != rankNumber && kind != rankString:
		return m.errHolds("values that are not numbers, dates or text")
	}
	return nil
}

func (m *measured) errHolds(what string) error {
	return invalidArgument(`%s holds %s. See them with distinct {"field": %[1]q, "flatten_arrays": true}, `+
		"and leave their rows out with where.", m.place.path, what)
}

// keepDifferent returns the bytes by which the set grew.
func (g *gathered) keepDifferent(text string) int {
	if _, known := g.different[text]; known {
		return 0
	}
	if g.different == nil {
		g.different = map[string]struct{}{}
	}
	g.different[text] = struct{}{}
	return keptValueBytes + len(text)
}

func (t *tally) keepExtremes(into *gathered, source *measured, value gjson.Result) error {
	if source.keepsLeast {
		if err := t.keepExtreme(&into.least, source, value, -1); err != nil {
			return err
		}
	}
	if source.keepsGreatest {
		return t.keepExtreme(&into.greatest, source, value, 1)
	}
	return nil
}

// keepExtreme replaces what is kept by a value that lies further in the direction, 1 or -1.
func (t *tally) keepExtreme(kept *string, source *measured, value gjson.Result, direction int) error {
	if value.Type == gjson.Null {
		return nil
	}
	if *kept != "" {
		isText := source.place.holdsText()
		known := gjson.Parse(*kept)
		if rank(value, isText) != rank(known, isText) {
			return source.errHolds("both numbers and text, which have no common order")
		}
		if direction*compareValues(value, known, isText) <= 0 {
			return nil
		}
	}
	text := canonical(value)
	t.bytes += len(text) - len(*kept)
	*kept = text
	return nil
}

// sorted returns the groups that the question asks for, in its order.
func (t *tally) sorted(ctx context.Context) ([]*group, error) {
	if len(t.keys) == 0 {
		// A total over no rows is still an answer.
		t.groupOf(nil)
	}
	if err := t.fill(); err != nil {
		return nil, err
	}
	var groups []*group
	for _, g := range t.groups {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if err := t.settle(g); err != nil {
			return nil, err
		}
		if t.having == nil || t.having.holds(g) {
			groups = append(groups, g)
		}
	}
	slices.SortFunc(groups, t.compareGroups)
	return groups, nil
}

// settle works out a group's measures.
func (t *tally) settle(g *group) error {
	for _, kept := range g.gathered {
		slices.SortFunc(kept.numbers, func(a, b occurrence) int { return a.compare(b.quantity) })
	}
	g.values = make([]gjson.Result, len(t.measures))
	for i, m := range t.measures {
		if m.of == nil {
			g.values[i] = countValue(g.rows)
			continue
		}
		value, fits := m.valueOf(&g.gathered[m.of.index])
		if !fits {
			return invalidArgument("The %s of %s is too large for a number. Narrow where.",
				m.operation, m.of.place.path)
		}
		g.values[i] = value
	}
	return nil
}

func countValue(count int64) gjson.Result { return gjson.Parse(strconv.FormatInt(count, 10)) }

// valueOf reports false if the value has overflowed.
func (m *measure) valueOf(kept *gathered) (gjson.Result, bool) {
	switch m.operation {
	case opCount:
		return countValue(kept.count), true
	case opDistinct:
		return countValue(int64(len(kept.different))), true
	case opMin:
		return gjson.Parse(kept.least), true
	case opMax:
		return gjson.Parse(kept.greatest), true
	case opSum:
		sum, fits := kept.sum.over(1)
		return sum.value(), fits
	}
	if kept.count == 0 {
		return gjson.Result{}, true
	}
	if m.operation == opAvg {
		average, fits := kept.sum.over(kept.count)
		return average.value(), fits
	}
	return percentile(kept.numbers, m.percent).value(), true
}

// total returns the measures of the groups taken as one, and how many they are.
func (t *tally) total(groups []*group) (*group, int, error) {
	if t.all != nil {
		return t.all, t.allCount, t.settle(t.all)
	}
	all := t.newGroup()
	for _, g := range groups {
		all.rows += g.rows
		for i, source := range t.measured {
			if err := t.merge(&all.gathered[i], source, &g.gathered[i]); err != nil {
				return nil, 0, err
			}
		}
	}
	return all, len(groups), t.settle(all)
}

// merge moves what one group has gathered into another, so that nothing is held twice.
func (t *tally) merge(into *gathered, source *measured, from *gathered) error {
	into.count += from.count
	into.sum.merge(from.sum)
	into.numbers = append(into.numbers, from.numbers...)
	for text := range from.different {
		into.keepDifferent(text)
	}
	from.numbers = nil
	from.different = nil
	if err := t.keepExtremes(into, source, gjson.Parse(from.least)); err != nil {
		return err
	}
	return t.keepExtremes(into, source, gjson.Parse(from.greatest))
}
