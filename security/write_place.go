package security

import (
	"slices"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

// place is a path into a column, on which all the members of a list count as one. It knows what one
// row holds there.
type place struct {
	parent *place
	// key is the column's name at the root, and is empty for the members of a list.
	key    string
	isItem bool

	items   *place
	members map[string]*place
	// order has the places below, in the order in which they were met.
	order []*place

	// isSet reports whether the row holds anything here, null included.
	isSet  bool
	kinds  []valueKind
	leaves []*part
	// byPrint has the leaves under each way in which a result may print them.
	byPrint map[digest][]*part
}

func (p *place) member(key string) *place {
	if p.members == nil {
		p.members = map[string]*place{}
	}
	if p.members[key] == nil {
		p.members[key] = &place{parent: p, key: key}
		p.order = append(p.order, p.members[key])
	}
	return p.members[key]
}

func (p *place) item() *place {
	if p.items == nil {
		p.items = &place{parent: p, isItem: true}
		p.order = append(p.order, p.items)
	}
	return p.items
}

// counterpart returns the place below p that matches one below some other place.
func (p *place) counterpart(other *place) *place {
	if other.isItem {
		return p.item()
	}
	return p.member(other.key)
}

// String names the place in a message.
func (p *place) String() string {
	var keys []string
	for at := p; at != nil; at = at.parent {
		if !at.isItem {
			keys = append(keys, at.key)
		}
	}
	slices.Reverse(keys)
	name := strings.Join(keys, ".")
	if len(name) > maxPathLength || !every(strings.Split(name, "."), names.IsKey) {
		return names.Quote(name)
	}
	return name
}

// within returns the same place in the contents of a class.
func (p *place) within(contents *Contents) *Contents {
	if p.parent != nil {
		contents = p.parent.within(contents)
	}
	if p.isItem {
		return contents.item()
	}
	return contents.member(p.key)
}

// isUnlearnt reports whether a bound may have kept the contents from holding the place.
func (p *place) isUnlearnt(contents *Contents) bool {
	for at := p; at != nil; at = at.parent {
		if nearest := at.within(contents); nearest != nil {
			return nearest.partial && (at != p || len(nearest.kinds) == 0)
		}
	}
	return false
}

func (p *place) column() string {
	if p.parent == nil {
		return p.key
	}
	return p.parent.column()
}

// learn notes what a caller can see of a value that the place holds.
func (p *place) learn(value *part) {
	if value == nil || value.hidden {
		return
	}
	p.isSet = true
	if value.kind.Type != "" && !slices.Contains(p.kinds, value.kind) {
		p.kinds = append(p.kinds, value.kind)
	}
	for i, inner := range value.parts {
		if value.isList() {
			p.item().learn(inner)
		} else if !inner.hidden {
			p.member(value.keys[i]).learn(inner)
		}
	}
	if value.isLeaf() {
		p.learnLeaf(value)
	}
}

func (p *place) learnLeaf(leaf *part) {
	p.leaves = append(p.leaves, leaf)
	if leaf.blanked {
		return
	}
	prints := slices.Compact(slices.Clone(leaf.prints[:]))
	if leaf.kind.Type == TypePointer {
		pointer := leaf.pointer()
		prints = append(prints, digestOfText(pointer.ID), digestOfText(pointer.Class+"$"+pointer.ID))
	}
	if p.byPrint == nil {
		p.byPrint = map[digest][]*part{}
	}
	for _, printed := range prints {
		held := p.byPrint[printed]
		// Two are enough to show a conflict.
		if len(held) < 2 && !slices.ContainsFunc(held, leaf.isSameAs) {
			p.byPrint[printed] = append(held, leaf)
		}
	}
}

// held returns the leaf of this type that prints so, or nil.
func (p *place) held(printed digest, fieldType FieldType) *part {
	for _, leaf := range p.byPrint[printed] {
		if leaf.kind.Type == fieldType {
			return leaf
		}
	}
	return nil
}
