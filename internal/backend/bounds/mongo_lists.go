package bounds

import (
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	// maxPositions bounds the positions of a list that are each tested.
	maxPositions = 10
	// maxParts and maxPartDepth bound the parts of a whole list or object that narrow the search for it.
	maxParts     = 4
	maxPartDepth = 2
)

func at(path security.Path, position int) security.Path { return path.Below(strconv.Itoa(position)) }

func isArrayColumn(path security.Path) bool {
	return path.Field.Type == security.TypeArray && len(path.Inside) == 0
}

// findsMembers reports whether a plain test of the path also tests the members of a list that is there.
func findsMembers(path security.Path) bool { return holdsAnyValue(path) && !path.EndsInPosition() }

func equalsEmptyList(path security.Path) security.Filter {
	return compare(path, security.Equal, security.List{})
}

// lengthBounds tells the length of a list from the positions that it has.
func lengthBounds(c security.Condition) Bounds {
	least, _ := c.Values[0].(float64)
	most, _ := c.Values[1].(float64)
	switch {
	case isArrayColumn(c.Path) && math.IsInf(most, 1):
		return atLeast(c.Path, int(least))
	case isArrayColumn(c.Path):
		return and(atLeast(c.Path, int(least)), not(atLeast(c.Path, int(most)+1)))
	case least > 0:
		return Partly(Nothing, exists(at(c.Path, int(least)-1)))
	case most == 0 && holdsAnyValue(c.Path):
		return Partly(Nothing, equalsEmptyList(c.Path))
	}
	return Unknown(c, c.Path)
}

// atLeast bounds a test that an Array column has so many members. A path that names a position also
// finds a key of that name in an earlier member.
func atLeast(path security.Path, count int) Bounds {
	if count == 0 {
		return Exactly(security.Or(exists(at(path, 0)), equalsEmptyList(path)))
	}
	last := count - 1
	hasLast := exists(at(path, last))
	if last > maxPositions {
		return Partly(Nothing, hasLast)
	}
	var asKey []security.Filter
	for position := range last {
		asKey = append(asKey, exists(at(at(path, position), last)))
	}
	hasKey := security.Or(asKey...)
	return Bounds{Certain: security.And(hasLast, security.Not(hasKey)), Possible: hasLast, Doubtful: hasKey}
}

// someMember bounds $elemMatch by its conditions, each of which some member must meet.
func (m Mongo) someMember(c security.Condition) Bounds {
	test, _ := c.Values[0].(security.Member)
	if only, isOne := test.Where.(security.Condition); isOne && isArrayColumn(c.Path) && len(only.Path.Inside) > 0 {
		if lifted, ok := lift(c.Path, only); ok {
			return Of(lifted, m)
		}
	}
	return Partly(Nothing, security.And(exists(at(c.Path, 0)), m.metByAny(c.Path, test.Where)))
}

// metByAny matches at least the rows in which some member of a list passes a filter.
func (m Mongo) metByAny(list security.Path, filter security.Filter) security.Filter {
	each := func(members []security.Filter) []security.Filter {
		wider := make([]security.Filter, len(members))
		for i, member := range members {
			wider[i] = m.metByAny(list, member)
		}
		return wider
	}
	switch node := filter.(type) {
	case security.All:
		return security.And(each(node)...)
	case security.Any:
		return security.Or(each(node)...)
	case security.Condition:
		if lifted, ok := lift(list, node); ok {
			return Of(lifted, m).Possible
		}
	}
	return nil
}

// lift returns a member's condition as one on the list, if that holds whenever a member meets it.
func lift(list security.Path, c security.Condition) (security.Condition, bool) {
	_, isDenial := c.Positive()
	if isDenial || c.Op == security.ContainedBy || slices.Contains(c.Values, nil) {
		return c, false
	}
	inside := c.Path.Inside
	c.Path = list.Below(inside...)
	if len(inside) > 0 {
		// A number could be a position in the list, or in the member.
		return c, !names.IsPosition(inside[0])
	}
	return c, findsMembers(list) && c.Op != security.Size && c.Op != security.ElemMatch
}

// whole bounds a test that a path holds a list or an object, by some of its parts.
func (m Mongo) whole(path security.Path, value security.Value, depth int) Bounds {
	narrowed := exists(path)
	switch v := value.(type) {
	case security.List:
		if len(v) == 0 && holdsAnyValue(path) {
			return Exactly(equalsEmptyList(path))
		}
		if len(v) > 0 {
			narrowed = m.mayHoldList(path, v, depth)
		}
	case security.Object:
		if path.Field.Type != security.TypePolygon {
			narrowed = security.And(narrowed, m.mayHoldObject(path, v, depth))
		}
	}
	return Partly(Nothing, narrowed)
}

// mayHoldList matches where the members of the list are found, and where it may be inside another.
func (m Mongo) mayHoldList(path security.Path, list security.List, depth int) security.Filter {
	last := len(list) - 1
	itself := exists(at(path, last))
	for position, values := range list[:min(len(list), maxParts)] {
		place := path
		if path.EndsInPosition() {
			place = at(path, position)
		}
		itself = security.And(itself, m.mayHoldPart(place, values, depth))
	}
	branches := []security.Filter{itself, exists(at(path, maxPositions))}
	for position := range maxPositions {
		branches = append(branches, exists(at(at(path, position), last)))
	}
	return security.Or(branches...)
}

func (m Mongo) mayHoldObject(path security.Path, object security.Object, depth int) security.Filter {
	var parts []security.Filter
	for _, key := range slices.Sorted(maps.Keys(object.Keys)) {
		// Which rows are in doubt must not depend on the id of a concealed pointer.
		if len(parts) < maxParts && names.IsPlainKey(key) && key != "objectId" {
			parts = append(parts, m.mayHoldPart(path.Below(key), object.Keys[key], depth))
		}
	}
	return security.And(parts...)
}

// mayHoldPart matches at least the rows that hold one of the values at the path.
func (m Mongo) mayHoldPart(path security.Path, values []security.Value, depth int) security.Filter {
	if depth == maxPartDepth || !holdsAnyValue(path) || slices.Contains(values, nil) {
		return nil
	}
	sorted := Sort(values)
	wholes := sorted.Wholes
	sorted.Wholes = nil
	m.MaxPointers = 0
	branches := []security.Filter{m.oneOf(path, sorted).Possible}
	for _, whole := range wholes {
		branches = append(branches, m.whole(path, whole, depth+1).Possible)
	}
	return security.Or(branches...)
}
