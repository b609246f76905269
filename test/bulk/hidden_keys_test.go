package bulk

import (
	"encoding/json"
	"fmt"
	"reflect"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/security"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// A hiddenEdit is an update of a column, and a later edit of only what reads leave out of it.
type hiddenEdit struct {
	name, column, before, update string
	// after is what the update leaves, and edited looks the same.
	after, edited string
	// undone is what an undo makes of edited.
	undone string
}

const (
	tidyPointer = `{"__type":"Pointer","className":"Tidy","objectId":"a"}`
	unreadRow   = `{"__type":"Object","className":"NoSuchClass","objectId":"a"}`
)

var hiddenEdits = []hiddenEdit{
	{
		name: "changed", column: "meta", before: `{"a":1,"sessionToken":"x"}`, update: `{"meta":{"a":2}}`,
		after: `{"a":2,"sessionToken":"x"}`, edited: `{"a":2,"sessionToken":"y"}`,
		undone: `{"a":1,"sessionToken":"y"}`,
	},
	{
		name: "removed", column: "meta", before: `{"a":1,"ACL":"x"}`, update: `{"meta":{"b":2}}`,
		after: `{"b":2,"ACL":"x"}`, edited: `{"b":2}`, undone: `{"a":1}`,
	},
	{
		name: "added below a key", column: "meta", before: `{"in":{"a":1}}`, update: `{"meta.in":{"a":2}}`,
		after: `{"in":{"a":2}}`, edited: `{"in":{"a":2,"authData":` + tidyPointer + `}}`,
		undone: `{"in":{"a":1,"authData":` + tidyPointer + `}}`,
	},
	{
		name: "in an item", column: "tags", before: `[{"a":1,"ACL":"x"}]`,
		update: `{"tags":{"__op":"Add","objects":[7]}}`,
		after:  `[{"a":1,"ACL":"x"},7]`, edited: `[{"a":1,"ACL":"y"},7]`, undone: `[{"a":1,"ACL":"y"}]`,
	},
	{
		name: "in an edited item", column: "tags", before: `[{"a":1},{"a":5}]`, update: `{"tags":[{"a":2},{"a":5}]}`,
		after: `[{"a":2},{"a":5}]`, edited: `[{"a":2,"ACL":"y"},{"a":5}]`, undone: `[{"a":1,"ACL":"y"},{"a":5}]`,
	},
	{
		name: "a whole item", column: "tags", before: `[1]`, update: `{"tags":[2]}`,
		after: `[2]`, edited: `[` + unreadRow + `,2]`, undone: `[` + unreadRow + `,1]`,
	},
	{
		name: "in a new object", column: "meta", before: `{}`, update: `{"meta":{"in":{"a":2}}}`,
		after: `{"in":{"a":2}}`, edited: `{"in":{"a":2,"ACL":"y"}}`, undone: `{}`,
	},
	{
		name: "in a new item", column: "tags", before: `[]`, update: `{"tags":[{"a":2}]}`,
		after: `[{"a":2}]`, edited: `[{"a":2,"ACL":"y"}]`, undone: `[]`,
	},
}

func (l *lot) wantStored(t *testing.T, column, want string) {
	t.Helper()
	rows, err := l.Master().Find(t.Context(), l.class, stack.Query{Where: stack.Object{"lot": l.name}})
	harness.Check(t, err)
	stored, err := json.Marshal(rows[0][column])
	harness.Check(t, err)
	var got, wanted any
	harness.Check(t, json.Unmarshal(stored, &got))
	harness.Check(t, json.Unmarshal([]byte(want), &wanted))
	if !reflect.DeepEqual(got, wanted) {
		t.Errorf("%s holds %s, want %s", column, stored, want)
	}
}

func (e hiddenEdit) check(t *testing.T, w *world, ann caller) {
	undoAfterSaving := func(value string) (*lot, string) {
		l := w.lot(t, "Task", 1, stack.Object{e.column: json.RawMessage(e.before)})
		save := func() { l.edit(t, 0, stack.Object{e.column: json.RawMessage(value)}) }
		return l, l.undoSeen(t, ann, e.update, save)
	}
	_, seenUntouched := undoAfterSaving(e.after)
	edited, seen := undoAfterSaving(e.edited)
	wantAlike(t, seenUntouched, seen)
	edited.wantStored(t, e.column, e.undone)
}

func TestAnUndoKeepsAnEditOfAHiddenKeyAndDoesNotTellOfIt(t *testing.T) {
	onEveryRoute(t, func(t *testing.T, w *world, config agent.Config) {
		config.RequireApproval = []agent.Tier{agent.Write}
		config.Policy.Classes["Tidy"] = security.ClassPolicy{Hidden: security.HideAlways}
		ann := w.annUnder(t, config)
		for _, edit := range hiddenEdits {
			t.Run(edit.name, func(t *testing.T) { edit.check(t, w, ann) })
		}
	})
}

func TestAnUndoKeepsAHiddenKeyThatAMigrationChanged(t *testing.T) {
	w := onMongoDB(t)
	config := w.config()
	config.RequireApproval = []agent.Tier{agent.Write}
	ann := w.annUnder(t, config)
	seenWith := func(later string) string {
		l := w.lot(t, "Task", 1, stack.Object{"meta": stack.Object{"a": 1, "ACL": "x"}})
		seen := l.undoSeen(t, ann, `{"meta":{"a":2}}`, func() { l.editInDatabase(t, bson.M{"meta.ACL": later}) })
		l.wantStored(t, "meta", fmt.Sprintf(`{"a":1,"ACL":%q}`, later))
		return seen
	}
	wantAlike(t, seenWith("x"), seenWith("y"))
}

func TestAnUndoPutsBackAHiddenPointerAndDoesNotTellOfIt(t *testing.T) {
	onEveryRoute(t, func(t *testing.T, w *world, config agent.Config) {
		config.RequireApproval = []agent.Tier{agent.Write}
		config.Policy.Classes["Tidy"] = security.ClassPolicy{Hidden: security.HideAlways}
		ann := w.annUnder(t, config)
		seenWith := func(hidden string) string {
			before := `{"in":{"a":1,"authData":` + hidden + `}}`
			l := w.lot(t, "Task", 1, stack.Object{"meta": json.RawMessage(before)})
			seen := l.undoSeen(t, ann, `{"meta":{"b":2}}`, func() {})
			l.wantStored(t, "meta", before)
			return seen
		}
		wantAlike(t, seenWith(`"x"`), seenWith(tidyPointer))
	})
}
