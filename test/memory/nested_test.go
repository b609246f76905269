package memory

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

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

func TestAnUndoCountsAValueThatHasGrownSince(t *testing.T) {
	s := newServer(t, sharedApp(t).DatabaseURI, defaultLimit)
	numbers := grownColumns[0]
	id := numbers.store(t, 1)
	change := s.call(t, "update_object", updating(id, addItem)).Get("change_id").Raw
	grown := stack.Object{"list": json.RawMessage(numbers.value(5 * numbers.fits))}
	harness.Check(t, sharedApp(t).Master().Update(t.Context(), "Grown", id, grown))
	s.wantRefused(t, "undo_change", `"change_id": `+change, "already holds too many values")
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
	})
}
