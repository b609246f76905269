// Package groups holds the grouping tools to one table of answers on every route, and Parse Server
// on PostgreSQL to the answers that it gives on MongoDB.
package groups

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

const operatorToken = "operator-token-for-tests"

const policy = `
	rate_limit off
	agent operator {
		auth token ` + operatorToken + `
		scope master
		tenant_bypass
	}
	agent user {
		auth parse_session
		tenant_from_role org_
	}
	class Sale {
		fields org status total paid at tags meta buyer card fans
		tenant_scope org
		canonical_filter "{\"status\": {\"$nin\": [\"void\"]}}"
	}
	class Buyer {
		tenant_scope org
	}
	class Card {
		hidden
	}
`

// sales has five rows that ann sees, s1 to s5. Then come one that is void, one of another tenant
// and one that she may not read.
const sales = `[
	{"objectId": "s1", "org": "a", "status": "open", "total": 0.1, "paid": true, "at": @2024-12-30T03:00:00.000Z,
	 "buyer": Buyer$b1, "card": Card$k1, "tags": ["x", "y", "x"],
	 "meta": {"k": "v", "n": 1, "list": ["p"], "who": Buyer$b1, "on": @2025-01-01T00:00:00.000Z}},
	{"objectId": "s2", "org": "a", "status": "open", "total": 0.2, "paid": false, "at": @2025-11-02T05:30:00.000Z,
	 "buyer": Buyer$b2, "card": Card$k2, "tags": ["y", 2, true, null, Card$k1, Card$k2],
	 "meta": {"n": 2, "k": "w"}},
	{"objectId": "s3", "org": "a", "status": "it's\ndone", "total": 7, "at": @2025-11-02T06:30:00.000Z,
	 "buyer": Buyer$b1, "tags": [], "meta": {"k": "w", "n": 2}},
	{"objectId": "s4", "org": "a", "status": null, "total": null, "at": @2021-01-03T23:59:59.999Z,
	 "buyer": Buyer$bb, "tags": [Buyer$b1]},
	{"objectId": "s5", "org": "a", "ACL": {"role:staff": {"read": true}}},
	{"objectId": "s6", "org": "a", "status": "void", "total": 100},
	{"objectId": "s7", "org": "b", "status": "other", "total": 1000},
	{"objectId": "s8", "org": "a", "status": "private", "total": 10000, "ACL": {}}
]`

var (
	datePattern    = regexp.MustCompile(`@([\d-]+T[\d:.]+Z)`)
	pointerPattern = regexp.MustCompile(`(Buyer|Card)\$(\w+)`)
)

// typed expands @<ISO date> and <Class>$<id> to Parse's forms.
func typed(text string) string {
	text = datePattern.ReplaceAllString(text, `{"__type": "Date", "iso": "$1"}`)
	return pointerPattern.ReplaceAllString(text, `{"__type": "Pointer", "className": "$1", "objectId": "$2"}`)
}

const (
	bulkRows = 1100
	// dropTrigger thins every page of a class.
	dropTrigger = `Parse.Cloud.afterFind("Thinned", (request) =>
		request.objects.filter((row) => row.get("half") === 0));`
)

type shop struct {
	*harness.App
	ann stack.User
}

func newShop(tb testing.TB, opts stack.ParseOptions) shop {
	app := harness.NewApp(tb, opts)
	ann := app.User(tb, "ann")
	member := app.Role(tb, stack.Role{Name: "org_a", Users: []string{ann.ID}})
	app.Role(tb, stack.Role{Name: "staff", Roles: []string{member}})
	app.Create(tb, "Card", stack.Object{"objectId": "k1"})
	app.CreateClass(tb, stack.Class{Name: "Buyer", Fields: stack.Fields{
		"org": stack.String, "name": stack.String, "likes": stack.String,
	}})
	app.Create(tb, "Buyer",
		stack.Object{"objectId": "b1", "org": "a", "name": "One"},
		stack.Object{"objectId": "b2", "org": "a", "name": "Two", "likes": "open"},
		stack.Object{"objectId": "bb", "org": "b", "name": "Foreign"},
	)
	app.CreateClass(tb, stack.Class{Name: "Sale", Fields: stack.Fields{
		"org": stack.String, "status": stack.String, "total": stack.Number, "cost": stack.Number,
		"paid": stack.Boolean, "at": stack.DateField, "tags": stack.Array, "meta": stack.ObjectField,
		"buyer": stack.PointerTo("Buyer"), "card": stack.PointerTo("Card"), "fans": stack.RelationTo("Buyer"),
	}})
	var rows []stack.Object
	harness.Check(tb, json.Unmarshal([]byte(typed(sales)), &rows))
	rows[0]["fans"] = stack.AddRelation("Buyer", "b2")
	app.Create(tb, "Sale", rows...)
	app.CreateClass(tb, stack.Class{Name: "Bulk", Fields: stack.Fields{"n": stack.Number, "half": stack.Number}})
	app.Create(tb, "Bulk", numbered(bulkRows)...)
	return shop{app, ann}
}

func numbered(count int) []stack.Object {
	rows := make([]stack.Object, count)
	for i := range rows {
		rows[i] = stack.Object{"n": i, "half": i % 2}
	}
	return rows
}

// endpoint is a way to a shop's data, with its two callers.
type endpoint struct{ ann, operator harness.Caller }

func (s shop) serve(tb testing.TB, options string) endpoint {
	url := harness.Serve(tb, s.App, policy+options)
	return endpoint{
		ann:      harness.Caller{URL: url, Token: s.ann.SessionToken},
		operator: harness.Caller{URL: url, Token: operatorToken},
	}
}

func (s shop) mongoURI() string { return fmt.Sprintf("mongo_uri %s\n", s.DatabaseURI) }

var (
	mongoShop = harness.Shared(func(tb testing.TB) shop {
		cloud := filepath.Join(tb.TempDir(), "cloud.js")
		harness.Check(tb, os.WriteFile(cloud, []byte(dropTrigger+jobTriggers), 0o600))
		return newShop(tb, stack.ParseOptions{Cloud: cloud})
	})
	postgresShop = harness.Shared(func(tb testing.TB) shop {
		return newShop(tb, stack.ParseOptions{DatabaseURI: harness.NewPostgres(tb).URI})
	})

	restOnMongo    = harness.Shared(func(tb testing.TB) endpoint { return mongoShop(tb).serve(tb, "") })
	restOnPostgres = harness.Shared(func(tb testing.TB) endpoint { return postgresShop(tb).serve(tb, "") })
	// pipeline can page through no class, so its answers are MongoDB's.
	pipeline = harness.Shared(func(tb testing.TB) endpoint {
		return mongoShop(tb).serve(tb, mongoShop(tb).mongoURI()+"reads direct\n max_scan_rows 1")
	})
)

func onEveryRoute(t *testing.T, test func(*testing.T, endpoint)) {
	for name, route := range map[string]func(testing.TB) endpoint{
		"pipeline":           pipeline,
		"REST on MongoDB":    restOnMongo,
		"REST on PostgreSQL": restOnPostgres,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, route(t))
		})
	}
}

func wantIn(t *testing.T, result harness.Result, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(result.Text, part) {
			t.Errorf("want %s\n  in %.600s", part, result.Text)
		}
	}
}
