// Package pipelines tests aggregate against a real MongoDB that a real Parse Server has filled.
package pipelines

import (
	"fmt"
	"testing"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// secret marks every value that the user of tenant a must never see.
const secret = "SECRET"

const policy = `
	rate_limit off
	agent user {
		auth parse_session
		tenant a
	}
	class Order {
		fields org status total note customer card items meta placedAt spot
		tenant_scope org
	}
	class Customer {
		fields org name code boss friend
		tenant_scope org
	}
	class Card {
		hidden
	}
	class Audit {
		reads rest
	}
`

type shop struct {
	app *harness.App
	ann harness.Caller
}

var theShop = harness.Shared(func(tb testing.TB) shop {
	app := harness.NewApp(tb, stack.ParseOptions{})
	ann, bob := app.User(tb, "ann"), app.User(tb, "bob")
	notes := stack.ReadOnly("*")
	notes.ProtectedFields = map[string][]string{"*": {"pin"}, "userField:owner": {}}
	fields := stack.Fields{"pin": stack.String, "owner": stack.PointerTo("_User")}
	app.CreateClass(tb, stack.Class{Name: "Note", Fields: fields, CLP: notes})
	app.Create(tb, "Note",
		stack.Object{"objectId": "mine", "pin": "1234", "owner": ann.Pointer()},
		stack.Object{"objectId": "theirs", "pin": secret, "owner": bob.Pointer()})
	app.Create(tb, "Audit", stack.Object{"text": secret})
	seedOrders(tb, app)
	url := harness.Serve(tb, app, "mongo_uri "+app.DatabaseURI+policy)
	return shop{app, harness.Caller{URL: url, Token: ann.SessionToken}}
})

func seedOrders(tb testing.TB, app *harness.App) {
	tb.Helper()
	day := func(n int) stack.Object { return stack.Date(time.Date(2025, time.August, n, 12, 0, 0, 0, time.UTC)) }
	customer := func(id string) stack.Object { return stack.Pointer("Customer", id) }
	card := stack.Pointer("Card", "k"+secret)
	app.Create(tb, "Card", stack.Object{"objectId": "k" + secret, "number": secret})
	app.Create(tb, "Customer",
		stack.Object{
			"objectId": "c1", "org": "a", "name": "First", "ssn": secret, "code": "x", "boss": "y",
			"friend": stack.Pointer("Note", "mine"),
		},
		stack.Object{"objectId": "c2", "org": "a", "name": "Second", "code": "y", "boss": "z"},
		stack.Object{"objectId": "cb", "org": "b", "name": secret, "code": "z"})
	deep := stack.Object{"card": card}
	for range 6 {
		deep = stack.Object{"in": deep}
	}
	app.Create(tb, "Order",
		stack.Object{
			"objectId": "o1", "org": "a", "status": "open", "total": 10, "note": "7", "cost": 1,
			"customer": customer("c1"), "card": card,
			"placedAt": day(1), "items": []any{"pen", customer("c2"), customer("cb"), card, []any{card}},
			"meta": stack.Object{"paid": card, "sessionToken": secret, "due": day(20), "deep": deep},
			"spot": stack.Object{"__type": "GeoPoint", "latitude": 1, "longitude": 2},
		},
		stack.Object{
			"objectId": "o2", "org": "a", "status": "open", "total": 20, "note": "8", "customer": customer("c1"),
			"placedAt": day(2),
		},
		stack.Object{
			"objectId": "o3", "org": "a", "status": "done", "total": 5, "note": "9", "customer": customer("cb"),
			"placedAt": day(9),
		},
		stack.Object{
			"objectId": "o4", "org": "a", "status": "open", "total": 99, "note": secret, "customer": customer("c1"),
			"ACL": stack.ACL{},
		},
		stack.Object{
			"objectId": "ob", "org": "b", "status": "open", "total": 99, "note": secret, "customer": customer("c2"),
		},
	)
}

func (s shop) aggregate(t *testing.T, class, stages string) harness.Result {
	t.Helper()
	return s.ann.Call(t, "aggregate", fmt.Sprintf(`{"class_name": %q, "pipeline": [%s]}`, class, stages))
}
