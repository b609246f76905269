// Package writeback tests that what a result prints can be written again, against Parse Server on
// MongoDB and on PostgreSQL. It drives the agent as a library.
package writeback

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/agent/tools"
	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/security"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// jobClasses have no trigger, a beforeSave and an afterSave.
var jobClasses = []string{"Job", "CheckedJob", "LoggedJob"}

var jobFields = stack.Fields{
	"state":  stack.String,
	"cost":   stack.Number,
	"due":    stack.DateField,
	"slots":  stack.Array,
	"team":   stack.Array,
	"lines":  stack.Array,
	"tags":   stack.Array,
	"inbox":  stack.Array,
	"info":   stack.ObjectField,
	"place":  {Type: "GeoPoint"},
	"area":   {Type: "Polygon"},
	"blob":   {Type: "Bytes"},
	"doc":    {Type: "File"},
	"client": stack.PointerTo("Person"),
	"card":   stack.PointerTo("Card"),
	"crew":   stack.RelationTo("Person"),
}

// server is an app in which Ann can read the people u1 to u4, but not "private". Card is hidden.
type server struct {
	*harness.App
	ann stack.User
	// database is nil on PostgreSQL.
	database *mongo.Database
}

func newServer(tb testing.TB, databaseURI string) *server {
	cloud, err := filepath.Abs("testdata/cloud.js")
	harness.Check(tb, err)
	s := &server{App: harness.NewApp(tb, stack.ParseOptions{Cloud: cloud, DatabaseURI: databaseURI})}
	s.ann = s.User(tb, "ann")
	s.CreateClass(tb, stack.Class{Name: "Person", Fields: stack.Fields{"name": stack.String}})
	s.CreateClass(tb, stack.Class{Name: "Card"})
	for _, class := range append([]string{"MaskedJob"}, jobClasses...) {
		s.CreateClass(tb, stack.Class{Name: class, Fields: maps.Clone(jobFields)})
	}
	for _, id := range []string{"u1", "u2", "u3", "u4"} {
		s.Create(tb, "Person", stack.Object{"objectId": id, "name": id})
	}
	s.Create(tb, "Person", stack.Object{"objectId": "private", "ACL": stack.ACL{}})
	s.Create(tb, "Card", stack.Object{"objectId": "c1"}, stack.Object{"objectId": "c2"})
	return s
}

var onMongoDB = harness.Shared(func(tb testing.TB) *server {
	s := newServer(tb, "")
	client, err := mongo.Connect(options.Client().ApplyURI(s.DatabaseURI))
	harness.Check(tb, err)
	tb.Cleanup(func() { _ = client.Disconnect(context.Background()) })
	name, err := mongodb.DatabaseOf(s.DatabaseURI)
	harness.Check(tb, err)
	s.database = client.Database(name)
	return s
})

var onPostgreSQL = harness.Shared(func(tb testing.TB) *server { return newServer(tb, harness.NewPostgres(tb).URI) })

// deployment is Ann's agent on one server.
type deployment struct {
	*server
	agent       *agent.Agent
	hasMongoURI bool
}

func deploy(t *testing.T, s *server, mongoURI string) deployment {
	describe := security.Method{Name: "describe", Permission: "readonly"}
	typed := security.Method{Name: "typed", Function: "describe", Permission: "readonly", Params: []security.Param{
		{Name: "n", Type: "number"}, {Name: "at", Type: "date"}, {Name: "extra", Type: "object"},
	}}
	policy := security.Policy{Classes: map[string]security.ClassPolicy{
		"Card":   {Hidden: security.HideAlways},
		"Person": {Methods: []security.Method{describe, typed}},
		"Inbox":  {Fields: []string{"state"}, WritableFields: []string{"state", "inbox"}},
	}}
	if mongoURI != "" {
		policy.Classes["Job"] = security.ClassPolicy{Reads: security.ReadsDirect}
	}
	app, err := agent.NewApp(agent.Config{
		ServerURL: s.URL,
		AppID:     s.AppID,
		MasterKey: s.MasterKey,
		MongoURI:  mongoURI,
		Tools:     tools.Builtin(),
		Logger:    slog.New(slog.DiscardHandler),
		Allow:     []agent.Switch{agent.WriteTools, agent.RawCRUD},
		Policy:    policy,
		RateLimit: agent.RateLimit{Off: true},
	})
	harness.Check(t, err)
	t.Cleanup(func() { harness.Check(t, app.Close()) })
	factory, err := app.Define(agent.Definition{Name: "user", Permissions: agent.Write})
	harness.Check(t, err)
	ann, err := factory.Admit(t.Context(), agent.Caller{Scope: agent.SessionScope(s.ann.SessionToken)})
	harness.Check(t, err)
	return deployment{server: s, agent: ann, hasMongoURI: mongoURI != ""}
}

