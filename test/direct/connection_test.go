package direct

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/security"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

const password = "HUSH-sample"

func createUser(t *testing.T, db *mongo.Database, name, role string) {
	t.Helper()
	command := bson.D{
		{Key: "createUser", Value: name}, {Key: "pwd", Value: password}, {Key: "roles", Value: bson.A{role}},
	}
	harness.Check(t, db.RunCommand(t.Context(), command).Err())
}

// One server with access control serves every case, since the last of them stops it.
func TestAReadOnlyUserAndNoMasterKey(t *testing.T) {
	server := harness.NewMongo(t, stack.MongoOptions{Flags: []string{"--auth"}})
	uri := func(user, password, db string) string {
		return strings.Replace(server.URI(db), "//", "//"+user+":"+password+"@", 1)
	}
	createUser(t, database(t, server.URI("admin")), "root", "root")
	rootURI := uri("root", password, "shop") + "&authSource=admin"
	createUser(t, database(t, rootURI), "reader", "read")
	prefixed := map[string]any{"collectionPrefix": "px_"}
	app := harness.NewApp(t, stack.ParseOptions{DatabaseURI: rootURI, Extra: prefixed})
	ann := app.User(t, "ann")
	app.Role(t, stack.Role{Name: "org_a", Users: []string{ann.ID}})
	parts := stack.AddRelation("Item", "a2", "b1")
	app.Create(t, "Item",
		stack.Object{"objectId": "a1", "org": "a", "owner": ann.Pointer(), "parts": parts},
		stack.Object{"objectId": "a2", "org": "a"},
		stack.Object{"objectId": "b1", "org": "b"},
	)

	var handlers []string
	for path, options := range map[string]string{
		"good":     uri("reader", password, "shop") + "\ncollection_prefix px_",
		"password": uri("reader", password+"x", "shop") + "\ncollection_prefix px_",
		"rights":   uri("reader", password, "other") + "&authSource=shop",
		"prefix":   uri("reader", password, "shop"),
		"master":   uri("reader", password, "shop") + "\nmaster_key " + app.MasterKey,
	} {
		handlers = append(handlers, fmt.Sprintf(`parse_mcp /%s {
			server_url %s
			app_id %s
			mongo_uri %s
			reads direct
			cache_ttl 1h
			agent users {
				auth parse_session
				tenant_from_role org_
			}
			class Item {
				tenant_scope org
			}
		}`, path, app.URL, app.AppID, options))
	}
	caddy := harness.StartCaddy(t, harness.Site(handlers...))
	at := func(path string) harness.Caller {
		return harness.Caller{URL: caddy.URL + "/" + path, Token: ann.SessionToken}
	}
	const items = `{"class_name": "Item", "include": "owner"}`

	wantIDs(t, at("good"), items, "a1 a2")
	wantIDs(t, at("good"), `{"class_name": "Item", "where": {"$relatedTo": {"object": "Item$a1", "key": "parts"}}}`,
		"a2")
	schema := at("good").Call(t, "get_schema", `{"class_name": "Item"}`)
	if schema.IsError || !strings.Contains(schema.Text, "parts") {
		t.Errorf("get_schema: %s", schema.Text)
	}

	for path, cause := range map[string]string{
		"password": "did not accept the sign-in",
		"rights":   "the read role",
		"prefix":   "lacks class _User",
	} {
		if status := at(path).RPC(t, "tools/list", nil).Status; status != http.StatusServiceUnavailable {
			t.Errorf("wrong %s: HTTP %d, want 503", path, status)
		}
		harness.Eventually(t, "the log to say "+cause, func() bool { return strings.Contains(caddy.Log(), cause) })
	}
	// Here the schema comes from Parse Server, and the rows would silently be none.
	at("master").Call(t, "query_class", items).WantError(t, "unavailable")

	server.Kill()
	at("good").Call(t, "query_class", items).WantError(t, "unavailable")
	at("good").Call(t, "count_objects", `{"class_name": "Item"}`).WantError(t, "unavailable")
	if log := caddy.Log(); strings.Contains(log, password) || strings.Contains(log, "mongodb://") {
		t.Errorf("the log shows the URI:\n%s", log)
	}
}

// operations counts what the server is running on a collection.
func operations(t *testing.T, db *mongo.Database, collection, kind string) int {
	t.Helper()
	var reply struct{ Inprog []bson.Raw }
	command := bson.D{
		{Key: "currentOp", Value: 1}, {Key: "ns", Value: db.Name() + "." + collection}, {Key: "op", Value: kind},
	}
	harness.Check(t, db.Client().Database("admin").RunCommand(t.Context(), command).Decode(&reply))
	return len(reply.Inprog)
}

// slowQuery has a pattern that a caller would be refused.
func slowQuery(t *testing.T, client *mongodb.Client, pattern string) security.Query {
	t.Helper()
	q := masterQuery(t, client, "Slow", `{"text": {"$regex": "a"}}`)
	condition, _ := q.Where.(security.Condition)
	condition.Values = []security.Value{security.Regex{Pattern: pattern}}
	q.Where = condition
	return q
}

