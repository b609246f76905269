package agent

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// This file words changes for a person. It reads only rows as the caller sees them.

const maxOutlinedColumns = 12

// titleColumns are those by which people usually know a row.
var titleColumns = []string{"title", "subject", "name", "displayName", "username"}

func (r *loadedRow) title() string {
	title := r.view.Class() + " " + r.id
	for _, column := range titleColumns {
		if value := gjson.GetBytes(r.shown, column); value.Str != "" {
			return title + ", " + spell(value)
		}
	}
	return title
}

func (r *loadedRow) outline() []string {
	var lines []string
	for key, value := range gjson.ParseBytes(r.shown).ForEach {
		if key.Str != "objectId" && value.Get("_type").Str != "Relation" {
			lines = append(lines, key.Str+": "+spell(value))
		}
	}
	return firstLines(lines, maxOutlinedColumns)
}

// shownValue returns a value that is about to be sent, as the caller would read it back.
func shownValue(view *security.View, value json.RawMessage) gjson.Result {
	return gjson.ParseBytes(view.Access().Shape(value))
}

// spell is [Quote], with pointers in short.
func spell(value gjson.Result) string {
	class := value.Get("class").Str
	id := value.Get("id").Str
	switch {
	case !value.Exists():
		return "(not set)"
	case value.Get("_type").Str == "Pointer" && names.IsClass(class) && names.IsObjectID(id):
		return class + " " + id
	}
	return Quote(json.RawMessage(value.Raw))
}

var operationVerbs = map[string]string{
	"Add":            "add",
	"AddUnique":      "add if absent",
	"Remove":         "remove",
	"AddRelation":    "link",
	"RemoveRelation": "unlink",
}

// spellEdit words an edit by itself, with no regard to the old value.
func spellEdit(value gjson.Result) string {
	var parts []string
	switch op := value.Get("__op").Str; op {
	case "":
		return spell(value)
	case "Delete":
		return spell(gjson.Result{})
	case "Increment":
		return fmt.Sprintf("%+g", value.Get("amount").Num)
	case "Batch":
		for _, part := range value.Get("ops").Array() {
			parts = append(parts, spellEdit(part))
		}
		return strings.Join(parts, "; ")
	case "AddRelation", "RemoveRelation":
		for _, target := range value.Get("objects").Array() {
			parts = append(parts, spell(target))
		}
		return operationVerbs[op] + " " + strings.Join(parts, ", ")
	default:
		return operationVerbs[op] + " " + spell(value.Get("objects"))
	}
}

// describeNew returns a line for each value of a new row.
func describeNew(view *security.View, write *security.Write) []string {
	var lines []string
	for _, edit := range write.Edits {
		line := spellEdit(shownValue(view, edit.Value))
		if pointsToHiddenClass(view, edit) {
			// Only the tenant can point to a hidden class, and callers know their tenants.
			line = "tenant " + Quote(json.RawMessage(compactjson.String(write.Tenant)))
		}
		lines = append(lines, edit.Path.String()+": "+line)
	}
	return lines
}

func pointsToHiddenClass(view *security.View, edit security.Edit) bool {
	target := edit.Path.Field.TargetClass
	setsValue := edit.Op == "" && string(edit.Value) != "null"
	return setsValue && target != "" && view.Access().Conceals(target)
}

// describeEdits fills in the old and new value of each path that is edited.
func (change *Change) describeEdits(row *loadedRow, edits []security.Edit) {
	var before, after compactjson.Object
	for _, edit := range edits {
		path := edit.Path.String()
		written := shownValue(row.view, edit.Value)
		line := spellEdit(written)
		next := written
		if showsOldValue(row.view, edit.Path.Field) {
			old := gjson.GetBytes(row.shown, path)
			before.Add(path, rawOrNull(old))
			next = valueAfter(edit.Op, old, written)
			if operationVerbs[edit.Op] == "" {
				line = spell(old) + " → " + spell(next)
			}
		}
		after.Add(path, rawOrNull(next))
		change.Details = append(change.Details, path+": "+line)
	}
	change.Before = before.Finish()
	change.After = after.Finish()
}

// showsOldValue is false for a column that can be written but not read, and for a Relation, whose
// members are not in the row.
func showsOldValue(view *security.View, field security.Field) bool {
	_, err := view.Column(field.Name)
	return err == nil && field.Type != security.TypeRelation
}

// valueAfter returns what an edit leaves of a value, unless a trigger steps in.
func valueAfter(op string, old, written gjson.Result) gjson.Result {
	switch op {
	case "":
		return written
	case "Delete":
		return gjson.Result{}
	case "Increment":
		sum, _ := json.Marshal(old.Num + written.Get("amount").Num) // The View has refused a sum past float64.
		return gjson.ParseBytes(sum)
	}
	var items []string
	for _, item := range listAfter(op, old.Array(), written.Get("objects").Array()) {
		items = append(items, item.Raw)
	}
	return gjson.Parse(compactjson.Array(items))
}

// listAfter applies Add, AddUnique or Remove to a list.
func listAfter(op string, old, operands []gjson.Result) []gjson.Result {
	list := slices.Clone(old)
	switch op {
	case "Remove":
		removed := valueSet(operands)
		return slices.DeleteFunc(list, func(item gjson.Result) bool { return removed[valueKey(item)] })
	case "AddUnique":
		present := valueSet(old)
		for _, item := range operands {
			if key := valueKey(item); !present[key] {
				present[key] = true
				list = append(list, item)
			}
		}
		return list
	}
	return append(list, operands...)
}

func valueSet(values []gjson.Result) map[string]bool {
	set := make(map[string]bool, len(values))
	for _, value := range values {
		set[valueKey(value)] = true
	}
	return set
}

// valueKey gives equal values one spelling.
func valueKey(value gjson.Result) string {
	encoded, _ := json.Marshal(value.Value()) // What was decoded from JSON encodes.
	return string(encoded)
}
