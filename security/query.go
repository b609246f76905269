package security

import (
	"slices"
	"strings"
)

const maxSortKeys = 8

// Query is a read that policy has approved: every part came from the same View.
type Query struct {
	View *View
	// Where is the caller's filter. The reader adds the View's. Under a [Get] View it must be
	// [IDs] of one id.
	Where  Filter
	Order  []Sort
	Select *Selection
	Skip   int
	Limit  int
}

// Sort is one key of an order.
type Sort struct {
	Path       Path
	Descending bool
}

// Order parses a caller's "-a,b" into a total order: objectId breaks ties. The order is empty
// only when the caller gave none and the filter sorts by distance.
func (v *View) Order(written string, where Filter) ([]Sort, error) {
	var order []Sort
	for entry := range strings.SplitSeq(written, ",") {
		if strings.TrimSpace(entry) == "" {
			continue
		}
		key, err := v.sortKey(entry)
		if err != nil {
			return nil, err
		}
		if len(order) == maxSortKeys {
			return nil, Errorf(InvalidArgument, "order takes at most %d fields.", maxSortKeys)
		}
		if !sortsBy(order, key.Path.String()) {
			order = append(order, key)
		}
	}
	byDistance := len(order) == 0 && slices.ContainsFunc(leaves(where), isNear)
	if byDistance || sortsBy(order, objectIDField) {
		return order, nil
	}
	return append(order, Sort{Path: objectIDPath}), nil
}

func sortsBy(order []Sort, path string) bool {
	return slices.ContainsFunc(order, func(s Sort) bool { return s.Path.String() == path })
}

// cutDirection reads "a", "-a", "+a", "a asc", "a desc" or "a:desc".
func cutDirection(entry string) (name string, descending bool) {
	name = strings.TrimPrefix(strings.TrimSpace(entry), "+")
	if rest, ok := strings.CutPrefix(name, "-"); ok {
		return rest, true
	}
	if gap := strings.LastIndexAny(name, " \t:"); gap > 0 {
		before := strings.TrimRight(name[:gap], " \t:")
		switch strings.ToLower(name[gap+1:]) {
		case "asc":
			return before, false
		case "desc":
			return before, true
		}
	}
	return name, false
}

func (v *View) sortKey(entry string) (Sort, error) {
	name, descending := cutDirection(entry)
	if name == "_id" {
		name = objectIDField
	}
	path, err := v.path(name)
	if err != nil {
		return Sort{}, err
	}
	field := path.Field
	switch {
	case field.TargetClass != "" && v.access.Conceals(field.TargetClass):
		return Sort{}, v.access.refusePointer(field.TargetClass, path)
	case field.Type == TypeRelation, path.Nested() && len(path.Inside) == 0:
		return Sort{}, Errorf(InvalidArgument, "Rows cannot be sorted by %s, which is a whole %s.", path, field.Type)
	case field.Type == TypeArray && slices.Equal(path.Inside, []string{"length"}):
		return Sort{}, Errorf(InvalidArgument, `Rows cannot be sorted by %s. `+
			`In aggregate, use {"$addFields": {"n": {"$size": {"$ifNull": ["$%s", []]}}}} and $sort.`, path, field.Name)
	case path.Nested() && v.access.concealsAppClass():
		// The place may hold a pointer that the caller sees blanked, and rows would sort by its id.
		return Sort{}, Denied(HiddenClass,
			"Rows cannot be sorted by %s, which could point to a class that is not available. "+
				"Sort by a plain field, or use $sort in aggregate.", path)
	}
	return Sort{path, descending}, nil
}

// OnlyID returns the id of a filter that asks for nothing but one row.
func OnlyID(where Filter) (string, bool) {
	condition, ok := where.(Condition)
	if !ok || condition.Op != Equal || condition.Path.String() != objectIDField {
		return "", false
	}
	id, ok := condition.Values[0].(string)
	return id, ok
}
