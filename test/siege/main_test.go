// Package siege floods a Caddy of its own, on loopback, with what a few signed-in users can send under
// the default limits, while ordinary users carry on. The tests count, and the benchmark times.
package siege

import (
	"crypto/x509"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

const (
	tickets       = 500
	ordinaryUsers = 10
	// crowdHeader picks the agent with no rate limit, so that ordinary users give enough samples.
	crowdHeader = "X-Crowd"
	boardRows   = 60
	exportRows  = 5000
	megabyte    = 1 << 20
)

func TestMain(m *testing.M) {
	if name := os.Getenv(floodVariable); name != "" {
		os.Exit(runFlood(name))
	}
	harness.Main(m)
}

// A world is the app, which every flood shares.
type world struct {
	app   *harness.App
	mongo *stack.Mongo
	users []stack.User
	// ticketID is a row of Ticket, and contractID one of Contract, which is read through Parse Server.
	ticketID, contractID string

	certificate string
	roots       *x509.CertPool
}

var sharedWorld = harness.Shared(func(tb testing.TB) *world {
	w := &world{mongo: harness.NewMongo(tb, stack.MongoOptions{ReplicaSet: true})}
	w.app = harness.NewApp(tb, stack.ParseOptions{
		DatabaseURI:      w.mongo.URI("siege"),
		LiveQueryClasses: []string{"Ticket"},
	})
	w.certificate, w.roots = harness.Certificate(tb)
	text := stack.Fields{"text": stack.String}
	w.app.CreateClass(tb,
		stack.Class{Name: "Ticket", Fields: stack.Fields{"subject": stack.String, "status": stack.String}},
		stack.Class{Name: "Contract", Fields: text},
		stack.Class{Name: "Upload", Fields: text},
		stack.Class{Name: "Note", Fields: text},
		stack.Class{Name: "Board", Fields: text},
		stack.Class{Name: "Event", Fields: text},
	)
	for i := range ordinaryUsers {
		w.users = append(w.users, w.app.User(tb, "ordinary-"+strconv.Itoa(i)))
	}
	rows := make([]stack.Object, tickets)
	for i := range rows {
		rows[i] = stack.Object{"subject": "Ticket " + strconv.Itoa(i), "status": []string{"open", "closed"}[i%2]}
	}
	w.ticketID = w.app.Create(tb, "Ticket", rows...)[0]
	w.contractID = w.app.Create(tb, "Contract", stack.Object{"text": "Terms"})[0]
	w.app.Create(tb, "Note", stack.Object{"text": "A refund was sent"})
	w.app.Create(tb, "Board", stack.Object{"text": "A refund was sent"})
	return w
})

var accountsMade atomic.Int64

// newAccounts signs users up, as anyone can.
func (w *world) newAccounts(tb testing.TB, n int) []stack.User {
	tb.Helper()
	var accounts []stack.User
	for range n {
		accounts = append(accounts, w.app.User(tb, "stranger-"+strconv.FormatInt(accountsMade.Add(1), 10)))
	}
	return accounts
}

// storePrivate stores a row that only its owner can read, until the test ends.
func (w *world) storePrivate(tb testing.TB, owner stack.User, class, text string) string {
	tb.Helper()
	id := w.app.Create(tb, class, stack.Object{"text": text, "ACL": stack.ReadableBy(owner.ID)})[0]
	tb.Cleanup(func() { harness.Check(tb, w.app.Master().Delete(background, class, id)) })
	return id
}

// distinctWords returns a text of that size in which no word of this or another row repeats.
func distinctWords(row, size int) string {
	var text strings.Builder
	for n := int64(0); text.Len() < size; n++ {
		fmt.Fprintf(&text, "%c%s ", 'a'+row, strconv.FormatInt(n, 36))
	}
	return text.String()
}

const site = `https://127.0.0.1:{$PORT} {
	tls %[1]q %[1]q
	%[2]s
}`

// policy leaves every limit at its default, but for the one that the flood of churn is about.
const policy = `
	mongo_uri %s
	client_key %s
	live_query_url %s
	reads direct
	%s
	agent ordinary {
		auth parse_session
		match {
			header ` + crowdHeader + ` *
		}
		rate_limit off
	}
	agent stranger {
		auth parse_session
	}
	agent connected {
		auth parse_login
	}
	class Contract {
		reads rest
	}
	class Note {
		text_search text
	}
	class Board {
		text_search text {
			max_rows 100
		}
	}`

// serve starts a Caddy that speaks HTTP/1.1, 2 and 3, and reaches Parse Server as app does.
func (w *world) serve(tb testing.TB, app *harness.App, options string, env ...string) *server {
	tb.Helper()
	body := fmt.Sprintf(policy, app.DatabaseURI, app.ClientKey, app.LiveQueryURL, options)
	caddy := harness.StartCaddy(tb, fmt.Sprintf(site, w.certificate, harness.Handler(app, body)), env...)
	return &server{Caddy: caddy, world: w, endpoint: fmt.Sprintf("https://127.0.0.1:%d/mcp", caddy.Port)}
}
