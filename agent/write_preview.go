package agent

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// This file words changes for a person. It reads only rows as the caller sees them.

const (
	maxOutlinedColumns = 12
	maxTypeLines       = 16
)

// titleColumns are those by which people usually know a row.
var titleColumns = []string{"title", "subject", "name", "displayName", "username"}

func (r *loadedRow) title() string {
	title := r.view.Class() + " " + names.SpellID(r.id)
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
		return class + " " + names.SpellID(id)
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
			line = spellStamp(write, edit)
		}
		lines = append(lines, edit.Path.String()+": "+line)
	}
	return append(lines, firstLines(write.Inferred, maxTypeLines)...)
}

// spellStamp words a pointer to a hidden class. It can only be to the caller or to their tenant,
// which they know.
func spellStamp(write *security.Write, edit security.Edit) string {
	if gjson.GetBytes(edit.Value, "objectId").Str != write.Tenant {
		return "you"
	}
	return "tenant " + Quote(json.RawMessage(compactjson.String(write.Tenant)))
}

func pointsToHiddenClass(view *security.View, edit security.Edit) bool {
	target := edit.Path.Field.TargetClass
	setsValue := edit.Op == "" && string(edit.Value) != "null"
	return setsValue && target != "" && view.Access().Conceals(target)
}

// describeEdits fills in the old and new value of each path that is edited.
func (change *Change) describeEdits(view *security.View, write *security.Write) {
	var before, after compactjson.Object
	var retyped []string
	for _, edit := range write.Edits {
		path := edit.Path.String()
		next := shownValue(view, edit.Value)
		line := spellEdit(next)
		effect, isKnown := write.Effect(edit)
		if isKnown {
			old := gjson.ParseBytes(effect.Before)
			next = gjson.ParseBytes(effect.After)
			before.Add(path, rawOrNull(old))
			if operationVerbs[edit.Op] == "" {
				line = spell(old) + " → " + spell(next)
			}
		}
		after.Add(path, rawOrNull(next))
		change.Details = append(change.Details, path+": "+line)
		retyped = append(retyped, effect.Retyped...)
	}
	change.Details = append(change.Details, firstLines(retyped, maxTypeLines)...)
	change.Details = append(change.Details, firstLines(write.Inferred, maxTypeLines)...)
	if len(write.Unchanged) > 0 {
		change.Details = append(change.Details, "Unchanged: "+strings.Join(write.Unchanged, ", "))
	}
	change.Before = before.Finish()
	change.After = after.Finish()
}
