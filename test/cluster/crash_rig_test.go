package cluster

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

const crashOptions = `
	allow write_tools raw_crud bulk
	require_approval write
	undo_window 1h
	rate_limit off
	agent users {
		auth parse_session
		permissions write
	}
`

// A crashApp is a Parse Server that may be killed, with one class of counters.
type crashApp struct {
	*harness.App
	user     stack.User
	counters *mongo.Collection
}

var sharedCrashApp = harness.Shared(func(tb testing.TB) *crashApp {
	uri := harness.SharedMongo(tb).URI("crashes")
	a := &crashApp{App: harness.NewApp(tb, stack.ParseOptions{DatabaseURI: uri})}
	a.user = a.User(tb, "ann")
	a.CreateClass(tb, stack.Class{Name: "Counter", Fields: stack.Fields{"place": stack.Number, "n": stack.Number}})
	client, err := mongo.Connect(options.Client().ApplyURI(uri))
	harness.Check(tb, err)
	tb.Cleanup(func() { _ = client.Disconnect(context.Background()) })
	a.counters = client.Database("crashes").Collection("Counter")
	return a
})

// A rig is the nodes of one test, which a client tries in turn.
type rig struct {
	*crashApp
	rows      int
	caddyfile string
	nodes     []*harness.Caddy
	// valkey is nil where the journal is in Caddy's storage.
	valkey *stack.Valkey

	// serving is the index of the node that the client asks, and asked counts its approvals.
	serving, asked atomic.Int32
}

// newRig has one node read through Parse Server alone, and two with MongoDB beside it.
func newRig(t *testing.T, nodes, rows int, valkey *stack.Valkey) *rig {
	if valkey == nil {
		return newRigWith(t, nodes, rows, "")
	}
	r := newRigWith(t, nodes, rows, "store redis "+valkey.URL+"\n")
	r.valkey = valkey
	return r
}

// newRigWith takes further options of the handler.
func newRigWith(t *testing.T, nodes, rows int, more string) *rig {
	r := &rig{crashApp: sharedCrashApp(t), rows: rows}
	body := crashOptions + more
	if nodes > 1 {
		body += "mongo_uri " + r.DatabaseURI + "\n"
	}
	r.caddyfile = harness.Site(harness.Handler(r.App, body))
	for range nodes {
		node := harness.StartCaddy(t, r.caddyfile)
		awaitReadiness(t, node, http.StatusOK)
		r.nodes = append(r.nodes, node)
	}
	_, err := r.counters.DeleteMany(t.Context(), bson.D{})
	harness.Check(t, err)
	var stored []counter
	for place := range rows {
		made := time.Date(2025, 1, 1, 0, 0, place, 0, time.UTC)
		row := counter{ID: rand.Text()[:10], Place: place, N: firstValue(place), Created: made, Updated: made}
		stored = append(stored, row)
	}
	_, err = r.counters.InsertMany(t.Context(), stored)
	harness.Check(t, err)
	return r
}

func durableValkey(t *testing.T) *stack.Valkey {
	return harness.NewValkey(t, stack.ValkeyOptions{Flags: []string{"--appendonly", "yes", "--appendfsync", "always"}})
}

type counter struct {
	ID      string    `bson:"_id"`
	Place   int       `bson:"place"`
	N       any       `bson:"n,omitempty"`
	Created time.Time `bson:"_created_at"`
	Updated time.Time `bson:"_updated_at"`
}

// firstValue is an integer, a fraction or none.
func firstValue(place int) any {
	return []any{int32(place + 1), float64(place) + 0.5, nil}[place%3] //nolint:gosec // a place is small
}

func numberOf(value any) float64 {
	if whole, isWhole := value.(int32); isWhole {
		return float64(whole)
	}
	fraction, _ := value.(float64)
	return fraction
}

// increments returns how often the row was incremented.
func (c counter) increments() float64 { return numberOf(c.N) - numberOf(firstValue(c.Place)) }

func (r *rig) stored(t *testing.T) []counter {
	t.Helper()
	cursor, err := r.counters.Find(t.Context(), bson.D{})
	harness.Check(t, err)
	var rows []counter
	harness.Check(t, cursor.All(t.Context(), &rows))
	return rows
}

// writtenSince counts the rows that Parse Server has saved since then.
func (r *rig) writtenSince(ctx context.Context, since time.Time) int {
	count, _ := r.counters.CountDocuments(ctx, bson.M{"_updated_at": bson.M{"$gte": since}})
	return int(count)
}

func incrementAll(key string) string {
	return fmt.Sprintf(`{"class_name":"Counter","where":{"place":{"$gte":0}},`+
		`"data":{"n":{"__op":"Increment","amount":1}},"idempotency_key":%q}`, key)
}

// call approves if it is asked.
func (r *rig) call(ctx context.Context, node int, tool, args string) (gjson.Result, error) {
	caller := stateless(at(r.nodes[node], harness.Caller{Token: r.user.SessionToken}), tool)
	got, err := send(ctx, caller, http.MethodPost, callBody(tool, args, statelessMeta), nil)
	if state := gjson.GetBytes(got.result, "requestState"); state.Exists() {
		r.asked.Add(1)
		answer := `,"requestState":` + state.Raw + `,"inputResponses":{"approval":{"action":"accept"}}`
		got, err = send(ctx, caller, http.MethodPost, callBody(tool, args, answer+statelessMeta), nil)
	}
	text, err := textOf(got, err)
	return gjson.Parse(text), err
}

type counts struct{ Matched, Changed, Skipped, Failed, Unknown int }

func countsOf(t *testing.T, report gjson.Result) counts {
	t.Helper()
	var c counts
	harness.Check(t, json.Unmarshal([]byte(report.Raw), &c))
	return c
}

// finish repeats a call, on one node after another, until its change is done.
func (r *rig) finish(t *testing.T, tool, args string) gjson.Result {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	for {
		report, err := r.call(ctx, int(r.serving.Load()), tool, args)
		if report.Get("status").Str == "done" {
			return report
		}
		if ctx.Err() != nil {
			t.Fatalf("%s never finished: %s, %v", tool, report.Raw, err)
		}
		r.serving.Store((r.serving.Load() + 1) % int32(len(r.nodes))) //nolint:gosec // one or two
		time.Sleep(250 * time.Millisecond)
	}
}
