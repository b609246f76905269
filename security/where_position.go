package security

import (
	"slices"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

// A list stands for its members wherever it is, but MongoDB makes an exception of one that a path
// names by its position in another. This file spells out for a caller what the database leaves out.

// EndsInPosition reports whether the path's last key could be a position in a list.
func (p Path) EndsInPosition() bool {
	last := len(p.Inside) - 1
	isKeyOfColumn := last == 0 && p.Field.Type == TypeObject
	return last >= 0 && !isKeyOfColumn && names.IsPosition(p.Inside[last])
}

func hasPosition(dotted string) bool {
	return slices.ContainsFunc(strings.Split(dotted, "."), names.IsPosition)
}

// withMembersAtPosition makes a condition on a position hold for the members of a list that is there.
func withMembersAtPosition(c Condition) Filter {
	positive, isDenial := c.Positive()
	// A pattern that Go cannot run could not be judged behind Parse Server.
	if !c.Path.EndsInPosition() || !comparesMembers(positive.Op) || Matcher(c) == nil {
		return c
	}
	parent := Path{c.Path.Field, c.Path.Inside[:len(c.Path.Inside)-1]}
	isInList := Condition{parent.Below("0"), Exists, []Value{true}}
	onMember := Member{Where: Condition{partOf(c.Path), positive.Op, positive.Values}}
	either := Or(positive, And(isInList, Condition{c.Path, ElemMatch, []Value{onMember}}))
	if isDenial {
		return Not(either)
	}
	return either
}

func comparesMembers(op Operator) bool {
	switch op {
	case Equal, In, Less, LessOrEqual, Greater, GreaterOrEqual, Matches, HasType, Modulo:
		return true
	}
	return false
}
