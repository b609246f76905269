package security

import (
	"cmp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

// The bounds of one column's description. Its keys are users' text.
const (
	maxDescribedDepth     = 6
	maxDescribedKeys      = 40
	maxDescribedKeysEach  = 20
	maxDescribedKeyLength = 40
	maxDescribedKinds     = 8
)

const omission = "…"

// Describe says what a column holds, as in "[{at: Date, by: Pointer → Person, qty: Number | String}]".
// It returns "" if nothing is known.
func (c *Contents) Describe(column string) string {
	if !c.Knows(column) {
		return ""
	}
	d := describer{keysLeft: maxDescribedKeys}
	return d.place(c.member(column), 0)
}

type describer struct{ keysLeft int }

func (d *describer) place(c *Contents, depth int) string {
	var kinds []string
	for _, kind := range c.kinds[:min(len(c.kinds), maxDescribedKinds)] {
		kinds = append(kinds, d.kind(c, kind, depth))
	}
	slices.Sort(kinds)
	if len(c.kinds) > maxDescribedKinds || (len(c.kinds) == 0 && c.partial) {
		kinds = append(kinds, omission)
	}
	return cmp.Or(strings.Join(kinds, " | "), "null")
}

func (d *describer) kind(c *Contents, kind valueKind, depth int) string {
	switch {
	case kind.Type == TypeArray:
		return "[" + d.items(c, depth) + "]"
	case kind.Type == TypeObject:
		return "{" + d.members(c, depth) + "}"
	case names.IsClass(kind.Class):
		return "Pointer → " + kind.Class
	}
	return string(kind.Type)
}

func (d *describer) items(c *Contents, depth int) string {
	if c.items == nil && !c.partial {
		return ""
	}
	if c.items == nil || depth == maxDescribedDepth {
		return omission
	}
	return d.place(c.items, depth+1)
}

// members lists the commonest keys. They take their share of the bound before any key below them.
func (d *describer) members(c *Contents, depth int) string {
	keys := slices.DeleteFunc(c.keys(), isUnfitToShow)
	slices.SortStableFunc(keys, func(a, b string) int { return cmp.Compare(c.members[b].count, c.members[a].count) })
	keys = keys[:min(len(keys), maxDescribedKeysEach, d.keysLeft)]
	if depth == maxDescribedDepth {
		keys = nil
	}
	d.keysLeft -= len(keys)
	slices.Sort(keys)
	var members []string
	for _, key := range keys {
		members = append(members, spellKey(key)+": "+d.place(c.members[key], depth+1))
	}
	if len(keys) < len(c.members) || c.partial {
		members = append(members, omission)
	}
	return strings.Join(members, ", ")
}

// isUnfitToShow reports whether a key is long, or has a character that would need an escape, behind
// which the screening of results would not see it.
func isUnfitToShow(key string) bool {
	needsEscape := func(r rune) bool { return !unicode.IsPrint(r) || r == '"' || r == '\\' }
	return utf8.RuneCountInString(key) > maxDescribedKeyLength || strings.ContainsFunc(key, needsEscape)
}

func spellKey(key string) string {
	if names.IsName(key) {
		return key
	}
	return `"` + key + `"`
}
