package agent

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// A reverter takes back a change to one column. Reads leave some keys and items out of an Object or a
// list, so there it decides only by what the caller sees, and keeps later edits of the rest.
// The zero reverter treats a value as a whole.
type reverter struct {
	access       *security.Access
	isSavedSince bool
}

func (p *planner) reverterOf(column string, isSavedSince bool) reverter {
	if kind := p.columnType(column); kind != security.TypeObject && kind != security.TypeArray {
		return reverter{}
	}
	return reverter{access: p.view.Access(), isSavedSince: isSavedSince}
}

func (r reverter) looksSame(a, b gjson.Result) bool {
	return sameValue(a, b) || r.access != nil && r.look(a) == r.look(b)
}

// revert takes a current value that looks the same as after. What the change added goes whole, since
// to spare something hidden in it would tell the caller of that.
func (r reverter) revert(before, after, current gjson.Result) gjson.Result {
	switch {
	case r.access == nil, !r.isSavedSince && sameValue(current, after):
		return before
	case r.isPlainObject(before) && r.isPlainObject(after):
		return r.revertKeys(before, after, current)
	case before.IsArray() && after.IsArray():
		return r.revertItems(before, after, current)
	case r.looksSame(before, after):
		return unlessEdited(before, after, current)
	}
	return before
}

func unlessEdited(before, after, current gjson.Result) gjson.Result {
	if sameValue(current, after) {
		return before
	}
	return current
}

func (r reverter) revertKeys(before, after, current gjson.Result) gjson.Result {
	old, written, now := before.Map(), after.Map(), current.Map()
	shown := r.shownMembers(before)
	maps.Copy(shown, r.shownMembers(after))
	keys := before.Get("@keys").Array()
	for key := range current.ForEach {
		if !old[key.Str].Exists() {
			keys = append(keys, key)
		}
	}
	var reverted compactjson.Object
	for _, key := range keys {
		name := key.Str
		value := unlessEdited(old[name], written[name], now[name])
		if shown[name].Exists() {
			value = r.revert(old[name], written[name], now[name])
		}
		if value.Exists() {
			reverted.Add(name, value.Raw)
		}
	}
	return gjson.ParseBytes(reverted.Finish())
}

func (r reverter) revertItems(before, after, current gjson.Result) gjson.Result {
	old, written, now := r.shownItems(before), r.shownItems(after), r.shownItems(current)
	// unmatched has, by their look, the places of the written items that no old item has been paired with.
	unmatched := map[string][]int{}
	for i, item := range written {
		look := r.look(item)
		unmatched[look] = append(unmatched[look], i)
	}
	var items []string
	isPaired := make([]bool, len(old))
	for i, item := range old {
		look := r.look(item)
		if places := unmatched[look]; len(places) > 0 {
			item = unlessEdited(item, written[places[0]], now[places[0]])
			unmatched[look] = places[1:]
			isPaired[i] = true
		}
		items = append(items, item.Raw)
	}
	for _, i := range slices.Concat(slices.Collect(maps.Values(unmatched))...) {
		wasEditedInPlace := len(old) == len(written) && !isPaired[i]
		if wasEditedInPlace {
			items[i] = r.revert(old[i], written[i], now[i]).Raw
		}
	}
	for i, item := range current.Array() {
		if r.isOmitted(item) {
			items = slices.Insert(items, min(i, len(items)), item.Raw)
		}
	}
	return gjson.Parse(compactjson.Array(items))
}

// look returns one text for all values that the caller cannot tell apart.
func (r reverter) look(value gjson.Result) string {
	if !value.Exists() {
		return ""
	}
	if value.IsArray() {
		var items []string
		for _, item := range r.shownItems(value) {
			items = append(items, r.look(item))
		}
		return compactjson.Array(items)
	}
	if r.isPlainObject(value) {
		members := r.shownMembers(value)
		var object compactjson.Object
		for _, key := range slices.Sorted(maps.Keys(members)) {
			object.Add(key, r.look(members[key]))
		}
		return string(object.Finish())
	}
	shown, _ := json.Marshal(r.shown(value).Value()) // It came from JSON.
	// A Date is shown as text is, and a filter tells them apart.
	return value.Get("__type").Raw + string(shown)
}

func (r reverter) shown(value gjson.Result) gjson.Result {
	return gjson.ParseBytes(r.access.Shape(json.RawMessage(value.Raw)))
}

func (r reverter) isPlainObject(value gjson.Result) bool {
	return value.IsObject() && !value.Get("__type").Exists() && r.shown(value).IsObject()
}

func (r reverter) shownMembers(object gjson.Result) map[string]gjson.Result {
	members, shown := object.Map(), r.shown(object).Map()
	maps.DeleteFunc(members, func(key string, _ gjson.Result) bool { return !shown[key].Exists() })
	return members
}

func (r reverter) shownItems(list gjson.Result) []gjson.Result {
	return slices.DeleteFunc(list.Array(), r.isOmitted)
}

// isOmitted is true of a whole row that is stored in a list, and is outside the View.
func (r reverter) isOmitted(item gjson.Result) bool {
	return item.IsObject() && r.shown(item).Type == gjson.Null
}
