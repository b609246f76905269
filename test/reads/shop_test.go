// Package reads tests the row and schema tools against a real Parse Server, through Caddy.
package reads

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// secret marks every value that the user of tenant A must never see.
const secret = "SECRET"

const shopPolicy = `
	rate_limit off
	agent operator {
		auth token operator-token-for-tests
		scope master
		tenant_bypass
	}
	agent support {
		auth token support-token-for-tests
		scope master
		tenant a
		except_classes Thing
		filter Order ` + "`" + `{"total": {"$lt": 25}}` + "`" + `
	}
	agent user {
		auth parse_session
		tenant_from_role org_
	}
	agent visitor {
		auth none
		scope public
	}
	class Order {
		description "A purchase"
		usage "Filter by status."
		field status "Where the order stands" {
			value open "Not shipped yet"
		}
		fields org status total note customer card items meta placed_at archived watchers
		tenant_scope org
		canonical_filter ` + "`" + `{"archived": {"$ne": true}}` + "`" + `
	}
	class Customer {
		fields org name bio friend favourites
		large_fields bio
		tenant_scope org
	}
	class Card {
		hidden
	}
`

// shop is an app with two tenants. Ann belongs to tenant a, and Bob to tenant b.
type shop struct {
	app      *harness.App
	ann, bob stack.User
}

var theShop = harness.Shared(func(tb testing.TB) *shop {
	app := harness.NewApp(tb, stack.ParseOptions{})
	s := &shop{app: app, ann: app.User(tb, "ann"), bob: app.User(tb, "bob")}
	team := app.Role(tb, stack.Role{Name: "team", Users: []string{s.ann.ID}})
	app.Role(tb, stack.Role{Name: "org_a", Roles: []string{team}})
	app.Role(tb, stack.Role{Name: "org_b", Users: []string{s.bob.ID}})
	s.seedOrders(tb)
	s.seedPermissions(tb)
	s.seedShapes(tb)
	return s
})

func day(n int) stack.Object {
	return stack.Date(time.Date(2025, time.August, n, 12, 0, 0, 0, time.UTC))
}

func (s *shop) seedOrders(tb testing.TB) {
	tb.Helper()
	s.app.CreateClass(tb,
		stack.Class{Name: "Card", Fields: stack.Fields{"number": stack.String}},
		stack.Class{Name: "Customer", Fields: stack.Fields{
			"org": stack.String, "name": stack.String, "bio": stack.String, "ssn": stack.String,
			"friend": stack.PointerTo("Customer"), "favourites": stack.RelationTo("Order"),
		}},
		stack.Class{Name: "Order", Fields: stack.Fields{
			"org": stack.String, "status": stack.String, "total": stack.Number, "note": stack.String,
			"cost":     stack.Number,
			"customer": stack.PointerTo("Customer"), "card": stack.PointerTo("Card"), "items": stack.Array,
			"meta": stack.ObjectField, "placedAt": stack.DateField, "archived": stack.Boolean,
			"watchers": stack.RelationTo("Customer"),
		}, Indexes: map[string]any{"by_cost": stack.Object{"cost": 1}, "by_status": stack.Object{"status": 1}}},
	)
	card := stack.Pointer("Card", "k"+secret)
	c1, c2, cb := stack.Pointer("Customer", "c1"), stack.Pointer("Customer", "c2"), stack.Pointer("Customer", "cb")
	s.app.Create(tb, "Card", stack.Object{"objectId": "k" + secret, "number": "4111" + secret})
	s.app.Create(tb, "Order",
		stack.Object{
			"objectId": "o1", "org": "a", "status": "open", "total": 10, "cost": 1, "customer": c1, "card": card,
			"placedAt": day(1),
			"note":     "=SUM(A1)", "items": []any{"pen", c2, cb, card}, "archived": false,
			"watchers": stack.AddRelation("Customer", "c1"),
			"meta": stack.Object{"paid": card, "ref": "Card$k" + secret, "sessionToken": secret, "ACL": secret,
				"rank": 2, "due": day(20)},
		},
		stack.Object{"objectId": "o2", "org": "a", "status": "open", "total": 20, "cost": 9, "customer": c2,
			"placedAt": day(2), "ACL": stack.ReadableBy("role:org_a")},
		stack.Object{"objectId": "o3", "org": "a", "status": "shipped", "total": -3, "cost": 7, "customer": cb,
			"placedAt": day(3), "note": "a|b\nc"},
		stack.Object{"objectId": "o4", "org": "a", "status": "shipped", "total": 40, "archived": true},
		stack.Object{"objectId": "o5", "org": "a", "status": "open", "total": 50, "note": secret, "ACL": stack.ACL{}},
		stack.Object{"objectId": "ob", "org": "b", "status": "open", "total": 60, "note": secret, "customer": c1},
	)
	s.app.Create(tb, "Customer",
		stack.Object{"objectId": "c1", "org": "a", "name": "First", "bio": "Long", "ssn": secret, "friend": cb,
			"favourites": stack.AddRelation("Order", "ob", "o5", "o1", "o2", "o3")},
		stack.Object{"objectId": "c2", "org": "a", "name": "Second", "friend": c1},
		stack.Object{"objectId": "cb", "org": "b", "name": secret, "favourites": stack.AddRelation("Order", "o1")},
	)
}

