package bulk

import (
	"fmt"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/agent/tools"
	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// withFunction adds a function of the write tier, which is called by its name.
func withFunction(config agent.Config, function security.Method) agent.Config {
	function.Permission = "write"
	config.Policy.Functions = append(config.Policy.Functions, function)
	config.Tools = append(tools.Builtin(), tools.Declared(&config.Policy)...)
	return config
}

func TestOnlyTheCallerIsPointedToUnchecked(t *testing.T) {
	w := onMongoDB(t)
	params := []security.Param{{Name: "value", Type: "pointer:_User"}}
	config := withFunction(w.config(), security.Method{Name: "echo", Params: params})
	config.Policy.Classes["Task"] = security.ClassPolicy{Methods: []security.Method{
		{Name: "echo", Permission: "write", Params: params},
	}}
	ann := w.annUnder(t, config)
	l := w.lot(t, "Task", 1, nil)
	pointer := func(id string) string {
		return fmt.Sprintf(`{"__type":"Pointer","className":"_User","objectId":{"$oid":%q},"id":"me"}`, id)
	}
	method := func(id string) string {
		return `{"class_name":"Task","method_name":"echo","arguments":{"value":` + pointer(id) + `}}`
	}
	tags := func(id string) string { return data(`{"tags":[` + pointer(id) + `]}`) }

	ann.refused(t, "update_object", l.row(0, tags(w.bob.ID)), security.InvalidArgument, "not found")
	ann.refused(t, "update_objects", l.args(tags(w.bob.ID)), security.InvalidArgument, "not found")
	ann.refused(t, "call_method", method(w.bob.ID), security.InvalidArgument, "not found")
	l.wantCount(t, 0, `"tags":{"$exists":true}`)
	ann.call(t, "update_object", l.row(0, tags(w.ann.ID)), `{}`)
	ann.call(t, "call_method", method(w.ann.ID), fmt.Sprintf(`{"result.id":%q}`, w.ann.ID))
}

func TestAnApprovalIsNotForTheSameKeysInAnOrderThatMeansSomethingElse(t *testing.T) {
	w := onMongoDB(t)
	config := w.config()
	config.RequireApproval = []agent.Tier{agent.Write}
	ann := w.annUnder(t, config)
	l := w.lot(t, "Task", 1, nil)
	digestOf := func(tool, args string) string {
		var asked []agent.Proposal
		ann.approver = answering(agent.Denied, &asked, nil)
		ann.refused(t, tool, args, security.ApprovalDenied)
		return asked[0].Digest
	}
	for _, c := range []struct {
		form, first, second string
		isSame              bool
	}{
		{`{"points":{"__op":"Increment",%s,%s}}`, `"amount":1`, `"amount":1000`, false},
		{`{"meta":{%s,%s}}`, `"to":"ann"`, `"to":"bob"`, false},
		{`{"tags":[{%s,%s}]}`, `"to":"ann"`, `"t\u006f":"bob"`, false},
		{`{"meta":{%s,%s}}`, `"to":"ann"`, `"To":"bob"`, false},
		{`{"meta":{%s,%s}}`, `"to":"ann"`, `"from":"bob"`, true},
	} {
		shown, sent := data(fmt.Sprintf(c.form, c.first, c.second)), data(fmt.Sprintf(c.form, c.second, c.first))
		one := digestOf("update_object", l.row(0, shown)) == digestOf("update_object", l.row(0, sent))
		many := digestOf("update_objects", l.args(shown)) == digestOf("update_objects", l.args(sent))
		if one != c.isSame || many != c.isSame {
			t.Errorf("an approval of %s counts for %s: %t for one row and %t for many", shown, sent, one, many)
		}
	}
}

// withheldColumns returns, by class, a column that Ann may write and cannot read. The config has MongoDB.
func withheldColumns(w *world) (agent.Config, map[string]string) {
	config := w.config()
	config.MongoURI = w.DatabaseURI
	config.RequireApproval = []agent.Tier{agent.Write}
	config.Policy.Classes["Task"] = security.ClassPolicy{Fields: []string{"lot"}, WritableFields: []string{"secret"}}
	return config, map[string]string{"Task": "secret", "Protected": "title", "Stripped": "title"}
}

func TestAnUndoIsTheSameWhateverAWithheldColumnHeld(t *testing.T) {
	w := onMongoDB(t)
	config, columns := withheldColumns(w)
	ann := w.annUnder(t, config)
	unset := stack.Object{"__op": "Delete"}
	// undone returns all that Ann learns. The column holds old before her write, and later after it.
	undone := func(class, written string, old, later any) string {
		var asked []agent.Proposal
		ann.approver = answering(agent.Approved, &asked, nil)
		l := w.lot(t, class, 1, nil)
		l.edit(t, 0, stack.Object{columns[class]: old})
		change := ann.call(t, "update_object", l.row(0, data(fmt.Sprintf(`{%q:%s}`, columns[class], written))), `{}`)
		if later != nil {
			l.edit(t, 0, stack.Object{columns[class]: later})
		}
		undo := ann.call(t, "undo_change", undoOf(change), `{}`)
		seen := undo.Get("[changed,skipped,skipped_rows.#.reason]").Raw
		for _, question := range asked[1:] {
			seen += question.Message
		}
		return strings.NewReplacer(l.ids[0], "id", l.name, "lot").Replace(seen)
	}
	for class := range columns {
		for _, written := range []string{`"new"`, `null`, `{"__op":"Delete"}`} {
			want := undone(class, written, "hunter2", nil)
			for _, old := range []any{"other", nil, unset} {
				if got := undone(class, written, old, nil); got != want {
					t.Errorf("%s: %s over %v\n got %s\nwant %s", class, written, old, got, want)
				}
			}
			want = undone(class, written, "hunter2", "later")
			if got := undone(class, written, "hunter2", unset); got != want {
				t.Errorf("%s: %s, then unset\n got %s\nwant %s", class, written, got, want)
			}
		}
	}
}

func TestAFunctionsRowsAreReplayedOnlyWhileTheCallerCanReadThem(t *testing.T) {
	w := onMongoDB(t)
	for _, fields := range [][]string{nil, {"title"}} {
		ann := w.annUnder(t, withFunction(w.config(), security.Method{
			Name:         "bump",
			Params:       []security.Param{{Name: "task", Type: "id:Task", SendAs: "objectId"}},
			Returns:      []security.Returned{{Class: "Task"}},
			ResultFields: fields,
		}))
		l := w.lot(t, "Task", 1, stack.Object{"title": "Plans"})
		args := object(key("k"), fmt.Sprintf(`"task":%q`, l.ids[0]))
		ann.call(t, "bump", args, `{"result.title":"Plans"}`)
		ann.call(t, "bump", args, `{"result.title":"Plans","replayed":true}`)
		l.edit(t, 0, stack.Object{"ACL": stack.ReadableBy(w.bob.ID)})
		ann.call(t, "bump", args, `{"result":null,"replayed":true}`)
		l.wantCount(t, 1, `"points":1`)
	}
}

func TestAResultThatOnlyNamesARowIsNotTakenForOne(t *testing.T) {
	w := onMongoDB(t)
	config := withFunction(w.config(), security.Method{
		Name: "echo", Params: []security.Param{{Name: "value", Type: "object"}, {Name: "json", Type: "string"}},
	})
	config.Policy.Classes["Task"] = security.ClassPolicy{Fields: []string{"lot"}}
	config.Policy.Classes["Tidy"] = security.ClassPolicy{TenantScope: "lot"}
	ann := w.annUnder(t, config)
	for _, class := range []string{"Task", "Tidy"} {
		named := fmt.Sprintf(`"className":%q,"objectId":"abc"`, class)
		receipt := object(named, `"ok":true`)
		ann.call(t, "echo", `{"value":`+receipt+`}`, `{"result":`+receipt+`}`)
		for _, more := range []string{`"title":"Plans"`, `"ok":"Plans","createdAt":"2025-01-01"`} {
			got := ann.call(t, "echo", `{"value":`+object(named, more)+`}`, `{}`)
			if strings.Contains(got.Raw, "Plans") {
				t.Errorf("a row of %s passes for plain data: %s", class, got.Raw)
			}
		}
	}
	got := ann.call(t, "echo", fmt.Sprintf(`{"json":%q}`, `{"className":"_Session","objectId":"abc","ok":1}`), `{}`)
	if strings.Contains(got.Raw, "abc") {
		t.Errorf("a row of a concealed class is named: %s", got.Raw)
	}
}
