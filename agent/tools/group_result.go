package tools

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
)

// nullKey is how a list of groups prints the key of rows that have no value.
const nullKey = `"null"`

// groupParameters is the arguments that results repeat, once their defaults are filled in.
type groupParameters struct {
	Field         string `json:"field,omitempty"`
	Interval      string `json:"interval,omitempty"`
	Operation     string `json:"operation,omitempty"`
	ValueField    string `json:"value_field,omitempty"`
	Timezone      string `json:"timezone,omitempty"`
	FlattenArrays bool   `json:"flatten_arrays,omitempty"`
	Sort          string `json:"sort,omitempty"`
	Limit         int    `json:"limit"`
}

// groupHeader is what the results of all three tools share.
type groupHeader struct {
	ClassName string `json:"class_name"`
	groupParameters
	PointerClass string `json:"pointer_class,omitempty"`
	// PointerClasses takes the place of PointerClass where there are several keys.
	PointerClasses map[string]string `json:"pointer_classes,omitempty"`
	Truncated      bool              `json:"truncated,omitempty"`
	Truncation     *truncation       `json:"_truncated,omitempty"`
	// Total covers every group, and comes only with a list that is cut.
	Total json.RawMessage `json:"total,omitempty"`
	Hint  string          `json:"hint,omitempty"`
}

type groupsResult struct {
	groupHeader
	GroupCount int               `json:"group_count"`
	Groups     []json.RawMessage `json:"groups"`
}

type distinctResult struct {
	groupHeader
	Count  int               `json:"count"`
	Values []json.RawMessage `json:"values"`
}

// result prints the groups that fit the limit and the room, in bytes. It always keeps the first.
func (t *tally) result(ctx context.Context, room int, onFilter string) (any, error) {
	if err := t.checkLengths(); err != nil {
		return nil, err
	}
	all, err := t.sorted(ctx)
	if err != nil {
		return nil, err
	}
	header := groupHeader{
		ClassName:       t.view.Class(),
		groupParameters: t.groupParameters,
		Truncated:       len(all) > t.Limit,
		Hint:            t.hint(onFilter),
	}
	listed := all[:min(len(all), t.Limit)]
	t.compactPointers(listed, &header)
	entries := t.entries(listed, room)
	if len(entries) < len(listed) {
		header.Truncated = true
		header.Truncation = &truncation{
			Reason:        reasonTooLarge,
			DroppedFields: []string{},
			KeptCount:     len(entries),
			OriginalCount: len(listed),
			Hint:          "The rest did not fit. Narrow where, or sort so that what matters comes first.",
		}
	}
	if header.Truncated {
		header.Total, err = t.printTotal(all)
		if err != nil {
			return nil, err
		}
	}
	if t.listsKeysOnly() {
		return distinctResult{groupHeader: header, Count: len(entries), Values: entries}, nil
	}
	return groupsResult{groupHeader: header, GroupCount: len(entries), Groups: entries}, nil
}

func (t *tally) entries(groups []*group, room int) []json.RawMessage {
	null := t.spellNull(groups)
	entries := []json.RawMessage{}
	for _, group := range groups {
		entry := json.RawMessage(t.printKey(group, null))
		if !t.listsKeysOnly() {
			var object compactjson.Object
			object.Add("key", string(entry))
			t.addMeasures(&object, group)
			entry = object.Finish()
		}
		room -= len(entry) + len(",")
		if room < 0 && len(entries) > 0 {
			break
		}
		entries = append(entries, entry)
	}
	return entries
}

// spellNull gives up nullKey where a group has that very text as its key.
func (t *tally) spellNull(groups []*group) string {
	hasNullText := func(g *group) bool { return g.keys[0].Raw == nullKey }
	if t.listsKeysOnly() || len(t.keys) != 1 || slices.ContainsFunc(groups, hasNullText) {
		return "null"
	}
	return nullKey
}

// printKey gives several keys as an object, which is the filter for their group.
func (t *tally) printKey(g *group, null string) string {
	if len(t.keys) == 1 {
		return cmp.Or(g.keys[0].Raw, null)
	}
	var object compactjson.Object
	for i, key := range t.keys {
		object.Add(key.place.path, cmp.Or(g.keys[i].Raw, null))
	}
	return string(object.Finish())
}

func (t *tally) addMeasures(object *compactjson.Object, g *group) {
	for i, m := range t.measures {
		if !m.unlisted {
			object.Add(m.name, cmp.Or(g.values[i].Raw, "null"))
		}
	}
}

func (t *tally) printTotal(all []*group) (json.RawMessage, error) {
	total, groups, err := t.total(all)
	if err != nil {
		return nil, err
	}
	var object compactjson.Object
	if t.listsKeysOnly() {
		object.Add("count", strconv.Itoa(groups))
		return object.Finish(), nil
	}
	object.Add("group_count", strconv.Itoa(groups))
	t.addMeasures(&object, total)
	return object.Finish(), nil
}

func (t *tally) hint(onFilter string) string {
	hints := []string{onFilter, t.hintOnEmptyPlaces()}
	if t.mayBeRounded {
		hints = append(hints, "Parse Server rounds integers past 9007199254740992, so the last digits may be wrong.")
	}
	return strings.Join(slices.DeleteFunc(hints, func(hint string) bool { return hint == "" }), " ")
}

// checkLengths refuses a key that no row has, and that must have meant the size of a list.
func (t *tally) checkLengths() error {
	for _, p := range t.places {
		if t.sawRow && p.field.Name == lengthKey && p.parent.mayBeList() && !t.sawValue[p.index] {
			return errLength(p.parent)
		}
	}
	return nil
}

func errLength(list *place) error {
	return invalidArgument(`No member of %s has a key named length. To count the members, measure "count:%[1]s". `+
		`To group by their number, use aggregate with {"$size": {"$ifNull": ["$%[1]s", []]}}.`, list.path)
}

// hintOnEmptyPlaces names the places that no row has. The schema cannot show such a name to be
// misspelt, and the answer would be a plausible 0.
func (t *tally) hintOnEmptyPlaces() string {
	if !t.sawRow {
		return ""
	}
	var empty []string
	for _, p := range t.places {
		if p.view == nil && len(p.parts) == 0 && !t.sawValue[p.index] {
			empty = append(empty, p.path)
		}
	}
	if empty == nil {
		return ""
	}
	return "No matching row has a value at " + strings.Join(empty, " or ") + ". get_schema shows what a field holds."
}

func (t *tally) compactPointers(groups []*group, header *groupHeader) {
	if len(t.keys) == 1 {
		header.PointerClass = compactPointerKeys(groups, 0)
		return
	}
	header.PointerClasses = map[string]string{}
	for i, key := range t.keys {
		if class := compactPointerKeys(groups, i); class != "" {
			header.PointerClasses[key.place.path] = class
		}
	}
}

// compactPointerKeys turns one key of each group into a bare id if all are pointers to one class,
// which it returns.
func compactPointerKeys(groups []*group, index int) (class string) {
	for _, group := range groups {
		key := group.keys[index]
		if !key.Exists() {
			continue
		}
		if !isPointer(key) {
			return ""
		}
		target := key.Get("class").Str
		if class != "" && target != class {
			return ""
		}
		class = target
	}
	for _, group := range groups {
		group.keys[index] = gjson.Get(group.keys[index].Raw, "id")
	}
	return class
}
