package pipelines

import (
	"encoding/json"
	"fmt"
	"math"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/agent/tools"
	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/security"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// jobs is an app whose lists and Objects hold dates and pointers. It has one caller for each origin
// that a pipeline's rows can have.
type jobs struct{ stored, throughParse *agent.Agent }

// deepLevels is how many lists and objects lie above the values of the class Tree.
const deepLevels = 14

var theJobs = harness.Shared(func(tb testing.TB) jobs {
	app := harness.NewApp(tb, stack.ParseOptions{})
	user := app.User(tb, "jo")
	seedJobs(tb, app, user)
	seedImported(tb, app)
	seedLoads(tb, app)
	admit := func(classes map[string]security.ClassPolicy) *agent.Agent {
		classes["Vault"] = security.ClassPolicy{Hidden: security.HideAlways}
		library, err := agent.NewApp(agent.Config{
			ServerURL: app.URL, AppID: app.AppID, MasterKey: app.MasterKey, MongoURI: app.DatabaseURI,
			Tools: tools.Builtin(), Policy: security.Policy{Classes: classes}, RateLimit: agent.RateLimit{Off: true},
			CacheTTL: time.Hour,
		})
		harness.Check(tb, err)
		tb.Cleanup(func() { _ = library.Close() })
		factory, err := library.Define(agent.Definition{Name: "jobs"})
		harness.Check(tb, err)
		caller, err := factory.Admit(tb.Context(), agent.Caller{Scope: agent.SessionScope(user.SessionToken)})
		harness.Check(tb, err)
		return caller
	}
	rest := security.ClassPolicy{Reads: security.ReadsREST}
	return jobs{
		stored:       admit(map[string]security.ClassPolicy{}),
		throughParse: admit(map[string]security.ClassPolicy{"Job": rest, "Person": rest, "Tree": rest}),
	}
})

func seedJobs(tb testing.TB, app *harness.App, user stack.User) {
	tb.Helper()
	type object = stack.Object
	june := func(day, hour int) object {
		return stack.Date(time.Date(2025, time.June, day, hour, 0, 0, 0, time.UTC))
	}
	person := func(id string) object { return stack.Pointer("Person", id) }
	vault := stack.Pointer("Vault", "v"+secret)
	app.Create(tb, "Vault", object{"objectId": "v" + secret})
	app.Create(tb, "Client", object{"objectId": "u1"})
	app.Create(tb, "Person",
		object{"objectId": "u1", "email": "a@example.com", "alias": "u2", "peers": []any{person("u2")}},
		object{"objectId": "u2", "email": "b@example.com", "alias": "u1"})
	app.Create(tb, "Job",
		object{
			"objectId": "j1", "state": "Late", "cost": 1, "due": june(14, 10), "lead": person("u1"),
			"slots": []any{june(14, 10), june(20, 9)}, "team": []any{person("u1"), person("u2")},
			"lines": []any{
				object{"at": june(14, 8), "sku": "a", "qty": 1, "by": []any{person("u2")}},
				object{"at": june(1, 8), "sku": "b", "qty": 5, "length": 7},
			},
			"info": object{
				"owner": person("u1"), "seen": june(14, 10), "ref-no": "x 1", "編號": 3, "by": user.Pointer(),
			},
			"vaults": []any{vault},
		},
		object{
			"objectId": "j2", "state": "open", "cost": 2, "due": june(15, 0), "lead": person("u1"),
			"slots": []any{june(13, 23), june(15, 0)}, "team": []any{person("u2")},
			"lines": []any{object{"at": june(13, 8), "sku": "a", "qty": 5}, object{"at": june(15, 8), "sku": "b"}},
			"info":  object{"owner": person("u2"), "seen": june(16, 0), "until": "2025-06-15"},
		},
		// Its values only look like those of the others.
		object{
			"objectId": "j3", "state": "a /late/i b", "cost": 4, "slots": []any{}, "lines": []any{},
			"team": []any{object{"objectId": "u1"}, stack.Pointer("Client", "u2")},
			"info": object{"owner": stack.Pointer("Client", "u1"), "seen": "soon"},
		},
		object{"objectId": "j4", "cost": 8, "info": object{"owner": "u1"}},
		object{"objectId": "closed", "cost": 99, "team": []any{person("u1")}, "due": june(14, 1), "ACL": stack.ACL{}},
	)
	added := object{"lines": object{"__op": "Add", "objects": []any{object{"at": june(30, 8), "sku": "c"}}}}
	harness.Check(tb, app.Master().Update(tb.Context(), "Job", "j3", added))

	var tree any = []any{
		object{"n": 1, "vault": vault, "sessionToken": secret, "at": june(14, 10), "none": object{}, "nil": nil},
		[]any{}, object{"n": 2, "who": person("u1"), "list": []any{1, []any{2}, object{"ACL": secret}}},
	}
	for range deepLevels / 2 {
		tree = []any{object{"before": []any{0}, "in": tree, "after": object{"k": true}}}
	}
	app.Create(tb, "Tree", object{"objectId": "t1", "root": tree})
	// MongoDB has sent its first batch of results when it meets the deep row.
	app.Create(tb, "Forest", object{"objectId": "f1", "root": make([]int, 150)}, object{"objectId": "f2", "root": tree})
	app.Create(tb, "Imported", object{"objectId": "i0", "amount": 1, "info": object{}})
}

// seedImported stores numbers that Parse Server cannot write.
func seedImported(tb testing.TB, app *harness.App) {
	tb.Helper()
	connection, err := mongo.Connect(options.Client().ApplyURI(app.DatabaseURI))
	harness.Check(tb, err)
	defer func() { _ = connection.Disconnect(tb.Context()) }()
	price, err := bson.ParseDecimal128("19.99")
	harness.Check(tb, err)
	amounts := map[string]any{
		"decimal": price, "double": 19.99, "big": int64(1234567890123456789), "next": int64(1234567890123456790),
		"endless": math.Inf(1),
	}
	address, err := url.Parse(app.DatabaseURI)
	harness.Check(tb, err)
	database := connection.Database(strings.TrimPrefix(address.Path, "/"))
	for id, amount := range amounts {
		row := bson.M{"_id": id, "amount": amount, "info": bson.M{"amount": amount}}
		_, err := database.Collection("Imported").InsertOne(tb.Context(), row)
		harness.Check(tb, err)
	}
}

// want checks the results of a pipeline, with rows from either origin.
func (j jobs) want(t *testing.T, class, stages, want string) {
	t.Helper()
	for origin, caller := range map[string]*agent.Agent{"stored": j.stored, "through Parse": j.throughParse} {
		got, err := aggregateAs(t, caller, class, stages)
		if err != nil || canonical([]byte(got)) != canonical([]byte(want)) {
			t.Errorf("%s (%s)\n got %s %v\nwant %s", stages, origin, got, err, want)
		}
	}
}

// wantIDs checks which rows a pipeline ends with. The ids are in order, with spaces between them.
func (j jobs) wantIDs(t *testing.T, class, stages, ids string) {
	t.Helper()
	rows := []map[string]string{}
	for id := range strings.FieldsSeq(ids) {
		rows = append(rows, map[string]string{"objectId": id})
	}
	want, err := json.Marshal(rows)
	harness.Check(t, err)
	j.want(t, class, stages+`, {"$project": {"objectId": 1}}, {"$sort": {"objectId": 1}}`, string(want))
}

func aggregateAs(t *testing.T, caller *agent.Agent, class, stages string) (string, error) {
	t.Helper()
	arguments := fmt.Sprintf(`{"class_name": %q, "pipeline": [%s]}`, class, stages)
	result, err := caller.Execute(t.Context(), agent.Request{Tool: "aggregate", Arguments: []byte(arguments)})
	return gjson.GetBytes(result, "results").Raw, err
}