func eachOnMongoDB(t *testing.T, test func(*testing.T, deployment)) {
	t.Run("mongo_uri", func(t *testing.T) { test(t, deploy(t, onMongoDB(t), onMongoDB(t).DatabaseURI)) })
	t.Run("REST", func(t *testing.T) { test(t, deploy(t, onMongoDB(t), "")) })
}

func eachDeployment(t *testing.T, test func(*testing.T, deployment)) {
	eachOnMongoDB(t, test)
	t.Run("PostgreSQL", func(t *testing.T) { test(t, deploy(t, onPostgreSQL(t), "")) })
}

func (d deployment) call(t *testing.T, tool, args string) (gjson.Result, error) {
	result, err := d.agent.Execute(t.Context(), agent.Request{Tool: tool, Arguments: json.RawMessage(args)})
	return gjson.ParseBytes(result), err
}

func (d deployment) succeed(t *testing.T, tool, args string) gjson.Result {
	t.Helper()
	result, err := d.call(t, tool, args)
	if err != nil {
		t.Fatalf("%s %s: %v", tool, args, err)
	}
	return result
}

func updating(class, id, data string) string {
	return fmt.Sprintf(`{"class_name": %q, "object_id": %q, "data": %s}`, class, id, data)
}

func (d deployment) read(t *testing.T, class, id, include string) gjson.Result {
	t.Helper()
	args := fmt.Sprintf(`{"class_name": %q, "object_id": %q, "include": %q}`, class, id, include)
	return d.succeed(t, "get_object", args).Get("object")
}

// seed saves a row that is given in Parse's JSON.
func (s *server) seed(t *testing.T, class, row string) string {
	t.Helper()
	var reply struct{ ObjectID string }
	harness.Check(t, s.Master().Do(t.Context(), http.MethodPost, "/classes/"+class, json.RawMessage(row), &reply))
	return reply.ObjectID
}

// stored returns a row's own columns: from MongoDB as BSON with every type spelled out, in the stored
// order of keys, and from PostgreSQL as Parse Server gives them.
func (s *server) stored(t *testing.T, class, id string) map[string]string {
	t.Helper()
	columns := map[string]string{}
	if s.database == nil {
		var reply json.RawMessage
		harness.Check(t, s.Master().Do(t.Context(), http.MethodGet, "/classes/"+class+"/"+id, nil, &reply))
		for key, value := range gjson.ParseBytes(reply).ForEach {
			if _, isOwn := jobFields[key.Str]; isOwn {
				columns[key.Str] = value.Raw
			}
		}
		return columns
	}
	row, err := s.database.Collection(class).FindOne(t.Context(), bson.M{"_id": id}).Raw()
	harness.Check(t, err)
	elements, err := row.Elements()
	harness.Check(t, err)
	for _, element := range elements {
		if _, isOwn := jobFields[strings.TrimPrefix(element.Key(), "_p_")]; isOwn {
			columns[element.Key()] = element.Value().String()
		}
	}
	return columns
}

// wantStored compares a row with one that Parse Server makes from JSON.
func (s *server) wantStored(t *testing.T, class, id, row, after string) {
	t.Helper()
	wantColumns(t, s.stored(t, class, id), s.stored(t, class, s.seed(t, class, row)), after)
}

func wantColumns(t *testing.T, got, want map[string]string, after string) {
	t.Helper()
	all := maps.Clone(got)
	maps.Copy(all, want)
	for column := range all {
		if got[column] != want[column] {
			t.Errorf("after %s\n%s is %s\n   want %s", after, column, got[column], want[column])
		}
	}
}

// wantRefused checks that an update fails with these words, and changes nothing.
func (d deployment) wantRefused(t *testing.T, class, id, data, says string) {
	t.Helper()
	before := d.stored(t, class, id)
	_, err := d.call(t, "update_object", updating(class, id, data))
	if err == nil || !strings.Contains(err.Error(), says) {
		t.Errorf("%s in %s gave %v, and not %q", data, class, err, says)
	}
	wantColumns(t, d.stored(t, class, id), before, data)
}

// expand spells out the short forms of the tests' JSON. @1 is a Date and #1 its text, &u1 a pointer
// to a Person and !c1 one to a Card.
var expand = func() func(string) string {
	var pairs []string
	for _, n := range []string{"1", "2", "3", "4"} {
		iso := `"2025-06-0` + n + `T09:30:00.123Z"`
		pairs = append(pairs, "@"+n, `{"__type":"Date","iso":`+iso+`}`, "#"+n, iso,
			"&u"+n, pointerTo("Person", "u"+n), "!c"+n, pointerTo("Card", "c"+n))
	}
	pairs = append(pairs, "&gone", pointerTo("Person", "gone"), "&private", pointerTo("Person", "private"),
		"!blank", `{"className":"Card","__redacted":true}`)
	return strings.NewReplacer(pairs...).Replace
}()

func pointerTo(class, id string) string {
	return fmt.Sprintf(`{"__type":"Pointer","className":%q,"objectId":%q}`, class, id)
}
