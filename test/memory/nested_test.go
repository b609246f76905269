package memory

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

const (
	addItem = `{"list": {"__op": "Add", "objects": [-1]}}`
	setKey  = `{"map.added": 1}`
)

// joined returns n copies of a pattern, each with its number.
func joined(n int, pattern string) string {
	members := make([]string, n)
	for i := range members {
		members[i] = fmt.Sprintf(pattern, i)
	}
	return strings.Join(members, ",")
}

func nested(depth int, innermost string) string {
	return strings.Repeat(`{"a":`, depth) + innermost + strings.Repeat("}", depth)
}

// A grownColumn has a value of any size, and an edit of it.
type grownColumn struct {
	name, field, edit string
	value             func(size int) string
	// fits is a size that a change can take by default.
	fits int
}

var grownColumns = []grownColumn{
	{"numbers", "list", addItem, func(n int) string { return "[" + joined(n, "%d") + "]" }, 40_000},
	{"objects", "list", addItem, func(n int) string { return "[" + joined(n, `{"id":%d,"ok":true}`) + "]" }, 15_000},
	{"keys", "map", setKey, func(n int) string { return "{" + joined(n, `"k%d":0`) + "}" }, 15_000},
	{"chains", "map", setKey, func(n int) string { return "{" + joined(n, `"k%d":`+nested(9, "0")) + "}" }, 1500},
	{"deep text", "map", setKey, func(n int) string { return nested(50, `"`+strings.Repeat("a", n)+`"`) }, 200_000},
}

func (c grownColumn) store(t *testing.T, size int) (id string) {
	return sharedApp(t).Create(t, "Grown", stack.Object{c.field: json.RawMessage(c.value(size))})[0]
}

func updating(id, data string) string {
	return fmt.Sprintf(`"class_name": "Grown", "object_id": %q, "data": %s`, id, data)
}

func TestAChangeCountsTheStoredValuesThatItEdits(t *testing.T) {
	onBothRoutes(t, defaultLimit, func(t *testing.T, s server) {
		for _, c := range grownColumns {
			id := c.store(t, c.fits)
			var change string
			updated := s.measure(func() {
				change = s.call(t, "update_object", updating(id, c.edit)).Get("change_id").Raw
			})
			undone := s.measure(func() {
				if got := s.call(t, "undo_change", `"change_id": `+change); got.Get("changed").Int() != 1 {
					t.Errorf("%s: got %s", c.name, got.Raw)
				}
			})
			t.Logf("%s: %v; its undo: %v", c.name, updated, undone)
			if updated.live > 3*updated.charged || undone.live > 3*undone.charged {
				t.Errorf("%s: %v; its undo: %v", c.name, updated, undone)
			}
		}
	})
}

func TestAStoredValueIsRefusedBeforeItIsTakenApart(t *testing.T) {
	const advice = "already holds too many values"
	s := newServer(t, sharedApp(t).DatabaseURI, defaultLimit)
	for _, c := range grownColumns {
		id := c.store(t, 5*c.fits)
		used := s.measure(func() { s.wantRefused(t, "update_object", updating(id, c.edit), advice) })
		t.Logf("%s: %v", c.name, used)
		if used.live > 24*mebibyte {
			t.Errorf("%s: %v", c.name, used)
		}
		many := fmt.Sprintf(`"class_name": "Grown", "where": {"objectId": %q}, "data": %s`, id, c.edit)
		s.wantRefused(t, "update_objects", many, "in the app. The row is "+id)
		s.call(t, "update_object", updating(id, `{"n": 1}`))
	}
}

func TestANewValueCountsForEachOfItsLevels(t *testing.T) {
	s := newServer(t, "", defaultLimit)
	data := `{"map": ` + nested(60, `"`+strings.Repeat("a", 900_000)+`"`) + "}"
	id := grownColumns[0].store(t, 1)
	used := s.measure(func() {
		s.wantRefused(t, "create_object", `"class_name": "Grown", "data": `+data, "Change less")
		s.wantRefused(t, "create_objects", `"class_name": "Grown", "rows": [`+data+"]", "Change less")
		s.wantRefused(t, "update_object", updating(id, data), "Change less")
	})
	if used.live > 24*mebibyte {
		t.Error(used)
	}
}

