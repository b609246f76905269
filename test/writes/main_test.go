// Package writes tests the tools that change data against Parse Server and Caddy, and reads the
// database afterwards.
package writes

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

const classes = `
class Org {
	hidden
}
class Card {
	hidden
}
class Task {
	tenant_scope org
	fields title points done due tags meta place area blob doc org parent links card notes
	canonical_filter ` + "`" + `{"done": {"$ne": true}}` + "`" + `
	method finish {
		function record
		permission write
		description "Finishes it"
		instance
		supports_dry_run
		param times integer "How often"
		param at date
		param next pointer:Task
	}
	method ping {
		function record
		permission write
	}
	method purge {
		function record
		permission admin
	}
	method everything {
		permission readonly
	}
	method huge {
		permission readonly
	}
	method fails {
		permission readonly
	}
}
class Note {
	tenant_scope team
	fields text team
	writable_fields text secret
	create_acl ` + "`" + `{"currentUser": {"read": true}, "role:org_a": {"write": true}}` + "`" + `
}
class Frozen {
	method thaw {
		function record
		permission write
	}
}
class Open {
	create_acl class_default
}
class Owned {
	create_acl owner
}
class Unborn {
	hidden
}
class _User {
	writable_fields nickname
}
`

// agents are told apart by their tokens, which are their names.
var agents = `
rate_limit off
agent user {
	auth parse_session
	permissions admin
	tenant_from_role org_
}
` + tokenAgent("root", "admin", "tenant_bypass") +
	tokenAgent("writer", "write", "tenant a") +
	tokenAgent("reader", "readonly", "tenant a") +
	tokenAgent("tenant", "admin", "tenant a") +
	tokenAgent("narrow", "admin",
		"tenant a\nexcept_methods Task.ping\nexcept_classes Open\nfilter * `{\"points\": {\"$ne\": 1}}`") + `
agent public {
	auth none
	scope public
	permissions write
}
`

func token(name string) string { return name + "-0123456789abcdef0123456789abcdef" }

func tokenAgent(name, tier, more string) string {
	return fmt.Sprintf("agent %s {\nauth token %s\nscope master\npermissions %s\n%s\n}\n",
		name, token(name), tier, more)
}

const allSwitches = "allow write_tools raw_crud schema_ops raw_schema\n"

// world has the tenants a and b. Ann is in a, Bob in b and Mia in both. Tasks are public as far as
// Parse Server goes, so that only the tenant scope keeps them apart.
type world struct {
	*harness.App
	ann, bob, mia stack.User
}

var sharedWorld = harness.Shared(func(tb testing.TB) *world {
	cloud, err := filepath.Abs("testdata/cloud.js")
	harness.Check(tb, err)
	w := &world{App: harness.NewApp(tb, stack.ParseOptions{Cloud: cloud})}
	w.ann, w.bob, w.mia = w.User(tb, "ann"), w.User(tb, "bob"), w.User(tb, "mia")
	w.Role(tb, stack.Role{ID: "roleA", Name: "org_a", Users: []string{w.ann.ID, w.mia.ID}})
	w.Role(tb, stack.Role{Name: "org_b", Users: []string{w.bob.ID, w.mia.ID}})
	harness.Check(tb,
		w.Master().UpdateClass(tb.Context(),
			stack.Class{Name: "_User", Fields: stack.Fields{"nickname": stack.String}}))

	open := stack.ReadOnly("*")
	everyone := stack.Allow("*")
	open.Create, open.Update, open.Delete, open.AddField = everyone, everyone, everyone, everyone
	open.ProtectedFields = map[string][]string{"*": {"notes"}}
	text := stack.Fields{"text": stack.String}
	w.CreateClass(tb,
		stack.Class{Name: "Task", CLP: open, Fields: stack.Fields{
			"title":  stack.String,
			"points": stack.Number,
			"done":   stack.Boolean,
			"due":    stack.DateField,
			"tags":   stack.Array,
			"meta":   stack.ObjectField,
			"place":  {Type: "GeoPoint"},
			"area":   {Type: "Polygon"},
			"blob":   {Type: "Bytes"},
			"doc":    {Type: "File"},
			"org":    stack.PointerTo("Org"),
			"parent": stack.PointerTo("Task"),
			"links":  stack.RelationTo("Task"),
			"card":   stack.PointerTo("Card"),
			"notes":  stack.String, "cost": stack.Number,
		}},
		stack.Class{
			Name: "Note", Fields: stack.Fields{"text": stack.String, "secret": stack.String, "team": stack.String},
		},
		stack.Class{Name: "Frozen", CLP: stack.ReadOnly("*"), Fields: text},
		stack.Class{Name: "Open", Fields: text}, stack.Class{Name: "Owned", Fields: text},
		stack.Class{Name: "Call", Fields: stack.Fields{"params": stack.ObjectField, "by": stack.String}},
	)
	w.Create(tb, "Org", stack.Object{"objectId": "a"}, stack.Object{"objectId": "b"})
	w.Create(tb, "Card", stack.Object{"objectId": "c1", "number": "4111"})
	w.Create(tb, "Frozen", stack.Object{"objectId": "f1"})
	w.task(tb, "a", stack.Object{
		"objectId": "a1", "title": "Ours", "points": 1, "cost": 777, "notes": "private", "tags": nil,
		"card": stack.Pointer("Card", "c1"), "meta": stack.Object{"ref": stack.Pointer("Task", "a1")},
	})
	w.task(tb, "a", stack.Object{"objectId": "readOnly", "ACL": stack.ReadableBy("*")})
	w.task(tb, "a", stack.Object{"objectId": "unreadable", "ACL": stack.ACL{"*": {Write: true}}})
	w.task(tb, "b", stack.Object{"objectId": "b1", "title": "Theirs"})
	return w
})

