package security

import (
	"cmp"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/numbers"
)

// kindsInOrder is how MongoDB sorts values of different kinds.
var kindsInOrder = []Kind{KindNull, KindNumber, KindString, KindObject, KindArray, KindBytes, KindBool, KindDate}

// SortRows sorts rows in memory as MongoDB would, for a reader whose server cannot. Objects and
// lists inside lists sort by their text.
func SortRows(rows []Row, order []Sort) {
	type keyed struct {
		row    Row
		values []gjson.Result
	}
	all := make([]keyed, len(rows))
	for i, row := range rows {
		all[i].row = row
		for _, key := range order {
			all[i].values = append(all[i].values, key.valueIn(gjson.Parse(string(row))))
		}
	}
	slices.SortStableFunc(all, func(a, b keyed) int {
		for i, key := range order {
			sign := compareSortValues(a.values[i], b.values[i])
			if key.Descending {
				sign = -sign
			}
			if sign != 0 {
				return sign
			}
		}
		return 0
	})
	for i := range all {
		rows[i] = all[i].row
	}
}

// valueIn returns what a row sorts by. Of several values, that is the one which comes first.
func (s Sort) valueIn(row gjson.Result) gjson.Result {
	var first gjson.Result
	isFound := false
	// No value passes, so that all are seen.
	consider := func(value gjson.Result) bool {
		if !isFound || s.comesBefore(value, first) {
			first, isFound = value, true
		}
		return false
	}
	someAt(member(row, s.Path.Field.Name), s.Path.Inside, func(found gjson.Result) bool {
		if found.IsArray() {
			return someItem(found, consider)
		}
		return consider(found)
	})
	return first
}

func (s Sort) comesBefore(a, b gjson.Result) bool {
	if s.Descending {
		return compareSortValues(a, b) > 0
	}
	return compareSortValues(a, b) < 0
}

func compareSortValues(a, b gjson.Result) int {
	kind := cmp.Or(kindOfStored(a), KindNull)
	if other := cmp.Or(kindOfStored(b), KindNull); other != kind {
		return cmp.Compare(slices.Index(kindsInOrder, kind), slices.Index(kindsInOrder, other))
	}
	switch kind {
	case KindNull:
		return 0
	case KindNumber:
		first, _ := numbers.InRow(a)
		second, _ := numbers.InRow(b)
		return cmp.Compare(first, second)
	case KindString:
		return cmp.Compare(a.Str, b.Str)
	}
	// The text of a boolean or a Date sorts as its value does.
	return cmp.Compare(cmp.Or(member(a, "iso").Str, a.Raw), cmp.Or(member(b, "iso").Str, b.Raw))
}