func TestCancellationAndDeadlinesEndTheOperationOnTheServer(t *testing.T) {
	app := harness.SharedApp(t)
	app.CreateClass(t, stack.Class{Name: "Slow", Fields: stack.Fields{"text": stack.String}})
	db := database(t, app.DatabaseURI)
	rows := make([]bson.M, 20_000)
	for i := range rows {
		// The first rows match a pattern ending in b at once. The others take minutes to fail.
		rows[i] = bson.M{"_id": fmt.Sprintf("%05d", i), "text": strings.Repeat("a", 300)}
		if i < 1100 {
			rows[i]["text"] = "aaab"
		}
	}
	_, err := db.Collection("Slow").InsertMany(t.Context(), rows)
	harness.Check(t, err)
	client := connect(t, app.DatabaseURI)
	reader := client.Reader((*security.View).CheckDirect)
	none := slowQuery(t, client, "a.{0,15}.{0,15}.{0,5}[cd]")
	some := slowQuery(t, client, "a.{0,15}.{0,15}.{0,5}[bc]")
	all := func(security.Row) bool { return true }
	reads := map[string]func(context.Context) error{
		"query":   func(ctx context.Context) error { return reader.Find(ctx, none, all) },
		"getmore": func(ctx context.Context) error { return reader.Find(ctx, some, all) },
		"command": func(ctx context.Context) error {
			_, err := reader.Count(ctx, none.View, none.Where)
			return err
		},
	}
	for kind, read := range reads {
		ended := func(err error, want security.Code) {
			t.Helper()
			if err == nil || security.AsError(err).Code != want {
				t.Errorf("%s: got %v, want %s", kind, err, want)
			}
			harness.Eventually(t, "the "+kind+" to end", func() bool { return operations(t, db, "Slow", kind) == 0 })
		}
		ctx, cancel := context.WithCancel(t.Context())
		done := make(chan error, 1)
		go func() { done <- read(ctx) }()
		harness.Eventually(t, "the "+kind+" to start", func() bool { return operations(t, db, "Slow", kind) == 1 })
		cancel()
		ended(<-done, security.Cancelled)

		ctx, cancel = context.WithTimeout(t.Context(), 300*time.Millisecond)
		ended(read(ctx), security.Timeout)
		cancel()
	}
}

func TestOneRoundTripWithTheDeadlineAndClosingMidway(t *testing.T) {
	app := harness.SharedApp(t)
	app.Create(t, "Page", stack.Object{"objectId": "first", "next": stack.Pointer("Page", "first")})
	db := database(t, app.DatabaseURI)
	rows := make([]bson.M, 2499)
	for i := range rows {
		rows[i] = bson.M{"_id": fmt.Sprint(i), "_p_next": "Page$first"}
	}
	_, err := db.Collection("Page").InsertMany(t.Context(), rows)
	harness.Check(t, err)
	client := connect(t, app.DatabaseURI)
	reader := client.Reader((*security.View).CheckDirect)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()

	page := masterQuery(t, client, "Page", "")
	page.Limit = 1001
	harness.Check(t, db.RunCommand(ctx, bson.M{"profile": 2}).Err())
	harness.Check(t, reader.Find(ctx, page, func(security.Row) bool { return true }))
	harness.Check(t, db.RunCommand(ctx, bson.M{"profile": 0}).Err())
	var sent []struct {
		Command struct {
			MaxTimeMS int64 `bson:"maxTimeMS"`
		}
	}
	profile, err := db.Collection("system.profile").Find(ctx, bson.M{"ns": db.Name() + ".Page"})
	harness.Check(t, err)
	harness.Check(t, profile.All(ctx, &sent))
	if len(sent) != 1 || sent[0].Command.MaxTimeMS <= 0 {
		t.Errorf("a page sent %+v, want one command with a deadline", sent)
	}

	included := 0
	harness.Check(t, reader.Find(ctx, masterQuery(t, client, "Page", "", "next"), func(row security.Row) bool {
		client.Close()
		included += strings.Count(string(row), `"__type":"Object"`)
		return true
	}))
	count, err := reader.Count(ctx, page.View, nil)
	if included != 2500 || count != 2500 || err != nil {
		t.Errorf("after Close: %d rows included and %d counted (%v), want 2500", included, count, err)
	}
	harness.Eventually(t, "the connections to close", func() bool {
		var reply struct{ Inprog []bson.Raw }
		command := bson.D{
			{Key: "currentOp", Value: 1}, {Key: "$all", Value: true}, {Key: "appName", Value: "parse_mcp"},
		}
		harness.Check(t, db.Client().Database("admin").RunCommand(t.Context(), command).Decode(&reply))
		return len(reply.Inprog) == 0
	})
}
