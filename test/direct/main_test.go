// Package direct tests what is particular to reading MongoDB: routes, act-as scopes, stored
// forms and the connection. Package reads runs its tables on this route too.
package direct

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

const operator = `
	rate_limit off
	cache_ttl 0
	agent operator {
		auth token operator-token
		scope master
	}
`

// watched returns the app behind a proxy that counts the requests whose path holds a text.
func watched(t *testing.T, app *harness.App, path string) (*harness.App, *atomic.Int64) {
	t.Helper()
	requests := new(atomic.Int64)
	return app.Behind(t, func(r *http.Request) bool {
		if strings.Contains(r.URL.Path, path) {
			requests.Add(1)
		}
		return true
	}), requests
}

// database connects past the product, to store what Parse Server would not and to watch the server.
func database(t *testing.T, uri string) *mongo.Database {
	t.Helper()
	client, err := mongo.Connect(options.Client().ApplyURI(uri))
	harness.Check(t, err)
	// The test's context has ended by then, so this does not wait for a server that was stopped.
	t.Cleanup(func() { _ = client.Disconnect(t.Context()) })
	name, err := mongodb.DatabaseOf(uri)
	harness.Check(t, err)
	return client.Database(name)
}

func ids(t *testing.T, caller harness.Caller, args string) string {
	t.Helper()
	var page struct{ Results []struct{ ObjectID string } }
	caller.Call(t, "query_class", args).Decode(t, &page)
	var found []string
	for _, row := range page.Results {
		found = append(found, row.ObjectID)
	}
	return strings.Join(found, " ")
}

func wantIDs(t *testing.T, caller harness.Caller, args, want string) {
	t.Helper()
	if got := ids(t, caller, args); got != want {
		t.Errorf("%s: got rows %q, want %q", args, got, want)
	}
}
