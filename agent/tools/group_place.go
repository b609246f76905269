package tools

import (
	"slices"
	"strconv"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	maxPlaceDepth = 16
	// printedID is the member that results print a pointer's id as.
	printedID = "id"
	// lengthKey is a name that no column may have, and that people give to the size of a list.
	lengthKey = "length"
)

// unknownType is the type of a place inside an Object or a list, and of every field where the
// schema cannot be read.
const unknownType security.FieldType = ""

// place is where a dotted path leads: to a column, into an Object or a list, or through a pointer.
// Paths that start alike share their places, which is how lines.qty is paired with lines.sku.
type place struct {
	path   string
	index  int
	parent *place
	parts  []*place
	field  security.Field
	// view has this place as a column. It is nil inside an Object or a list.
	view *security.View
	// target is the View of the rows that the parts are columns of, where the schema says so.
	target *security.View

	// onKeyPath marks a key's place, and those on the way to it.
	onKeyPath bool
	// spreads says that each member of a list here makes keys of its own.
	spreads bool
	// isList says that no value here is the same as an empty list.
	isList bool
}

// placeAt checks a path against the View of each class that the schema shows it to pass through.
func (g *grouping) placeAt(path string) (*place, error) {
	segments := strings.Split(strings.TrimPrefix(path, "$"), ".")
	if len(segments) > maxPlaceDepth {
		return nil, invalidArgument("%s has more than %d parts.", names.Quote(path), maxPlaceDepth)
	}
	at := g.row
	for i, segment := range segments {
		if i == len(segments)-1 && at.printsAsID(segment) {
			break
		}
		if err := at.enter(); err != nil {
			return nil, err
		}
		field, err := g.fieldIn(at, segment)
		if err != nil {
			return nil, err
		}
		at = g.partOf(at, field)
	}
	return at, nil
}

// printsAsID reports whether a name is the id that results print for a Pointer column, which as a key is
// the column itself.
func (p *place) printsAsID(name string) bool {
	if name != printedID || p.field.Type != security.TypePointer {
		return false
	}
	related, err := relatedView(p.view.Access(), p.field.TargetClass)
	return err != nil || !hasColumn(related, name)
}

// isUngroupable is true of the types whose values results do not print whole, or not alike on both routes.
func isUngroupable(kind security.FieldType) bool {
	return kind == security.TypeRelation || kind == security.TypeFile || kind == security.TypeBytes
}

func hasColumn(view *security.View, name string) bool {
	field, err := view.Column(name)
	return err == nil && field.Type != unknownType
}

// enter checks that a place can have parts, and finds the View that a Pointer leads to.
func (p *place) enter() error {
	if p.target != nil || p.field.Type == security.TypeObject || p.mayBeList() {
		return nil
	}
	if p.field.Type == security.TypeRelation {
		return invalidArgument("%s is a Relation, which a row does not hold. "+
			"Group the related class, with $relatedTo in where.", p.path)
	}
	if p.field.Type != security.TypePointer {
		return invalidArgument("%s has the type %s, and no parts. Write %q.", p.path, p.field.Type, p.path)
	}
	if err := p.checkTarget(); err != nil {
		return err
	}
	var err error
	p.target, err = relatedView(p.view.Access(), p.field.TargetClass)
	return err
}

func (p *place) isConcealedPointer() bool {
	return p.field.Type == security.TypePointer && p.view.Access().Conceals(p.field.TargetClass)
}

// checkTarget refuses a pointer to a concealed class, in the words that an include gets.
func (p *place) checkTarget() error {
	if !p.isConcealedPointer() {
		return nil
	}
	_, err := p.view.Select(nil, []string{p.field.Name})
	return err
}

func (g *grouping) fieldIn(parent *place, name string) (security.Field, error) {
	switch {
	case parent.target != nil && name == "_id":
		return parent.target.Comparable("objectId")
	case parent == g.row && g.isFacet:
		return parent.target.Column(name)
	case parent.target != nil:
		return parent.target.Comparable(name)
	case names.IsInternal(name) || name == "ACL":
		return security.Field{}, security.Errorf(security.SecurityBlocked,
			"Field %s is internal and cannot be used.", names.Quote(name))
	case !names.IsKey(name):
		return security.Field{}, invalidArgument(`%s cannot be a key of %s. Write a path like "%[2]s.name".`,
			names.Quote(name), parent.path)
	}
	return security.Field{Name: name}, nil
}

// partOf returns the place of a field under a parent, and adds it if it is new.
func (g *grouping) partOf(parent *place, field security.Field) *place {
	if i := slices.IndexFunc(parent.parts, func(p *place) bool { return p.field.Name == field.Name }); i >= 0 {
		return parent.parts[i]
	}
	part := &place{
		path:   strings.TrimPrefix(parent.path+"."+field.Name, "."),
		index:  len(g.places),
		parent: parent,
		field:  field,
		view:   parent.target,
		isList: field.Type == security.TypeArray,
	}
	parent.parts = append(parent.parts, part)
	g.places = append(g.places, part)
	return part
}

// leadToKey marks the way to a key. Every list on it spreads, unless the path picks one position.
func (p *place) leadToKey() {
	for at := p; at.parent != nil; at = at.parent {
		at.onKeyPath = true
		if _, isPosition := at.position(); !isPosition {
			at.parent.spreads = true
		}
	}
}

// isColumn reports whether the place is a column of the class that is grouped.
func (p *place) isColumn() bool { return p.parent.parent == nil }

func (p *place) mayBeList() bool {
	return p.field.Type == security.TypeArray || p.field.Type == unknownType
}

// position returns the place's name as a position in a list, if it is one.
func (p *place) position() (int, bool) {
	if name := p.field.Name; name[0] < '0' || name[0] > '9' {
		return 0, false
	}
	position, err := strconv.Atoi(p.field.Name)
	return position, err == nil
}

// partNames returns the names of the parts, in their order.
func (p *place) partNames() []string {
	var listed []string
	for _, part := range p.parts {
		listed = append(listed, part.field.Name)
	}
	return listed
}
