package security

import (
	"slices"
	"strconv"
	"strings"
)

// A stored pointer has none of its row's fields, so a path that goes on past one matches nothing. The
// schema shows that of a Pointer column. Inside a list or an Object, only the rows do.

// storedPointerKeys are the keys that a pointer does have.
var storedPointerKeys = []string{"__type", "className", objectIDField}

// Crossings returns the places at which the path would pass through a pointer, if one were there.
func (p Path) Crossings() []Path {
	var places []Path
	for i, key := range p.Inside[:min(len(p.Inside), maxContentsDepth)] {
		if !isPosition(key) && !slices.Contains(storedPointerKeys, key) {
			places = append(places, Path{Field: p.Field, Inside: slices.Clip(p.Inside[:i])})
		}
	}
	return places
}

func isPosition(key string) bool {
	_, err := strconv.ParseUint(key, 10, 31)
	return err == nil
}

// CheckPath refuses a path of the View's class that passes through a place seen to hold a pointer.
func (c *Contents) CheckPath(view *View, path Path) error {
	for _, place := range path.Crossings() {
		for _, found := range c.member(path.Field.Name).at(place.Inside) {
			i := slices.IndexFunc(found.kinds, func(kind valueKind) bool { return kind.Type == TypePointer })
			if i >= 0 {
				return view.access.errThroughPointer(path, place, c.withoutPositions(path), found.kinds[i].Class)
			}
		}
	}
	return nil
}

// at returns the places that keys lead to as MongoDB follows them, into each list on the way.
func (c *Contents) at(keys []string) []*Contents {
	if c == nil {
		return nil
	}
	if len(keys) == 0 {
		return append([]*Contents{c}, c.items.at(nil)...)
	}
	found := c.member(keys[0]).at(keys[1:])
	if isPosition(keys[0]) {
		return append(found, c.items.at(keys[1:])...)
	}
	return append(found, c.items.at(keys)...)
}

// withoutPositions returns the path as keys takes it. A number stays where it is an Object's key.
func (c *Contents) withoutPositions(path Path) Path {
	key := Path{Field: path.Field}
	for i, name := range path.Inside {
		hasKey := func(place *Contents) bool { return place.member(name) != nil }
		if !isPosition(name) || slices.ContainsFunc(c.member(path.Field.Name).at(path.Inside[:i]), hasKey) {
			key.Inside = append(key.Inside, name)
		}
	}
	return key
}

func (a *Access) errThroughPointer(path, place, key Path, class string) error {
	if class == "" {
		return Denied(HiddenClass, "%s points to a class that is not available, so it cannot be followed.", place)
	}
	field := strings.Join(path.Inside[len(place.Inside):], ".")
	if _, err := a.View(class, Find); err != nil || field == "id" {
		return Errorf(InvalidQuery,
			`%s holds pointers, which a filter or an order cannot follow with a dot. `+
				`Compare it with an object id: {%[1]q: "<objectId>"}.`, place)
	}
	return Errorf(InvalidQuery,
		`%s holds pointers to %s, which a filter or an order cannot follow with a dot. `+
			`Filter with {%[1]q: {"$inQuery": {"className": %[2]q, "where": {%[3]q: …}}}}, `+
			`or with $notInQuery for the other rows. To read the values, give keys [%[4]q].`,
		place, class, field, key)
}
