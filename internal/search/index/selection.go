package index

import (
	"slices"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// Selection picks the rows that a search looks at. Its methods are called under the table's lock.
type Selection interface {
	slots(t *table) []int32
	// judge returns a test for any row, and whether rows that nothing lists may be selected.
	judge(t *table) (selects func(id string, audience int32) bool, hasUnlisted bool)
}

// Readable selects the rows that a View's ACL and tenant rules admit, as the index last saw them.
// The View's other rules may admit fewer.
func Readable(view *security.View) Selection { return readable{view} }

type readable struct{ view *security.View }

func (r readable) slots(t *table) []int32 {
	admitted := t.audiences.admittedBy(r.view)
	count := 0
	for i, audience := range t.audiences.list {
		if admitted[i] {
			count += audience.rows
		}
	}
	slots := make([]int32, 0, count)
	for slot, r := range t.rows {
		if r.audience != noAudience && admitted[r.audience] {
			slots = append(slots, int32(slot))
		}
	}
	return slots
}

func (r readable) judge(t *table) (func(string, int32) bool, bool) {
	admitted := t.audiences.admittedBy(r.view)
	hasUnlisted := t.unlisted.isEveryone
	for audience := range t.unlisted.audiences {
		hasUnlisted = hasUnlisted || admitted[audience]
	}
	return func(_ string, audience int32) bool { return admitted[audience] }, hasUnlisted
}

// Only selects the rows with these ids.
func Only(ids []string) Selection { return only(ids) }

type only []string

func (ids only) slots(t *table) []int32 {
	var slots []int32
	for _, id := range ids {
		if slot, known := t.slots[id]; known {
			slots = append(slots, slot)
		}
	}
	slices.Sort(slots)
	return slots
}

func (ids only) judge(t *table) (func(string, int32) bool, bool) {
	lacking := map[string]bool{}
	hasUnknown := false
	for _, id := range ids {
		_, isIn := t.slots[id]
		_, isLeftOut := t.leftOut[id]
		if isLeftOut || t.cut[id] != nil {
			lacking[id] = true
		}
		hasUnknown = hasUnknown || !isIn && !isLeftOut
	}
	return func(id string, _ int32) bool { return lacking[id] }, hasUnknown && t.unlisted.any()
}
