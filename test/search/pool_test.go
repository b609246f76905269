package search

import (
	"net/http"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// appName is how the product's connections are known to MongoDB.
const appName = "parse_mcp"

// pools counts the product's pools. Each keeps one hello waiting on the server, to monitor it.
func pools(t *testing.T, admin *mongo.Database) int {
	t.Helper()
	cursor, err := admin.Aggregate(t.Context(), bson.A{
		bson.M{"$currentOp": bson.M{"allUsers": true}},
		bson.M{"$match": bson.M{"appName": appName, "command.maxAwaitTimeMS": bson.M{"$exists": true}}},
	})
	harness.Check(t, err)
	var monitors []bson.Raw
	harness.Check(t, cursor.All(t.Context(), &monitors))
	return len(monitors)
}

// holdChangeStreams returns once that many streams each hold a connection, which they keep for a minute.
func holdChangeStreams(t *testing.T, admin *mongo.Database, streams int64) {
	t.Helper()
	hold := bson.M{
		"failCommands":    bson.A{"getMore"},
		"appName":         appName,
		"blockConnection": true,
		"blockTimeMS":     60_000,
	}
	before, err := admin.RunCommand(t.Context(), bson.D{
		{Key: "configureFailPoint", Value: "failCommand"},
		{Key: "mode", Value: "alwaysOn"},
		{Key: "data", Value: hold},
	}).Raw()
	harness.Check(t, err)
	err = admin.RunCommand(t.Context(), bson.D{
		{Key: "waitForFailPoint", Value: "failCommand"},
		{Key: "timesEntered", Value: before.Lookup("count").AsInt64() + streams},
		{Key: "maxTimeMS", Value: 20_000},
	}).Err()
	if err != nil {
		t.Fatalf("%d change streams never had a connection each: %v", streams, err)
	}
}

func TestReadsIndexesAndVectorJobsShareOnePool(t *testing.T) {
	flags := []string{"--setParameter", "enableTestCommands=1"}
	mongod := harness.NewMongo(t, stack.MongoOptions{ReplicaSet: true, Flags: flags})
	admin := connect(t, mongod).Client().Database("admin")
	app := harness.NewApp(t, stack.ParseOptions{DatabaseURI: mongod.URI(database)})

	// Each class has two indexes, and reads have one connection.
	classes := []string{"First", "Second"}
	config := "mongo_uri " + app.DatabaseURI + "&maxPoolSize=1\nreads direct\n" +
		harness.NewProvider(t, "openai").Option("words", "words-1") + agents
	for _, class := range classes {
		app.Create(t, class, row("one", "apple"))
		config += searchable(class, "index embedded", "hybrid")
	}
	app.Create(t, "Kept", stack.Object{"objectId": "one", "body": "apple"})
	config += strings.Replace(searchable("Kept", "index embedded"), "into embedding", "into embedding\nkeep_fresh", 1)
	caddy := harness.StartCaddy(t, harness.Site(harness.Handler(app, config)))
	operator := harness.Caller{URL: caddy.URL + "/mcp", Token: "operator"}
	readAndSearch := func() {
		t.Helper()
		harness.Eventually(t, "a vector to be written", func() bool {
			return search(t, operator, "Kept", "apple").ids() == "one"
		})
		for _, class := range classes {
			wantIDs(t, search(t, operator, class, "apple", `"k": 1`), "one")
			read := operator.Call(t, "query_class", `{"class_name": "`+class+`"}`)
			if read.IsError || !strings.Contains(read.Text, "apple") {
				t.Errorf("a read of %s gave %s", class, read.Text)
			}
		}
	}

	readAndSearch()
	harness.Eventually(t, "a pool's monitor", func() bool { return pools(t, admin) > 0 })
	if got := pools(t, admin); got != 1 {
		t.Errorf("there are %d pools", got)
	}

	// The indexes outlive a reload, and the pool that they first read through must not.
	harness.Check(t, caddy.Reload(t.Context(), harness.Site(harness.Handler(app, config+"max_scan_rows 1000\n"))))
	http.DefaultClient.CloseIdleConnections()
	readAndSearch()
	app.Create(t, "First", row("two", "plum"))
	harness.Eventually(t, "a row from after the reload", func() bool {
		return search(t, operator, "First", "plum", `"k": 1`).ids() == "two"
	})
	harness.Eventually(t, "the old pool to close", func() bool { return pools(t, admin) == 1 })

	// Kept has one stream for its index, and one for its vectors.
	holdChangeStreams(t, admin, int64(2*len(classes)+2))
	readAndSearch()
}