func TestAnApprovedChangeCountsOnce(t *testing.T) {
	s := newServer(t, "", defaultLimit)
	s.approver = func(context.Context, agent.Proposal) agent.Verdict { return agent.Verdict{Outcome: agent.Approved} }
	numbers := grownColumns[0]
	id := numbers.store(t, numbers.fits)
	used := s.measure(func() { s.call(t, "update_object", updating(id, addItem)) })
	t.Log(used)
	if used.live > 3*used.charged {
		t.Error(used)
	}
}

func TestAnUndoLeavesAloneAValueThatHasGrownSince(t *testing.T) {
	s := newServer(t, sharedApp(t).DatabaseURI, defaultLimit)
	numbers := grownColumns[0]
	ids := []string{numbers.store(t, 1), numbers.store(t, 1), numbers.store(t, 1)}
	many := fmt.Sprintf(`"class_name": "Grown", "where": {"objectId": {"$in": [%q, %q, %q]}}, "data": %s`,
		ids[0], ids[1], ids[2], addItem)
	change := s.call(t, "update_objects", many).Get("change_id").Raw
	grown := stack.Object{"list": json.RawMessage(numbers.value(5 * numbers.fits))}
	harness.Check(t, sharedApp(t).Master().Update(t.Context(), "Grown", ids[1], grown))
	used := s.measure(func() {
		got := s.call(t, "undo_change", `"change_id": `+change)
		if got.Get("changed").Int() != 2 || !strings.Contains(got.Raw, ids[1]) {
			t.Errorf("got %s", got.Raw)
		}
	})
	if used.live > 24*mebibyte {
		t.Error(used)
	}
}

func TestAnUndoCountsAnObjectThatHasGrownBeforeItIsTakenApart(t *testing.T) {
	s := newServer(t, sharedApp(t).DatabaseURI, defaultLimit)
	keys := grownColumns[2]
	id := keys.store(t, 1)
	change := s.call(t, "update_object", updating(id, setKey)).Get("change_id").Raw
	grown := stack.Object{"map": json.RawMessage(keys.value(20 * keys.fits))}
	harness.Check(t, sharedApp(t).Master().Update(t.Context(), "Grown", id, grown))
	used := s.measure(func() {
		if got := s.call(t, "undo_change", `"change_id": `+change); got.Get("changed").Int() != 0 {
			t.Errorf("got %s", got.Raw)
		}
	})
	t.Log(used)
	if used.live > 32*mebibyte {
		t.Error(used)
	}
}

func TestALargeValueThatTheCallerCannotReadIsRestored(t *testing.T) {
	s := newServer(t, sharedApp(t).DatabaseURI, defaultLimit)
	const members = 25_000
	id := sharedApp(t).Create(t, "Unread", stack.Object{"list": make([]int, members)})[0]
	emptying := fmt.Sprintf(`"class_name": "Unread", "object_id": %q, "data": {"list": []}`, id)
	s.call(t, "undo_change", `"change_id": `+s.call(t, "update_object", emptying).Get("change_id").Raw)
	row, err := sharedApp(t).Master().Get(t.Context(), "Unread", id)
	harness.Check(t, err)
	if list, _ := row["list"].([]any); len(list) != members {
		t.Errorf("the list has %d members", len(list))
	}
}

func TestALargeValueThatTheCallerCannotReadIsEditedUnread(t *testing.T) {
	s := newServer(t, sharedApp(t).DatabaseURI, defaultLimit)
	id := sharedApp(t).Create(t, "Unread", stack.Object{"list": make([]int, 400_000)})[0]
	adding := fmt.Sprintf(`"class_name": "Unread", "object_id": %q, "data": %s`, id, addItem)
	used := s.measure(func() {
		change := s.call(t, "update_object", adding).Get("change_id").Raw
		if got := s.call(t, "undo_change", `"change_id": `+change).Raw; strings.Contains(got, "cannot write") {
			t.Errorf("the undo tells of the value's size: %s", got)
		}
	})
	if used.live > 24*mebibyte {
		t.Error(used)
	}
}

func TestAListThatLeadsToNoKeyIsBounded(t *testing.T) {
	list := "[" + joined(20, `{"x":%d}`) + "]"
	value := fmt.Sprintf(`{"a":%[1]s,"b":%[1]s,"c":%[1]s,"d":%[1]s,"e":[]}`, list)
	id := sharedApp(t).Create(t, "Grown", stack.Object{"map": json.RawMessage(value)})[0]
	_, err := newServer(t, "", defaultLimit).try(t, newOwner(), "group_by", `"class_name": "Grown", `+
		`"field": ["map.a.x", "map.b.x", "map.c.x", "map.d.x", "map.e.x"], "where": {"objectId": "`+id+`"}`)
	if err == nil || !strings.Contains(err.Error(), "one list at a time") {
		t.Errorf("got %v", err)
	}
}

