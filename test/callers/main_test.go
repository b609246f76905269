// Package callers tests policy that depends on who is calling, and custom object ids, against Parse
// Server and Caddy. Every class is public as far as Parse Server goes, unless it says otherwise.
package callers

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

type object = stack.Object

// In the world, Ann is in the company acme and Bob in bolt. Cat has no profile, and Dan's points to a
// company that Parse Server reads back as acme.
type world struct {
	*harness.App
	ann, bob, cat, dan stack.User
}

var sharedWorld = harness.Shared(func(tb testing.TB) *world {
	opts := stack.ParseOptions{Cloud: "testdata/cloud.js", LiveQueryClasses: []string{"Deal", "Doc"}}
	w := &world{App: harness.NewApp(tb, opts)}
	w.ann = w.userWithID(tb, "auth0|ann", object{"company": company("acme")})
	w.bob = w.userWithID(tb, "bob@b", object{"company": company("bolt")})
	w.cat = w.userWithID(tb, "cat", nil)
	w.dan = w.userWithID(tb, "dan", nil)
	w.seedDocs(tb)
	w.seedTenants(tb)
	return w
})

func company(id string) object { return stack.Pointer("Company", id) }

func (w *world) userWithID(tb testing.TB, id string, fields object) stack.User {
	tb.Helper()
	if fields == nil {
		fields = object{}
	}
	fields["objectId"] = id
	user, err := w.Master().NewUser(tb.Context(), "user "+id, fields)
	harness.Check(tb, err)
	return user
}

// importUser stores a user past Parse Server, which refuses to create one whose id holds a . or a $.
func (w *world) importUser(tb testing.TB, id string) {
	tb.Helper()
	client, err := mongo.Connect(options.Client().ApplyURI(w.DatabaseURI))
	harness.Check(tb, err)
	defer func() { harness.Check(tb, client.Disconnect(tb.Context())) }()
	name, err := mongodb.DatabaseOf(w.DatabaseURI)
	harness.Check(tb, err)
	_, err = client.Database(name).Collection("_User").InsertOne(tb.Context(), bson.M{"_id": id, "username": id})
	harness.Check(tb, err)
}

func (w *world) seedDocs(tb testing.TB) {
	user := stack.PointerTo("_User")
	w.CreateClass(tb, stack.Class{Name: "Doc", Fields: stack.Fields{
		"owner": user, "author": stack.String, "signers": stack.Array, "readers": stack.Array,
		"watchers": stack.RelationTo("_User"), "meta": stack.ObjectField, "title": stack.String,
	}})
	doc := func(id string, user stack.User) object {
		return object{
			"objectId": id, "owner": user.Pointer(), "author": user.ID, "meta": object{"by": user.ID},
			"signers": []any{w.dan.Pointer(), user.Pointer()}, "readers": []string{w.dan.ID, user.ID},
			"watchers": stack.AddRelation("_User", user.ID),
		}
	}
	w.Create(tb, "Doc", doc("a", w.ann), doc("b", w.bob), object{"objectId": "none", "author": "me"})
	w.CreateClass(tb, stack.Class{Name: "Draft", Fields: stack.Fields{
		"owner": user, "signers": stack.Array, "meta": stack.ObjectField, "title": stack.String,
		"state": {Type: "String", DefaultValue: "open"},
	}})
}

func (w *world) seedTenants(tb testing.TB) {
	w.Create(tb, "Company",
		object{"objectId": "acme", "members": []any{w.ann.Pointer()}},
		object{"objectId": "bolt", "members": []any{w.bob.Pointer()}})
	w.Create(tb, "Deal",
		object{"objectId": "a", "company": company("acme"), "title": ""},
		object{"objectId": "b", "company": company("bolt")})
	profile := func(user stack.User, id string) object {
		return object{
			"user": user.Pointer(), "userId": user.ID, "userIds": []string{user.ID},
			"company": company(id), "companyId": id, "companies": []any{company(id)}, "rank": 1,
		}
	}
	for _, class := range []string{"Profile", "Overwritten", "Replaced", "Throwing"} {
		w.Create(tb, class, profile(w.bob, "bolt"), profile(w.ann, "acme"), profile(w.dan, "acme$x"))
	}
	closed := stack.Class{Name: "Profile", CLP: &stack.CLP{Get: stack.Allow("role:nobody")}}
	harness.Check(tb, w.Master().UpdateClass(tb.Context(), closed))
}

