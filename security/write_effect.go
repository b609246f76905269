package security

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
)

// Effect is what an [Edit] does to a row, as the caller may see it.
type Effect struct {
	// Before and After are as results print them, and nil where the path is not set. If a type changes
	// they spell Dates out, so that they differ.
	Before, After json.RawMessage
	// Retyped has a line for each place that gets a value of another type.
	Retyped []string
}

// Effect reports false where the row does not show what one of the Edits will do. After an afterFind
// a missing value may be a hidden one, and a sum or a list would be worked out from the wrong value.
func (w *Write) Effect(edit Edit) (Effect, bool) {
	column := w.columns[edit.Path.Field.Name]
	if column == nil || !column.isVisible || edit.Path.Field.Type == TypeRelation {
		return Effect{}, false
	}
	replaces := edit.setsValue() || edit.Op == "Delete"
	if w.evidence.Altered && (!replaces || edit.old == nil) {
		return Effect{}, false
	}
	next := edit.after(edit.old)
	retyped := retypedPlaces(placeOf(edit.Path, edit.old), placeOf(edit.Path, next))
	spellsDates := len(retyped) > 0
	access := w.view.access
	return Effect{access.show(edit.old, spellsDates), access.show(next, spellsDates), retyped}, true
}

// placeOf returns the places of one value.
func placeOf(path Path, value *part) *place {
	at := &place{key: path.String()}
	at.learn(value)
	return at
}

func (a *Access) show(value *part, spellsDates bool) json.RawMessage {
	switch {
	case value == nil:
		return nil
	case spellsDates && value.kind == dateKind:
		return encode(typedValue{Type: TypeDate, ISO: gjson.ParseBytes(a.Shape(json.RawMessage(value.raw))).Str})
	case !spellsDates || value.isLeaf():
		return a.Shape(json.RawMessage(value.raw))
	}
	var items []string
	var object compactjson.Object
	for i, inner := range value.parts {
		if inner.hidden {
			continue
		}
		if shown := string(a.show(inner, true)); value.isList() {
			items = append(items, shown)
		} else {
			object.Add(value.keys[i], shown)
		}
	}
	if value.isList() {
		return json.RawMessage(compactjson.Array(items))
	}
	return object.Finish()
}

func retypedPlaces(before, after *place) (lines []string) {
	if from, to := retyping(before, after); len(from) > 0 {
		lines = append(lines, fmt.Sprintf("%s: changes type, from %s to %s", after, listKinds(from), listKinds(to)))
	}
	for _, below := range after.order {
		lines = append(lines, retypedPlaces(before.counterpart(below), below)...)
	}
	return lines
}

// retyping returns the kinds at a place that gains one, or else those of a value that prints as it did.
func retyping(before, after *place) (from, to []valueKind) {
	if !every(after.kinds, func(kind valueKind) bool { return slices.Contains(before.kinds, kind) }) {
		return before.kinds, after.kinds
	}
	for _, leaf := range after.leaves {
		alike := before.byPrint[leaf.prints[0]]
		if len(alike) > 0 && !slices.Contains(kindsOf(alike), leaf.kind) {
			return kindsOf(alike), []valueKind{leaf.kind}
		}
		if len(alike) > len(after.byPrint[leaf.prints[0]]) {
			return kindsOf(alike), []valueKind{leaf.kind}
		}
	}
	return nil, nil
}

func listKinds(kinds []valueKind) string {
	var named []string
	for _, kind := range kinds {
		named = append(named, nameOfKind(kind))
	}
	return strings.Join(named, " and ")
}
