package agent

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// maxSummaryBytes is about the length of a digest.
const maxSummaryBytes = 64

// A reverter takes back a change to one column. Reads leave some keys and items out of an Object or a
// list, so there it decides only by what the caller sees, and keeps later edits of the rest.
// The zero reverter treats a value as a whole.
type reverter struct {
	access          *security.Access
	isSavedSince    bool
	looks, contents summaries
}

func newReverter(access *security.Access, isSavedSince bool) reverter {
	return reverter{access: access, isSavedSince: isSavedSince, looks: summaries{}, contents: summaries{}}
}

func (p *planner) reverterOf(column string, isSavedSince bool) reverter {
	if kind := p.columnType(column); kind != security.TypeObject && kind != security.TypeArray {
		return reverter{}
	}
	return newReverter(p.view.Access(), isSavedSince)
}

func (r reverter) looksSame(a, b gjson.Result) bool {
	return sameValue(a, b) || r.access != nil && r.look(a) == r.look(b)
}

// revert takes a current value that looks the same as after. What the change added goes whole, since
// to spare something hidden in it would tell the caller of that.
func (r reverter) revert(before, after, current gjson.Result) gjson.Result {
	switch {
	case r.access == nil, !r.isSavedSince && r.isSame(current, after):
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
		revert := unlessEdited
		if shown[name].Exists() {
			revert = r.revert
		}
		value := revert(old[name], written[name], now[name])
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
	return r.looks.of(value, func() string {
		switch {
		case value.IsArray():
			return listText(r.shownItems(value), r.look)
		case r.isPlainObject(value):
			return objectText(r.shownMembers(value), r.look)
		}
		// A Date is shown as text is, and a filter tells them apart.
		return value.Get("__type").Raw + valueText(r.shown(value))
	})
}

// isSame is [sameValue] for a walk, which asks again at each level.
func (r reverter) isSame(a, b gjson.Result) bool {
	if a.Type != gjson.JSON || b.Type != gjson.JSON || isTyped(a) {
		return sameValue(a, b)
	}
	return a.Raw == b.Raw || r.content(a) == r.content(b)
}

// content returns one text for all values that are equal, hidden parts included.
func (r reverter) content(value gjson.Result) string {
	return r.contents.of(value, func() string {
		switch {
		case value.IsArray():
			return listText(value.Array(), r.content)
		case value.IsObject():
			return objectText(value.Map(), r.content)
		}
		return valueText(value)
	})
}

// summaries has a short text for each large list or object, by its JSON, so that none is walked twice.
type summaries map[string]string

// of returns what describe says of a value or, if that is long, its digest. So a level's text does not
// grow with what is below it.
func (s summaries) of(value gjson.Result, describe func() string) string {
	if summary, ok := s[value.Raw]; ok {
		return summary
	}
	summary := describe()
	if len(summary) > maxSummaryBytes {
		summary = "#" + hexDigest([]byte(summary))
	}
	if value.Type == gjson.JSON && len(value.Raw) > maxSummaryBytes {
		s[value.Raw] = summary
	}
	return summary
}

func listText(items []gjson.Result, textOf func(gjson.Result) string) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = textOf(item)
	}
	return compactjson.Array(texts)
}

func objectText(members map[string]gjson.Result, textOf func(gjson.Result) string) string {
	var object compactjson.Object
	for _, key := range slices.Sorted(maps.Keys(members)) {
		object.Add(key, textOf(members[key]))
	}
	return string(object.Finish())
}

func valueText(value gjson.Result) string {
	text, _ := json.Marshal(value.Value()) // It came from JSON.
	return string(text)
}

func (r reverter) shown(value gjson.Result) gjson.Result {
	return gjson.ParseBytes(r.access.Shape(json.RawMessage(value.Raw)))
}

// shownOutline shapes one level of an object that has no type. What its lists and objects hold has no
// bearing on that level, so empty lists stand in for them.
func (r reverter) shownOutline(object gjson.Result) gjson.Result {
	var outline compactjson.Object
	for key, member := range object.ForEach {
		if member.Type == gjson.JSON {
			member = gjson.Parse("[]")
		}
		outline.Copy(key, member)
	}
	return gjson.ParseBytes(r.access.Shape(outline.Finish()))
}

func isTyped(value gjson.Result) bool { return value.IsObject() && value.Get("__type").Exists() }

func (r reverter) isPlainObject(value gjson.Result) bool {
	return value.IsObject() && !isTyped(value) && r.shownOutline(value).IsObject()
}

func (r reverter) shownMembers(object gjson.Result) map[string]gjson.Result {
	members, shown := object.Map(), r.shownOutline(object).Map()
	maps.DeleteFunc(members, func(key string, member gjson.Result) bool {
		return !shown[key].Exists() || r.isOmitted(member)
	})
	return members
}

func (r reverter) shownItems(list gjson.Result) []gjson.Result {
	return slices.DeleteFunc(list.Array(), r.isOmitted)
}

// isOmitted is true of a whole row that is stored in a list or an object, and is outside the View.
func (r reverter) isOmitted(item gjson.Result) bool {
	return isTyped(item) && r.shown(item).Type == gjson.Null
}