const common = "rate_limit off\nallow write_tools raw_crud\n"

func (w *world) mongo() string { return "mongo_uri " + w.DatabaseURI + "\n" }

// agents returns three agents with these options, which serve requests that name them: one for users
// with a session, one that acts as a user, and one with no user.
func agents(name, body string, hasMongo bool) string {
	block := func(kind, auth string) string {
		const form = "agent %s_%s {\n%s\nmatch {\nheader X-Agent %[1]s\n}\npermissions admin\n%[4]s\n}\n"
		return fmt.Sprintf(form, name, kind, auth, body)
	}
	all := block("session", "auth parse_session") + block("master", "auth token "+masterToken+"\nscope master")
	if hasMongo {
		all += block("acting", "auth token "+actingToken+"\nscope user {header.X-User}")
	}
	return all
}

const (
	masterToken = "master-0123456789abcdef0123456789abcdef"
	actingToken = "acting-0123456789abcdef0123456789abcdef"
)

func as(url, agent, token string) harness.Caller {
	return harness.Caller{URL: url, Token: token}.With("X-Agent", agent)
}

func actingAs(url, agent, userID string) harness.Caller {
	return as(url, agent, actingToken).With("X-User", userID)
}

func call(tb testing.TB, c harness.Caller, tool string, args any) gjson.Result {
	tb.Helper()
	got := c.Call(tb, tool, args)
	if got.IsError {
		tb.Errorf("%s %.200s failed with %s: %s", tool, fmt.Sprintf("%s", args), got.Code, got.Text)
	}
	return gjson.Parse(got.Text)
}

func wantDenied(tb testing.TB, got harness.Result, kind, says string) {
	tb.Helper()
	if !got.IsError || got.Details.Kind != kind || !strings.Contains(got.Text, says) {
		tb.Errorf("got %s/%s: %s\nwant %s: %s", got.Code, got.Details.Kind, got.Text, kind, says)
	}
}

func wantTexts(tb testing.TB, what string, list gjson.Result, want ...string) {
	tb.Helper()
	var got []string
	for _, item := range list.Array() {
		got = append(got, item.Str)
	}
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		tb.Errorf("%.200s: got %q, want %q", what, got, want)
	}
}

// wantRows checks a find and a count. The where is JSON text, or a value to marshal.
func wantRows(tb testing.TB, c harness.Caller, class string, where any, want ...string) {
	tb.Helper()
	if text, ok := where.(string); ok {
		where = json.RawMessage(text)
	}
	args := object{"class_name": class, "where": where}
	what := fmt.Sprintf("%s %s as %s", class, where, c.Header.Get("X-Agent"))
	wantTexts(tb, what, call(tb, c, "query_class", args).Get("results.#.objectId"), want...)
	if got := call(tb, c, "count_objects", args).Get("count").Int(); got != int64(len(want)) {
		tb.Errorf("%s: counted %d, want %d", what, got, len(want))
	}
}

func aggregate(tb testing.TB, c harness.Caller, class string, stages ...object) gjson.Result {
	tb.Helper()
	return call(tb, c, "aggregate", object{"class_name": class, "pipeline": stages}).Get("results")
}

func updating(class, id, data string) object {
	return object{"class_name": class, "object_id": id, "data": json.RawMessage(data)}
}

func creating(class, data string) object {
	return object{"class_name": class, "data": json.RawMessage(data)}
}

// stored returns a row as the master key gets it, by a route that takes any id.
func (w *world) stored(tb testing.TB, class, id string) gjson.Result {
	tb.Helper()
	rows, err := w.Master().Find(tb.Context(), class, stack.Query{Where: object{"objectId": id}})
	harness.Check(tb, err)
	encoded, err := json.Marshal(rows)
	harness.Check(tb, err)
	return gjson.GetBytes(encoded, "0")
}
