package oracle

import (
	"slices"
	"strings"
)

// filter is a where, and the oracle's own reading of it.
type filter struct {
	where object
	holds func(row object) bool
}

var everyRow = filter{object{}, func(object) bool { return true }}

// use is how a filter is used, which decides what it may name.
type use int

const (
	// asWhere is answered from stored values.
	asWhere use = iota
	// asLeadingMatch must hold for the stored values and the given ones, so it names none that differ.
	asLeadingMatch
	// asLaterMatch is answered from the given values, and takes only plain conditions.
	asLaterMatch
)

// mayName reports whether a filter or an order may name a column.
func (q *question) mayName(c *guardedClass, column string, as use) bool {
	switch {
	case as == asLaterMatch:
		return true
	case as == asLeadingMatch, c.has(replace, widen):
		// Where a beforeFind puts its own query, only the given values are there to test.
		return !c.does(column, blankOut, mask, change)
	}
	return !q.shunsBlanked || !c.does(column, blankOut, mask)
}

func (q *question) someColumn(c *guardedClass, as use, from ...string) string {
	named := slices.DeleteFunc(slices.Clone(from), func(column string) bool { return !q.mayName(c, column, as) })
	return pick(q.dice, named...)
}

func (q *question) someWhere(c *guardedClass, as use) filter {
	if q.chance(35) {
		return everyRow
	}
	return q.filter(c, as, 1)
}

func (q *question) filter(c *guardedClass, as use, depth int) filter {
	roll := q.IntN(100)
	// Such a class refuses what follows, so it is seldom asked.
	reaches := depth > 0 && as != asLaterMatch && (!c.has(replace, widen) || q.chance(15))
	switch {
	case depth > 0 && roll < 25:
		return q.combination(c, as, depth-1)
	case reaches && roll < 45:
		return q.subQuery(c, as)
	case reaches && roll < 53 && as == asWhere:
		return q.relation(c)
	}
	return q.condition(c, as)
}

func (q *question) combination(c *guardedClass, as use, depth int) filter {
	a := q.filter(c, as, depth+pick(q.dice, 0, 0, 0, 1))
	b := q.filter(c, as, depth)
	operator := pick(q.dice, "$or", "$or", "$and", "$nor")
	return filter{object{operator: []object{a.where, b.where}}, func(row object) bool {
		if operator == "$and" {
			return a.holds(row) && b.holds(row)
		}
		return (a.holds(row) || b.holds(row)) == (operator == "$or")
	}}
}

func (q *question) condition(c *guardedClass, as use) filter {
	columns := []string{"objectId", "kind", "kind", "rank", "name", "score", "flag", "owner", "parent", tenantColumn}
	column := q.someColumn(c, as, columns...)
	value := func() any {
		if column == tenantColumn {
			// To ask for another tenant is refused.
			return c.org(pick(q.dice, q.tenants...))
		}
		return q.value(c, column)
	}
	operators := []string{"", "$ne", "$in", "$nin", "$exists"}
	switch column {
	case "objectId":
		operators = []string{"$ne", "$in", "$nin", "$gt"}
	case "rank", "score", "name":
		operators = append(operators, "$gt", "$lte", "$gt")
	}
	operator := pick(q.dice, operators...)
	one := value()
	list := several(pick(q.dice, 2, 5), value)
	on := func(constraint any, holds func(any) bool) filter {
		return filter{object{column: constraint}, func(row object) bool { return holds(row[column]) }}
	}
	switch operator {
	case "":
		return on(one, func(v any) bool { return v == one })
	case "$ne":
		return on(object{operator: one}, func(v any) bool { return v != one })
	case "$in", "$nin":
		return on(object{operator: list}, func(v any) bool { return slices.Contains(list, v) == (operator == "$in") })
	case "$exists":
		return on(object{operator: true}, func(v any) bool { return v != nil })
	}
	return on(object{operator: one}, func(v any) bool {
		return v != nil && compareValues(v, one) > 0 == (operator == "$gt")
	})
}

// subQuery compares a column with the values that the caller is shown of another class.
func (q *question) subQuery(c *guardedClass, as use) filter {
	q.nested = append(q.nested, c)
	column := q.someColumn(c, as, "parent", "link", "link", "rank", "name", "score")
	byPointer := column == "parent" || column == "link"
	from := q.someClass()
	if byPointer {
		from = q.classes[target(c.name, column)]
	}
	q.reached = append(q.reached, from)
	inner := q.filter(from, asWhere, 0)
	var values []any
	for _, row := range q.find(from, inner) {
		if byPointer {
			values = append(values, pointer{"Pointer", from.name, row.ID()})
		} else {
			values = append(values, row[column])
		}
	}
	negated := q.chance(35)
	query := object{"className": from.name, "where": inner.where}
	var constraint object
	switch {
	case byPointer && negated:
		constraint = object{"$notInQuery": query}
	case byPointer:
		constraint = object{"$inQuery": query}
	case negated:
		constraint = object{"$dontSelect": object{"query": query, "key": column}}
	default:
		constraint = object{"$select": object{"query": query, "key": column}}
	}
	return filter{object{column: constraint}, func(row object) bool {
		return slices.Contains(values, row[column]) != negated
	}}
}

// relation asks for the members of a row's Relation, or for the rows that have a member.
func (q *question) relation(c *guardedClass) filter {
	q.nested = append(q.nested, c)
	if q.chance(40) {
		member, _ := q.value(c, "peers").(pointer)
		hasMember := func(row object) bool { return slices.Contains(peersOf(row), member.ID) }
		return filter{object{"peers": member}, hasMember}
	}
	at := slices.IndexFunc(shapes, func(s shape) bool { return target(s.name, "peers") == c.name })
	owners := q.classes[shapes[at].name]
	q.reached = append(q.reached, owners)
	id := pick(q.dice, owners.ids...)
	related := object{"object": pointer{"Pointer", owners.name, id}, "key": "peers"}
	return filter{object{"$relatedTo": related}, func(row object) bool {
		return q.gets(owners, id) && slices.Contains(peersOf(owners.rows[id]), row.ID())
	}}
}

// someOrder returns an order, and the rows in the order that Parse Server gives them. That is a
// trigger's, if it sets one.
func (q *question) someOrder(rows []object) (string, []object) {
	asked := pick(q.dice, "", "-") + q.someColumn(q.class, asWhere, "objectId", "rank", "kind", "name", "score")
	applied := asked
	for _, s := range q.stepsOn(q.class).steps {
		if s.Kind == reorder {
			applied = "-" + s.Column
			q.hasTies = s.Column == "kind"
		}
	}
	column, descending := strings.CutPrefix(applied, "-")
	slices.SortStableFunc(rows, func(a, b object) int {
		order := compareValues(q.class.rows[a.ID()][column], q.class.rows[b.ID()][column])
		if descending {
			return -order
		}
		return order
	})
	return asked, rows
}