func (s *shop) seedPermissions(tb testing.TB) {
	tb.Helper()
	notes := stack.ReadOnly("*")
	notes.ProtectedFields = map[string][]string{"*": {"pin"}, "userField:owner": {}}
	s.app.CreateClass(tb,
		stack.Class{Name: "Note", Fields: stack.Fields{"pin": stack.String, "owner": stack.PointerTo("_User")},
			CLP: notes},
		stack.Class{Name: "Locked", Fields: stack.Fields{"text": stack.String}, CLP: stack.ReadOnly("role:staff")},
		stack.Class{Name: "ByIdOnly", Fields: stack.Fields{"text": stack.String},
			CLP: &stack.CLP{Get: stack.Allow("*")}},
		stack.Class{Name: "Inbox", Fields: stack.Fields{"owner": stack.PointerTo("_User")},
			CLP: &stack.CLP{ReadUserFields: []string{"owner"}}},
	)
	ann, bob := stack.Pointer("_User", s.ann.ID), stack.Pointer("_User", s.bob.ID)
	s.app.Create(tb, "Note", stack.Object{"objectId": "mine", "pin": "1234", "owner": ann},
		stack.Object{"objectId": "theirs", "pin": secret, "owner": bob})
	s.app.Create(tb, "Locked", stack.Object{"text": secret})
	s.app.Create(tb, "ByIdOnly", stack.Object{"objectId": "known", "text": "hello"})
	s.app.Create(tb, "Inbox", stack.Object{"objectId": "mine", "owner": ann},
		stack.Object{"objectId": "theirs", "owner": bob})
	for user, email := range map[string]string{s.ann.ID: "ann@example.com", s.bob.ID: secret + "@example.com"} {
		harness.Check(tb, s.app.Master().Update(tb.Context(), "_User", user,
			stack.Object{"email": email, "ACL": stack.ReadableBy("*")}))
	}
}

