package security

import (
	"encoding/json"
	"reflect"
	"slices"
	"time"
)

// AsOf returns the same View, in whose filters "3 days ago" counts from another time. The operator's
// filters go on counting from the present, so a caller may choose that time.
func (v *View) AsOf(at time.Time) *View {
	moved := *v
	moved.access = v.access.AsOf(at)
	return &moved
}

// AsOf is [View.AsOf] for all of a caller's Views, and for what they write.
func (a *Access) AsOf(at time.Time) *Access {
	moved := *a
	moved.present = a.presentTime()
	moved.now = at.In(a.now.Location())
	moved.views = nil
	return &moved
}

func (a *Access) presentTime() time.Time {
	if a.present.IsZero() {
		return a.now
	}
	return a.present
}

// presentView is newView, with policy read at the present time even after [View.AsOf].
func (a *Access) presentView(class string, op Operation) (*View, error) {
	if a.present.IsZero() {
		return a.newView(class, op)
	}
	present := *a
	present.now = a.present
	view, err := present.newView(class, op)
	if err != nil {
		return nil, err
	}
	view.access = a
	return view, nil
}

// DependsOnTime reports whether a caller's where, which gave the filter, holds a relative date.
func (v *View) DependsOnTime(where json.RawMessage, filter Filter) bool {
	if !slices.ContainsFunc(leaves(filter), mayHoldDate) {
		return false
	}
	// Both readings share one Access, so that the Views of their sub-queries are equal.
	moved := v.AsOf(v.access.now)
	first, _ := moved.Where(where)
	moved.access.now = moved.access.now.AddDate(1, 0, 0)
	second, _ := moved.Where(where)
	return !reflect.DeepEqual(first, second)
}

func mayHoldDate(leaf Filter) bool {
	condition, ok := leaf.(Condition)
	if !ok || condition.Path.Nested() {
		return true
	}
	return condition.Path.Field.Type == TypeDate || condition.Path.Field.Type == ""
}

// WithSortKeys returns a Selection that shapes rows alike, and also fetches the columns of an order.
func (s *Selection) WithSortKeys(order []Sort) *Selection {
	root := *s.root
	root.sortColumns = nil
	for _, key := range order {
		if !isDefaultField(key.Path.Field.Name) {
			root.sortColumns = append(root.sortColumns, key.Path.Field.Name)
		}
	}
	wider := *s
	wider.root = &root
	return &wider
}
