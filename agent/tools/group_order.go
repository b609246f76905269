package tools

import (
	"regexp"
	"slices"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

const (
	byValueDesc = "value_desc"
	byValueAsc  = "value_asc"
	byKeyDesc   = "key_desc"
	byKeyAsc    = "key_asc"
)

// sortDirection finds the direction in "count desc", "count:desc" and "count_desc".
var sortDirection = regexp.MustCompile(`(?i)^(?:(.+)[\s:_])?(asc|desc)$`)

// groupOrder is one thing that groups are sorted by: a measure, or else the key at an index.
type groupOrder struct {
	measure *measure
	key     int
	// direction is 1 or -1.
	direction int
}

// readSort takes names of measures and keys, with commas between them.
func (g *grouping) readSort(written string) error {
	g.Sort = written
	lower := strings.ToLower(written)
	if slices.Contains([]string{byValueDesc, byValueAsc, byKeyDesc, byKeyAsc}, lower) {
		g.Sort = lower
	}
	if written == "" {
		return nil
	}
	terms := strings.Split(g.Sort, ",")
	if len(terms) > maxGroupKeys+maxMeasures {
		return invalidArgument("Argument sort names more than the keys and the measures.")
	}
	for _, term := range terms {
		if err := g.addOrder(strings.TrimSpace(term)); err != nil {
			return err
		}
	}
	return nil
}

func (g *grouping) addOrder(term string) error {
	name, descending := strings.CutPrefix(term, "-")
	if parts := sortDirection.FindStringSubmatch(name); parts != nil && !g.hasName(name) {
		name = strings.TrimSpace(parts[1])
		descending = strings.EqualFold(parts[2], "desc")
	}
	direction := 1
	if descending {
		direction = -1
	}
	if name == "key" || name == "" && (g.listsKeysOnly() || g.Interval != "") {
		for i := range g.keys {
			g.order = append(g.order, groupOrder{key: i, direction: direction})
		}
		return nil
	}
	if i := g.keyNamed(name); i >= 0 {
		g.order = append(g.order, groupOrder{key: i, direction: direction})
		return nil
	}
	if name == "" {
		name = soleMeasure
	}
	m, err := g.measureNamed(name)
	if err != nil {
		return err
	}
	if m == nil {
		return invalidArgument(`Groups cannot be sorted by %s. Argument sort is one of %s, %s, %s and %s, `+
			`or names a measure or a key, like "-%s".`,
			names.Quote(term), byValueDesc, byValueAsc, byKeyDesc, byKeyAsc, g.measures[0].name)
	}
	g.order = append(g.order, groupOrder{measure: m, direction: direction})
	return nil
}

func (g *grouping) hasName(name string) bool {
	return g.keyNamed(name) >= 0 || slices.ContainsFunc(g.measures, func(m *measure) bool { return m.name == name })
}

// keyNamed returns the index of the key with this path, or -1.
func (g *grouping) keyNamed(path string) int {
	return slices.IndexFunc(g.keys, func(key groupKey) bool { return key.place.path == path })
}

// compareGroups lets the keys break ties, so that the same groups always make the cut.
func (g *grouping) compareGroups(a, b *group) int {
	for _, by := range g.order {
		if order := g.compareBy(by, a, b); order != 0 {
			return by.direction * order
		}
	}
	for i := range g.keys {
		if order := g.compareBy(groupOrder{key: i}, a, b); order != 0 {
			return order
		}
	}
	return 0
}

func (g *grouping) compareBy(by groupOrder, a, b *group) int {
	if m := by.measure; m != nil {
		return compareValues(a.values[m.index], b.values[m.index], m.givesText())
	}
	return compareValues(a.keys[by.key], b.keys[by.key], g.keys[by.key].place.holdsText())
}