func (s *shop) seedShapes(tb testing.TB) {
	tb.Helper()
	s.app.CreateClass(tb,
		stack.Class{Name: "Thing", Fields: stack.Fields{"where": {Type: "GeoPoint"}, "title": stack.String},
			Indexes: map[string]any{"geo": stack.Object{"where": "2dsphere"}, "words": stack.Object{"title": "text"}}},
	)
	s.app.Create(tb, "Thing",
		stack.Object{
			"objectId": "t1", "title": "red kettle", "playCount": 3, "done": false, "empty": nil,
			"where": stack.Object{"__type": "GeoPoint", "latitude": 10, "longitude": 20},
			"area":  stack.Object{"__type": "Polygon", "coordinates": [][]int{{0, 0}, {0, 1}, {1, 1}, {0, 0}}},
			"blob":  stack.Object{"__type": "Bytes", "base64": strings.Repeat("QUJD", 20)},
		},
		stack.Object{"objectId": "t0", "title": "blue teapot",
			"where": stack.Object{"__type": "GeoPoint", "latitude": 11, "longitude": 20}},
	)
	rows := make([]stack.Object, 120)
	for i := range rows {
		rows[i] = stack.Object{"objectId": fmt.Sprintf("r%03d", i), "group": i % 3}
	}
	s.app.Create(tb, "Row", rows...)
	s.app.Create(tb, "Heavy",
		stack.Object{"objectId": "h1", "title": "one", "body": strings.Repeat("x", 30_000)},
		stack.Object{"objectId": "h2", "title": "two", "body": strings.Repeat("x", 30_000)},
		stack.Object{"objectId": "h3", "title": "three", "body": strings.Repeat("x", 30_000)},
		stack.Object{"objectId": "h4", "title": "four", "body": strings.Repeat("x", 5<<20)},
	)
}

// callers are the shop's principals on one read route.
type callers struct{ ann, bob, operator, support, visitor harness.Caller }

func serveShop(route func(testing.TB, *harness.App) (app *harness.App, options string)) func(testing.TB) callers {
	return harness.Shared(func(tb testing.TB) callers {
		s := theShop(tb)
		app, options := route(tb, s.app)
		url := harness.Serve(tb, app, options+shopPolicy)
		as := func(token string) harness.Caller { return harness.Caller{URL: url, Token: token} }
		return callers{as(s.ann.SessionToken), as(s.bob.SessionToken), as("operator-token-for-tests"),
			as("support-token-for-tests"), as("")}
	})
}

var routes = map[string]func(testing.TB) callers{
	"rest": serveShop(func(_ testing.TB, app *harness.App) (*harness.App, string) { return app, "" }),
	"direct": serveShop(func(tb testing.TB, app *harness.App) (*harness.App, string) {
		return app.Behind(tb, readsNoRows), "mongo_uri " + app.DatabaseURI + "\nreads direct\n"
	}),
}

// readsNoRows is all that the direct route may ask Parse Server, so its rows cannot come from there.
func readsNoRows(r *http.Request) bool {
	return !strings.Contains(r.URL.Path, "/classes/") || strings.HasSuffix(r.URL.Path,
		"/_Role") || r.URL.Query().Has("explain")
}

// onEachRoute runs one test against every read route.
func onEachRoute(t *testing.T, test func(*testing.T, callers)) {
	t.Helper()
	for name, serve := range routes {
		t.Run(name, func(t *testing.T) { test(t, serve(t)) })
	}
}

type row map[string]json.RawMessage

type queryResult struct {
	Results    []row
	Truncated  bool
	Pagination struct {
		HasMore bool `json:"has_more"`
	}
	NextCall *struct {
		Tool      string
		Arguments json.RawMessage
	} `json:"next_call"`
	LeftOut map[string][]string `json:"truncated_include_fields"`
	Cut     *struct {
		DroppedFields []string `json:"dropped_fields"`
		KeptCount     int      `json:"kept_count"`
		NextSkip      int      `json:"next_skip"`
	} `json:"_truncated"`
}

func query(t *testing.T, caller harness.Caller, args any) queryResult {
	t.Helper()
	var result queryResult
	caller.Call(t, "query_class", args).Decode(t, &result)
	return result
}

func (r queryResult) ids() string {
	ids := make([]string, len(r.Results))
	for i, found := range r.Results {
		ids[i] = strings.Trim(string(found["objectId"]), `"`)
	}
	return strings.Join(ids, " ")
}

func (r row) keys() string {
	var keys []string
	for key := range r {
		keys = append(keys, key)
	}
	slices.Sort(keys)
	return strings.Join(keys, " ")
}

func want[T comparable](t *testing.T, what string, got, wanted T) {
	t.Helper()
	if got != wanted {
		t.Errorf("%s: got %v, want %v", what, got, wanted)
	}
}

func wantIn(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from %s", part, text)
		}
	}
}

func wantNotIn(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%q shows in %s", part, text)
		}
	}
}
