package cluster

import (
	"context"
	"fmt"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

const (
	// pageSize is Parse Server's maxLimit, which makes most reads through it take several requests.
	pageSize = 15
	// hiddenMark is in all that no tenant may see.
	hiddenMark = "classified"
)

// readClasses hold the same rows, and differ in their route.
var readClasses = []string{"Auto", "Direct", "Rest"}

const classOptions = `
	class Auto {
		tenant_scope org
		fields org title amount band
		embed title {
			into embedding
			embedder words
			keep_fresh
		}
		searchable {
			filter_fields band
		}
	}
	class Direct {
		tenant_scope org
		fields org title amount band
		reads direct
	}
	class Rest {
		tenant_scope org
		fields org title amount band
		reads rest
	}
	class Ping {
		tenant_scope org
	}
	class Entry {
		tenant_scope org
	}
`

// A tenant has one user, who may see its rows and no others.
type tenant struct {
	name string
	user stack.User
	rows []row
}

type row struct {
	id, title, band string
	amount          int
}

func (n *tenant) at(caddy *harness.Caddy) harness.Caller {
	return at(caddy, harness.Caller{Token: n.user.SessionToken})
}

// ping makes a change that the tenant's subscribers must hear of.
func (n *tenant) ping(ctx context.Context, app *harness.App) error {
	_, err := app.Master().Create(ctx, "Ping", stack.Object{"org": n.name})
	return err
}

// seed gives each rule some rows that depend on it alone, so that any look-up which failed quietly
// would change an answer.
func seed(tb testing.TB, app *harness.App) (tenants []*tenant) {
	tb.Helper()
	var rows []stack.Object
	for t, name := range []string{"acme", "globex", "initech"} {
		n := &tenant{name: name, user: app.User(tb, name)}
		member := app.Role(tb, stack.Role{Name: "org_" + name, Users: []string{n.user.ID}})
		app.Role(tb, stack.Role{Name: "nested_" + name, Roles: []string{member}})
		readers := []string{"*", n.user.ID, "role:org_" + name, "role:nested_" + name, "role:nobody"}
		for i := range 45 + 5*t {
			r := row{
				fmt.Sprintf("%s%02d", name, i), fmt.Sprintf("%s row %d", name, i), fmt.Sprintf("%s-%d", name, i%3),
				1000*t + i,
			}
			reader := readers[i%len(readers)]
			if reader == "role:nobody" {
				r.title = hiddenMark
			} else {
				n.rows = append(n.rows, r)
			}
			rows = append(rows, stack.Object{
				"objectId": r.id, "org": name, "title": r.title, "band": r.band, "amount": r.amount,
				"note": hiddenMark, "ACL": stack.ReadableBy(reader),
			})
		}
		tenants = append(tenants, n)
	}
	for _, class := range readClasses {
		app.CreateClass(tb, stack.Class{Name: class, Fields: stack.Fields{
			"org":    stack.String,
			"title":  stack.String,
			"band":   stack.String,
			"amount": stack.Number,
			"note":   stack.String,
		}})
		app.Create(tb, class, rows...)
	}
	app.CreateClass(tb,
		stack.Class{Name: "Ping", Fields: stack.Fields{"org": stack.String}},
		stack.Class{Name: "Entry", Fields: stack.Fields{"org": stack.String, "nonce": stack.String}})
	return tenants
}
