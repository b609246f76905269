package security

import (
	"encoding/json"
	"math"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

// Parse Server stores some edits of a list or an Object wrongly. This file sends such an edit as the
// column's whole new value, and sends a whole value that would not survive as edits of its keys.

// fidelity is how well Parse Server carries out an edit that is sent as it is.
type fidelity int

const (
	// garbled edits fail, or store another value.
	garbled fidelity = iota
	// loose edits are sent only if the whole column cannot be: they may reorder a list.
	loose
	faithful
)

// planRequest decides what is sent for the Edits.
func (w *Write) planRequest() error {
	var planned []string
	for _, edit := range w.Edits {
		name := edit.Path.Field.Name
		if slices.Contains(planned, name) {
			continue
		}
		planned = append(planned, name)
		edits := slices.DeleteFunc(slices.Clone(w.Edits), func(other Edit) bool {
			return other.Path.Field.Name != name
		})
		sent, err := w.planColumn(w.columns[name], edits)
		if err != nil {
			return err
		}
		w.sent = append(w.sent, sent...)
	}
	return nil
}

func (w *Write) planColumn(column *heldColumn, edits []Edit) ([]Edit, error) {
	first := edits[0]
	isWhole := len(first.Path.Inside) == 0
	switch {
	case !first.Path.Nested() || !column.isVisible || (isWhole && first.Op == "Delete"):
		return edits, nil
	case isWhole && first.setsValue():
		return w.planReplacement(column, first)
	}
	if w.evidence.Altered && column.knowsStored {
		for i, edit := range edits {
			edits[i] = w.withStoredDates(column.stored, withStoredOperands(column, edit))
		}
	}
	worst, err := w.worstFidelity(column, edits)
	if err != nil {
		return nil, err
	}
	if worst == faithful {
		return edits, nil
	}
	whole := Edit{Path: Path{Field: first.Path.Field}, next: editedColumn(column.stored, edits)}
	switch {
	case column.knowsStored && !whole.next.fragile:
		w.Rewrites = true
		return sendWhole(whole), nil
	case worst == loose:
		return edits, nil
	case column.knowsStored:
		return nil, errFragile(first.Path.Field.Name)
	}
	return nil, Errorf(InvalidArgument,
		"Parse Server would store this change to %s wrongly, and a trigger may be hiding part of %s. Give %[2]s whole.",
		first.Path, first.Path.Field.Name)
}

func sendWhole(edit Edit) []Edit {
	edit.Value = json.RawMessage(edit.next.raw)
	return []Edit{edit}
}

// editedColumn applies edits that are at most one key deep.
func editedColumn(column *part, edits []Edit) *part {
	for _, edit := range edits {
		if len(edit.Path.Inside) == 0 {
			return edit.after(column)
		}
		key := edit.Path.Inside[0]
		column = column.with(key, edit.after(column.member(key)))
	}
	return column
}

// planReplacement sends a column's new value without harm to what the caller left alone or never saw.
func (w *Write) planReplacement(column *heldColumn, edit Edit) ([]Edit, error) {
	changed := changedKeys(edit)
	if w.evidence.Altered && column.knowsStored {
		edit.next = overlay(column.stored, edit.old, edit.next)
		edit = w.withStoredDates(column.stored, edit)
		for i, key := range changed {
			changed[i] = w.withStoredDates(column.stored, key)
		}
		w.Rewrites = true
	}
	if column.knowsStored && !edit.next.fragile {
		return sendWhole(edit), nil
	}
	if len(changed) > 0 {
		worst, err := w.worstFidelity(column, changed)
		if err != nil || worst == faithful {
			return changed, err
		}
	}
	if edit.next.fragile {
		return nil, errFragile(edit.Path.Field.Name)
	}
	return sendWhole(edit), nil
}

// changedKeys returns the dotted edits that take an Object to its new value, or nil if none can.
func changedKeys(edit Edit) (changed []Edit) {
	if !edit.old.isObject() || !edit.next.isObject() {
		return nil
	}
	old, next := edit.old.members(), edit.next.members()
	for _, key := range edit.next.keys {
		if value := next[key]; !value.isSameAs(old[key]) {
			path := Path{Field: edit.Path.Field, Inside: []string{key}}
			changed = append(changed, Edit{Path: path, Value: json.RawMessage(value.raw), next: value})
		}
	}
	for _, key := range edit.old.keys {
		if next[key] == nil {
			changed = append(changed, deletion(Path{Field: edit.Path.Field, Inside: []string{key}}))
		}
	}
	canBeDotted := func(e Edit) bool {
		return canFollowDot(e.Path.Inside[0]) && !isNull(e.Value) && e.Op == changed[0].Op
	}
	if !every(changed, canBeDotted) {
		return nil
	}
	return changed
}

func (w *Write) worstFidelity(column *heldColumn, edits []Edit) (fidelity, error) {
	onMongoDB, onPostgreSQL, err := w.evidence.database()
	if err != nil {
		return garbled, err
	}
	worst := faithful
	for _, edit := range edits {
		worst = min(worst, edit.fidelity(onMongoDB))
	}
	// On MongoDB a dotted Date is stored as a document, which no filter on dates matches.
	setsDate := !onPostgreSQL && slices.ContainsFunc(edits, func(edit Edit) bool {
		return edit.setsValue() && edit.next.kind == dateKind
	})
	isFragile := column.stored != nil && column.stored.fragile
	switch {
	case worst == garbled || !edits[0].setsValue() || (!setsDate && !isFragile):
		return worst, nil
	case setsDate && (isFragile || column.knowsStored):
		return garbled, nil
	}
	// A beforeSave turns a dotted key into the whole Object. That mends a Date, and harms what is fragile.
	rewritten, err := w.evidence.hasBeforeSave(column.place.key)
	if (isFragile && rewritten) || (setsDate && !rewritten) {
		return garbled, err
	}
	return worst, err
}

func (e Edit) fidelity(onMongoDB bool) fidelity {
	isDotted := len(e.Path.Inside) > 0
	switch {
	case isDotted && names.IsPosition(e.Path.Inside[0]):
		// Parse Server takes the column for a list.
		return garbled
	case e.setsValue():
		return faithfulIf(!e.next.fragile)
	case isDotted && !names.IsPlainKey(e.Path.Inside[0]):
		// A trigger's object takes no other operation on such a key, and on PostgreSQL it goes into SQL text.
		return faithfulIf(e.Op == "Delete" && onMongoDB)
	case e.Op == "Delete":
		return faithful
	case e.Op == "Increment":
		// PostgreSQL is told to read the old number as a 32-bit integer.
		return faithfulIf(onMongoDB || (isInt32(e.old) && isInt32(e.after(e.old))))
	}
	return e.listFidelity(onMongoDB)
}

func (e Edit) listFidelity(onMongoDB bool) fidelity {
	switch {
	case slices.ContainsFunc(e.operands, func(operand *part) bool { return operand.fragile }):
		return garbled
	case !onMongoDB && len(e.Path.Inside) > 0:
		// PostgreSQL is given the operation itself as the value.
		return garbled
	case !onMongoDB && e.Op != "Remove":
		// There the members that the list has are reordered, and lose their repeats.
		return loose
	case slices.ContainsFunc(e.operands, func(operand *part) bool { return operand.holds(TypeDate) }):
		// MongoDB is given such a Date as a document.
		if onMongoDB {
			return garbled
		}
		return loose
	case e.Op == "Remove" && onMongoDB && !every(e.operands, isMatchedAsSent):
		return loose
	}
	return faithful
}

// isMatchedAsSent is false where MongoDB may hold the value with its keys in another order, or as a document.
func isMatchedAsSent(operand *part) bool {
	if operand.kind.Type == TypePointer {
		return operand.raw == string(encode(inParseForm(operand.pointer())))
	}
	return gjson.Parse(operand.raw).Type != gjson.JSON
}

func faithfulIf(holds bool) fidelity {
	if holds {
		return faithful
	}
	return garbled
}

// isInt32 is also true of a value that is not set.
func isInt32(value *part) bool {
	if value == nil {
		return true
	}
	number := gjson.Parse(value.raw).Num
	return number == math.Trunc(number) && math.Abs(number) <= math.MaxInt32
}

func errFragile(column string) error {
	return Errorf(InvalidArgument,
		"This change has Parse Server store all of %s again, and that would alter a value in it: Bytes, or an "+
			"imported value such as a decimal, a 64-bit integer or Infinity. Use an __op that leaves the rest alone "+
			`(Add or Remove on a list, Increment or Delete on "%[1]s.key"), or give %[1]s whole without that value. `+
			`To turn such a number into a double, write {"$numberDouble": "9.99"}.`, column)
}
