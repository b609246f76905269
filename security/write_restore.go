package security

import (
	"encoding/json"
	"slices"

	"github.com/tidwall/gjson"
)

// Restore checks an update that puts back what a row once held. values is a JSON object of whole
// columns in Parse's own form, each with its value, a Delete, or an operation on a Relation. They are
// sent as they are, so they must come from the database and never from a caller. Policy holds as for
// [View.WriteWith], and Targets are the pointers that the row would gain.
func (v *View) Restore(row Row, values json.RawMessage) (*Write, error) {
	if v.access.schema == nil || v.op != Update {
		return nil, Errorf(InternalError, "Restoring needs the schema, and a View that updates.")
	}
	w := &Write{view: v}
	for key, value := range gjson.ParseBytes(values).ForEach {
		field, err := v.writableColumn(key.Str)
		if err != nil {
			return nil, err
		}
		edit := Edit{Path: Path{Field: field}, Op: member(value, "__op").Str, Value: json.RawMessage(value.Raw)}
		if edit.setsValue() && !v.survivesResending(field, value) {
			return nil, errFragile(field.Name)
		}
		w.Edits = append(w.Edits, edit)
		if !v.isTenantColumn(field) {
			restored := partReader{access: v.access}.read(value, gjson.Result{}, 0)
			w.addTargets(restored, pointersWithin(member(gjson.Parse(string(row)), field.Name)))
		}
	}
	return w, w.CheckAgainst(row)
}

// survivesResending reports whether Parse Server would store the value again as it was.
func (v *View) survivesResending(field Field, value gjson.Result) bool {
	depth := 0
	if field.Type == TypeNumber {
		// Only below the top is a number looked at for whether it may have been rounded.
		depth = 1
	}
	return !partReader{access: v.access}.read(value, gjson.Result{}, depth).fragile
}

// addTargets passes over what reads leave out, since to refuse a pointer there would tell of it.
func (w *Write) addTargets(value *part, held map[Pointer]bool) {
	if value.hidden {
		return
	}
	if !value.isLeaf() {
		for _, inner := range value.parts {
			w.addTargets(inner, held)
		}
		return
	}
	me := Pointer{userClass, w.view.access.principal.UserID}
	for pointer := range pointersWithin(gjson.Parse(value.raw)) {
		if !held[pointer] && pointer != me && !slices.Contains(w.Targets, pointer) {
			w.Targets = append(w.Targets, pointer)
		}
	}
}

// pointersWithin returns the pointers at any depth of a value in Parse's form.
func pointersWithin(value gjson.Result) map[Pointer]bool {
	found := map[Pointer]bool{}
	addPointers(found, value, 0)
	return found
}

func addPointers(found map[Pointer]bool, value gjson.Result, depth int) {
	if value.Type != gjson.JSON || depth > maxValueDepth {
		return
	}
	if FieldType(member(value, "__type").Str) == TypePointer {
		found[Pointer{memberText(value, "className"), memberText(value, objectIDField)}] = true
		return
	}
	for _, inner := range value.ForEach {
		addPointers(found, inner, depth+1)
	}
}