func TestListsOfPointersThatLeadBackAreBounded(t *testing.T) {
	app := sharedApp(t)
	id := app.Create(t, "Grown", stack.Object{"n": 1})[0]
	pointer := stack.Object{"__type": "Pointer", "className": "Grown", "objectId": id}
	circle := stack.Object{"list": slices.Repeat([]stack.Object{pointer}, 10)}
	harness.Check(t, app.Master().Update(t.Context(), "Grown", id, circle))
	path := func(hops int) string { return strings.Repeat("list.", hops) + "n" }
	onRow := `"class_name": "Grown", "where": {"objectId": "` + id + `"}, `
	s := newServer(t, app.DatabaseURI, defaultLimit)
	summing := func(hops int) string { return onRow + `"field": "n", "measures": ["sum:` + path(hops) + ` as total"]` }
	if got := s.call(t, "group_by", summing(3)).Raw; !strings.Contains(got, "1000") {
		t.Errorf("three hops: got %s", got)
	}
	for arguments, advice := range map[string]string{
		onRow + `"field": "` + path(12) + `"`: "one list at a time",
		summing(12):                           "fewer lists",
	} {
		used := s.measure(func() {
			_, err := s.try(t, newOwner(), "group_by", arguments)
			if err == nil || !strings.Contains(err.Error(), advice) {
				t.Errorf("%s: got %v", arguments, err)
			}
		})
		if used.live > 16*mebibyte {
			t.Errorf("%s: %v", arguments, used)
		}
	}
}

func TestTheListOfARelatedRowCounts(t *testing.T) {
	pointer := stack.Object{"__type": "Pointer", "className": "Listed", "objectId": "r0"}
	id := sharedApp(t).Create(t, "Grown", stack.Object{"list": []stack.Object{pointer}})[0]
	s := newServer(t, "", defaultLimit)
	s.wantRefused(t, "group_by", `"class_name": "Grown", "where": {"objectId": "`+id+`"}, `+
		`"field": "n", "measures": ["sum:list.list"]`, "")
}

func TestFilledGroupsCountAsTheyAreMade(t *testing.T) {
	id := sharedApp(t).Create(t, "Grown", stack.Object{"map": stack.Object{"text": strings.Repeat("a", 20_000)}})[0]
	where := fmt.Sprintf(`{"objectId": %q, "createdAt": {"$gte": %q, "$lte": %q}}`, id,
		time.Now().AddDate(0, 0, -10).Format(time.RFC3339), time.Now().AddDate(0, 0, 10).Format(time.RFC3339))
	s := newServer(t, sharedApp(t).DatabaseURI, 8*mebibyte)
	used := s.measure(func() {
		s.wantRefused(t, "group_by_date", `"class_name": "Grown", "field": "createdAt", "interval": "minute", `+
			`"by": "map.text", "fill_empty": true, "where": `+where, "")
	})
	if used.live > 24*mebibyte {
		t.Error(used)
	}
}

func TestWhatIsLearntOfAColumnIsBounded(t *testing.T) {
	branches := "{" + joined(100, `"k%d":`+nested(14, "0")) + "}"
	row := stack.Object{"a": json.RawMessage("{" + joined(100, `"k%d":`+branches) + "}"), "b": stack.Object{"n": 1}}
	sharedApp(t).Create(t, "Branched", row)
	onBothRoutes(t, defaultLimit, func(t *testing.T, s server) {
		var schema string
		used := s.measure(func() { schema = s.call(t, "get_schema", `"class_name": "Branched"`).Raw })
		t.Log(used)
		if used.live > 16*mebibyte || !strings.Contains(schema, "{n: Number}") || !strings.Contains(schema, "…}") {
			t.Errorf("%v: %s", used, schema)
		}
		_, err := s.try(t, newOwner(), "create_object",
			`"class_name": "Branched", "data": {"a": {"k99": {"due": "2027-01-01T00:00:00.000Z"}}}`)
		if err == nil || !strings.Contains(err.Error(), "does not settle the type") {
			t.Errorf("a date where nothing could be learnt: got %v", err)
		}
	})
}