var sharedURL = harness.Shared(func(tb testing.TB) string {
	return harness.Serve(tb, sharedWorld(tb).App, allSwitches+agents+classes)
})

func as(tb testing.TB, token string) harness.Caller {
	return harness.Caller{URL: sharedURL(tb), Token: token}
}

func (w *world) task(tb testing.TB, org string, row stack.Object) string {
	row["org"] = stack.Pointer("Org", org)
	return w.Create(tb, "Task", row)[0]
}

// stored returns Parse Server's answer to the master key.
func (w *world) stored(tb testing.TB, path string) gjson.Result {
	tb.Helper()
	var reply json.RawMessage
	harness.Check(tb, w.Master().Do(tb.Context(), http.MethodGet, path, nil, &reply))
	return gjson.ParseBytes(reply)
}

// everything returns the app's schema and rows. A change to a Relation shows in updatedAt.
func (w *world) everything(tb testing.TB) string {
	tb.Helper()
	schemas := w.stored(tb, "/schemas")
	all := schemas.Raw
	for _, class := range schemas.Get("results.#.className").Array() {
		all += w.stored(tb, "/classes/"+class.Str+"?limit=1000&order=objectId").Raw
	}
	return all
}

// refusal is a call that must fail, with a code or a kind of denial, and a part of the message.
type refusal struct{ tool, args, code, says string }

func (w *world) wantRefused(t *testing.T, caller harness.Caller, refusals ...refusal) {
	t.Helper()
	before := w.everything(t)
	for _, r := range refusals {
		got := caller.Call(t, r.tool, r.args)
		if !got.IsError || got.Code != r.code && got.Details.Kind != r.code || !strings.Contains(got.Text, r.says) {
			t.Errorf("%s %.300s\n got %s/%s: %s\nwant %s: %s",
				r.tool, r.args, got.Code, got.Details.Kind, got.Text, r.code, r.says)
		}
	}
	if after := w.everything(t); after != before {
		t.Errorf("refused calls changed the app from\n%s\nto\n%s", before, after)
	}
}

func succeed(tb testing.TB, caller harness.Caller, tool, args string) gjson.Result {
	tb.Helper()
	var result json.RawMessage
	got := caller.Call(tb, tool, args)
	if got.IsError {
		tb.Fatalf("%s %s failed with %s: %s", tool, args, got.Code, got.Text)
	}
	got.Decode(tb, &result)
	return gjson.ParseBytes(result)
}

func wantJSON(tb testing.TB, got gjson.Result, want string) {
	tb.Helper()
	const canonical = `@pretty:{"sortKeys":true}|@ugly`
	if got.Get(canonical).Raw != gjson.Get(want, canonical).Raw {
		tb.Errorf("\n got %s\nwant %s", got.Raw, want)
	}
}

func creating(class, data string) string {
	return fmt.Sprintf(`{"class_name": %q, "data": %s}`, class, data)
}

func updating(class, id, data string) string {
	return fmt.Sprintf(`{"class_name": %q, "object_id": %q, "data": %s}`, class, id, data)
}

func row(class, id string) string {
	return fmt.Sprintf(`{"class_name": %q, "object_id": %q}`, class, id)
}

func pointer(class, id string) string {
	return fmt.Sprintf(`{"__type": "Pointer", "className": %q, "objectId": %q}`, class, id)
}
