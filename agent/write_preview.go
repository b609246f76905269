package agent

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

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
	if more := len(lines) - maxOutlinedColumns; more > 0 {
		return append(lines[:maxOutlinedColumns], fmt.Sprintf("… and %d more", more))
	}
	return lines
}

// spell is [Quote], with pointers in short.
func spell(value gjson.Result) string {
	class, id := value.Get("class").Str, value.Get("id").Str
	switch {
	case !value.Exists():
		return "(not set)"
	case value.Get("_type").Str == "Pointer" && names.IsClass(class) && names.IsObjectID(id):
		return class + " " + id
	}
	return Quote(json.RawMessage(value.Raw))
}

var operationVerbs = map[string]string{
	"Add": "add", "AddUnique": "add if absent", "Remove": "remove", "AddRelation": "link", "RemoveRelation": "unlink",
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

func (change *Change) describeNew(view *security.View, write *security.Write) {
	for _, edit := range write.Edits {
		line := spellEdit(gjson.ParseBytes(view.Access().Shape(edit.Value)))
		if target := edit.Path.Field.TargetClass; target != "" && view.Access().Conceals(target) && edit.Op == "" && string(edit.Value) != "null" {
			// Only the tenant can point to a hidden class, and callers know their tenants.
			line = "tenant " + Quote(json.RawMessage(quote(write.Tenant)))
		}
		change.Details = append(change.Details, edit.Path.String()+": "+line)
	}
}

// describeEdits fills in the old and new value of each place that is edited.
func (change *Change) describeEdits(row *loadedRow, edits []security.Edit) {
	before, after := []byte{'{'}, []byte{'{'}
	for _, edit := range edits {
		place := edit.Path.String()
		old, written := gjson.GetBytes(row.shown, place), gjson.ParseBytes(row.view.Access().Shape(edit.Value))
		line, next := spellEdit(written), written
		if _, hidden := row.view.Column(edit.Path.Field.Name); hidden == nil && edit.Path.Field.Type != security.TypeRelation {
			next = valueAfter(edit.Op, old, written)
			before = appendMember(before, place, cmp.Or(old.Raw, "null"))
			if operationVerbs[edit.Op] == "" {
				line = spell(old) + " → " + spell(next)
			}
		}
		after = appendMember(after, place, cmp.Or(next.Raw, "null"))
		change.Details = append(change.Details, place+": "+line)
	}
	before, after = append(before, '}'), append(after, '}')
	change.Before, change.After = before, after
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
	return gjson.Parse("[" + strings.Join(listOutcome(op, old.Array(), written.Get("objects").Array()), ",") + "]")
}

func listOutcome(op string, old, operands []gjson.Result) (items []string) {
	// Marshalling a decoded value gives equal values one spelling.
	key := func(item gjson.Result) string {
		encoded, _ := json.Marshal(item.Value())
		return string(encoded)
	}
	removed, held := map[string]bool{}, map[string]bool{}
	for _, item := range operands {
		removed[key(item)] = op == "Remove"
	}
	for i, item := range slices.Concat(old, operands) {
		k := key(item)
		if repeated := op == "AddUnique" && i >= len(old) && held[k]; !repeated && !removed[k] {
			items, held[k] = append(items, item.Raw), true
		}
	}
	return items
}
