package security

import (
	"encoding/json"
	"slices"

	"github.com/tidwall/gjson"
)

// An afterFind may hide or mask parts of a column. This file makes the caller's changes to the stored
// value, so that what they were shown is not written over it.

// overlay makes to the stored value the changes that turned the shown one into the next.
func overlay(stored, shown, next *part) *part {
	switch {
	case shown.isSameAs(next):
		return stored
	case stored.isObject() && shown.isObject() && next.isObject():
		return overlayObject(stored, shown, next)
	case stored.isList() && shown.isList() && next.isList():
		return overlayList(stored, shown, next)
	}
	return next
}

func overlayObject(stored, shown, next *part) *part {
	storedMembers, shownMembers, nextMembers := stored.members(), shown.members(), next.members()
	added := slices.DeleteFunc(slices.Clone(next.keys), func(key string) bool { return storedMembers[key] != nil })
	var keys []string
	var parts []*part
	for _, key := range slices.Concat(stored.keys, added) {
		value := storedMembers[key]
		if shownMembers[key] != nil || nextMembers[key] != nil {
			value = overlay(value, shownMembers[key], nextMembers[key])
		}
		if value != nil {
			keys = append(keys, key)
			parts = append(parts, value)
		}
	}
	return newObject(keys, parts)
}

// overlayList keeps each stored member that the caller was not shown at its position.
func overlayList(stored, shown, next *part) *part {
	behind := storedBehind(stored.parts, shown.parts)
	var items []*part
	for _, item := range next.parts {
		origin := item
		if behind[origin] == nil {
			origin = item.origin
		}
		if behind[origin] != nil {
			item = overlay(behind[origin], origin, item)
		}
		items = append(items, item)
	}
	wasShown := map[*part]bool{}
	for _, item := range behind {
		wasShown[item] = true
	}
	for i, item := range stored.parts {
		if !wasShown[item] {
			items = slices.Insert(items, min(i, len(items)), item)
		}
	}
	return newList(items)
}

// storedBehind pairs each shown member with an equal stored one, and the rest in their order.
func storedBehind(stored, shown []*part) map[*part]*part {
	unpaired := map[digest][]*part{}
	for _, item := range stored {
		unpaired[item.prints[1]] = append(unpaired[item.prints[1]], item)
	}
	behind := map[*part]*part{}
	isPaired := map[*part]bool{}
	var masked []*part
	for _, item := range shown {
		equal := unpaired[item.prints[0]]
		if len(equal) == 0 {
			masked = append(masked, item)
			continue
		}
		behind[item] = equal[0]
		isPaired[equal[0]] = true
		unpaired[item.prints[0]] = equal[1:]
	}
	rest := slices.DeleteFunc(slices.Clone(stored), func(item *part) bool { return isPaired[item] })
	for i := range min(len(masked), len(rest)) {
		behind[masked[i]] = rest[i]
	}
	return behind
}

// withStoredOperands returns a Remove of the stored members behind those that the caller was shown.
func withStoredOperands(column *heldColumn, edit Edit) Edit {
	if edit.Op != "Remove" {
		return edit
	}
	stored := column.stored
	for _, key := range edit.Path.Inside {
		stored = stored.member(key)
	}
	behind := storedBehind(stored.items(), edit.old.items())
	named := identities(edit.operands)
	var operands []*part
	for _, item := range edit.old.items() {
		if named[item.identity] && behind[item] != nil {
			operands = append(operands, behind[item])
		}
	}
	if operands != nil {
		edit.operands = operands
	}
	return edit
}

// withStoredDates returns the edit with Dates for its strings where the stored row has only Dates.
// Parse Server gives those as text in any column that an afterFind sets.
func (w *Write) withStoredDates(stored *part, edit Edit) Edit {
	at := placeOf(Path{Field: edit.Path.Field}, stored)
	for _, key := range edit.Path.Inside {
		at = at.member(key)
	}
	if edit.setsValue() {
		edit.next = w.restoreDates(at, edit.next)
		edit.Value = json.RawMessage(edit.next.raw)
	}
	if len(edit.operands) > 0 {
		edit.operands = w.restoreDates(at, newList(edit.operands)).parts
		edit.Value = encode(fieldOperation{Op: edit.Op, Objects: rawValues(edit.operands)})
	}
	return edit
}

func (w *Write) restoreDates(at *place, value *part) *part {
	if value.isLeaf() {
		date, isDate := w.view.access.ParseTime(gjson.Parse(value.raw).Str)
		if !isDate || value.isStated || !slices.Equal(kindsOfText(at.kinds), []valueKind{dateKind}) {
			return value
		}
		values := valueWriter{access: w.view.access}
		return values.partOf(inParseForm(date))
	}
	parts := slices.Clone(value.parts)
	for i, inner := range parts {
		if value.isList() {
			parts[i] = w.restoreDates(at.item(), inner)
		} else if !inner.hidden {
			parts[i] = w.restoreDates(at.member(value.keys[i]), inner)
		}
	}
	if value.isList() {
		return newList(parts)
	}
	return newObject(value.keys, parts)
}
