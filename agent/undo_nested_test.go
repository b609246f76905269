package agent

import (
	"encoding/json"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/journal"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

func hidingAccess() *security.Access {
	policy := &security.Policy{Classes: map[string]security.ClassPolicy{"Secret": {Hidden: security.HideAlways}}}
	schema := security.NewSchema([]security.Class{{Name: "Secret"}, {Name: "Task"}})
	return policy.For(schema, security.Principal{Master: true})
}

// wantCopies fails if work allocates more than so many times the size of a value. The race
// detector empties pools at random, so most needs room to spare.
func wantCopies(t *testing.T, most uint64, value string, work func()) {
	t.Helper()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	copies := (after.TotalAlloc - before.TotalAlloc) / uint64(len(value))
	if copies > most {
		t.Errorf("the work allocated %d times the value, want at most %d", copies, most)
	}
}

func TestADeepValueIsNotShapedAgainAtEachLevel(t *testing.T) {
	for name, level := range map[string][2]string{"objects": {`{"a":`, `}`}, "lists": {`[`, `]`}} {
		t.Run(name, func(t *testing.T) {
			nest := func(core string) gjson.Result {
				return gjson.Parse(strings.Repeat(level[0], 90) + core + strings.Repeat(level[1], 90))
			}
			text := `"` + strings.Repeat("x", 100_000) + `"`
			before, after := nest(`{"n":1,"text":`+text+`}`), nest(`{"n":2,"text":`+text+`}`)
			current := nest(`{"n":2,"text":` + text + `,"ACL":1}`)
			r := newReverter(hidingAccess(), false)
			wantCopies(t, 150, text, func() {
				if r.looksSame(before, after) || !r.looksSame(current, after) {
					t.Error("the values were not told apart by what is shown")
				}
			})
			// Each level of the result is a copy.
			wantCopies(t, 8*90, text, func() {
				if r.revert(before, after, current).Raw != nest(`{"n":1,"text":`+text+`,"ACL":1}`).Raw {
					t.Error("the old value was not restored beside the hidden key")
				}
			})
		})
	}
}

func TestManyKeysOfAnObjectAreEditedInOnePass(t *testing.T) {
	text := `"` + strings.Repeat("x", 1<<20) + `"`
	before := `{"text":` + text + `,"gone":1,"n":1}`
	want := `{"text":` + text + `,"n":3`
	body := map[string]json.RawMessage{
		"meta.gone": json.RawMessage(unsetColumn), "meta.n": json.RawMessage(`{"__op":"Increment","amount":2}`),
		"other.n": json.RawMessage("9"),
	}
	field := journal.Field{Name: "meta", Before: json.RawMessage(before), Keys: []string{"n", "gone"}}
	for i := range 64 {
		key := fmt.Sprintf("k%02d", i)
		body["meta."+key] = json.RawMessage("1")
		field.Keys = append(field.Keys, key)
		want += `,"` + key + `":1`
	}
	field.After = json.RawMessage(want + "}")
	wantCopies(t, 20, text, func() {
		if columnAfter("meta", gjson.Parse(before), body).Raw != want+"}" {
			t.Error("the keys were not all applied")
		}
	})
	wantCopies(t, 60, text, func() {
		old := oldKeys(newReverter(hidingAccess(), true), field, gjson.Parse(want+"}"))
		if old.value != `{"text":`+text+`,"n":1,"gone":1}` {
			t.Error("the keys were not all restored")
		}
	})
}

// The reverter shapes one level at a time, and must see just what shaping the whole shows.
func TestValuesLookTheSameIfTheyAreShownTheSame(t *testing.T) {
	row := `{"__type":"Object","className":"Gone","objectId":"a"}`
	long := `"` + strings.Repeat("x", 100) + `"`
	cores := []string{
		`1`, `null`, `{}`, `[]`, `{"a":1}`, `{"a":2}`, `{"a":[1]}`, `{"a":{}}`, `{"a":null}`, `{"a":` + long + `}`,
		`{"ACL":{"a":1}}`, `{"_rperm":[1]}`, `{"a":1,"ACL":[2]}`, `{"a":` + row + `}`, `[` + row + `]`, `[null]`,
		`{"className":"Secret","objectId":"a","b":[1]}`, `{"className":"Secret","objectId":{"a":1},"b":[2]}`,
		`{"className":"Task","objectId":"a","b":[1]}`, `{"className":"Task","objectId":"a","b":[2]}`,
		`{"a":{"__type":"Pointer","className":"Secret","objectId":"a"}}`,
		`{"a":{"__type":"Pointer","className":"Secret","objectId":"b"}}`,
		`{"b":"Secret$0123456789"}`, `{"b":"Secret$9876543210"}`,
	}
	access := hidingAccess()
	shown := func(value string) string { return string(access.Shape(json.RawMessage(value))) }
	r := newReverter(access, false)
	for _, frame := range []string{`%s`, `[%s,` + long + `]`, `{"x":[{"y":%s}],"z":` + long + `}`} {
		for _, first := range cores {
			for _, second := range cores {
				a, b := fmt.Sprintf(frame, first), fmt.Sprintf(frame, second)
				if got := r.looksSame(gjson.Parse(a), gjson.Parse(b)); got != (shown(a) == shown(b)) {
					t.Errorf("%s and %s: got %t, and they are shown as %s and %s", a, b, got, shown(a), shown(b))
				}
			}
		}
	}
}
