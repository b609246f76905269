package security

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/operation"
)

// This file holds writes to the filters that name the user. Such a filter says whose a row is, so a
// row written outside it would be planted on someone else.

// stampUser names the creator in each column that must equal them, unless the data sets it.
func (w *Write) stampUser() {
	conditions, isAll := w.view.personal.(All)
	if !isAll {
		conditions = All{w.view.personal}
	}
	id := w.view.access.principal.UserID
	for _, filter := range conditions {
		condition, ok := filter.(Condition)
		if !ok || condition.Op != Equal || condition.Path.Nested() {
			continue
		}
		value := condition.Values[0]
		column := condition.Path.Field.Name
		namesUser := value == Value(id) || value == Value(Pointer{userClass, id})
		if namesUser && column != objectIDField && !w.edits(column) {
			w.Edits = append(w.Edits, Edit{Path: condition.Path, Value: encode(inParseForm(value))})
		}
	}
}

func (w *Write) edits(column string) bool {
	return slices.ContainsFunc(w.Edits, func(edit Edit) bool { return edit.Path.Field.Name == column })
}

// checkStaysPersonal refuses a write after which the row would not match. A new row has none stored.
func (w *Write) checkStaysPersonal(stored gjson.Result) error {
	v := w.view
	if v.personal == nil {
		return nil
	}
	after := map[string]json.RawMessage{}
	var named []string
	for _, column := range slices.Compact(slices.Sorted(slices.Values(columnsOf(v.personal)))) {
		if value := w.columnAfter(column, member(stored, column)); value.Exists() {
			after[column] = json.RawMessage(value.Raw)
		}
		if v.shows(column) || v.canWrite(column) {
			named = append(named, column)
		}
	}
	if matches(v.personal, gjson.ParseBytes(encode(after))) {
		return nil
	}
	advice := ""
	if len(named) > 0 {
		advice = " That depends on " + strings.Join(named, ", ") + `; a pointer to you is "me".`
	}
	return Denied(OutsideFilter, "You can only write rows of %s that are yours, and this one would not be.%s",
		v.Class(), advice)
}

// columnAfter returns what a column will hold once the write is made, unless a trigger steps in.
func (w *Write) columnAfter(column string, value gjson.Result) gjson.Result {
	for _, edit := range w.Edits {
		if edit.Path.Field.Name == column {
			value = edit.applyTo(value)
		}
	}
	isNew := w.view.op == Create
	if column == updatedAtField || (isNew && column == createdAtField) {
		return gjson.ParseBytes(encode(FormatTime(w.view.access.now)))
	}
	if isNew && !value.Exists() {
		field, _ := w.view.class.Field(column)
		return gjson.ParseBytes(field.Default)
	}
	return value
}

// applyTo returns the value of the edit's column after it. A dotted edit is one key deep.
func (e Edit) applyTo(column gjson.Result) gjson.Result {
	written := gjson.ParseBytes(e.Value)
	if len(e.Path.Inside) == 0 {
		return operation.After(e.Op, column, written)
	}
	members := map[string]json.RawMessage{}
	for key, value := range column.Map() {
		members[key] = json.RawMessage(value.Raw)
	}
	key := e.Path.Inside[0]
	delete(members, key)
	if value := operation.After(e.Op, member(column, key), written); value.Exists() {
		members[key] = json.RawMessage(value.Raw)
	}
	return gjson.ParseBytes(encode(members))
}
