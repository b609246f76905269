package versions

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

const upgradeMongoDB = "upgrade to MongoDB 5.0 or later"

// check returns what the check command prints.
func check(t *testing.T, caddyfile string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "Caddyfile")
	harness.Check(t, os.WriteFile(path, []byte(caddyfile), 0o600))
	// Its findings are in the output, whatever its exit status.
	out, _ := harness.RunCaddy(t, []string{"PORT=8080"}, "parse-mcp", "check", "--config", path)
	return out
}

func wantText(t *testing.T, what, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%s lacks %q:\n%s", what, part, text)
		}
	}
}

func TestParseServer4OnMongoDB42(t *testing.T) {
	database := harness.NewMongo(t, stack.MongoOptions{Version: "4.2"})
	// The driver of this Parse Server does not know the option directConnection.
	uri := "mongodb://" + database.Addr + "/app"
	b := newBlog(t, harness.NewApp(t, stack.ParseOptions{Version: "4.10", DatabaseURI: uri}))
	caddy := b.serve(t, "mongo_uri "+uri)
	ann := as(caddy, b.ann.SessionToken)

	testReads(t, ann)
	refused := ann.Call(t, "aggregate", join)
	refused.WantError(t, "unavailable")
	wantText(t, "the error", refused.Text, "needs MongoDB 5.0")
	wantText(t, "the log", caddy.Log(), upgradeMongoDB, "tested on Parse Server 5.6 to 9")
	wantText(t, "check", check(t, b.caddyfile("mongo_uri "+uri)),
		upgradeMongoDB, "Parse Server 4.10 is older than 5.6", "Upgrade to Parse Server 5.6")
}

func TestGroupingOnMongoDB42(t *testing.T) {
	database := harness.NewMongo(t, stack.MongoOptions{Version: "4.2"})
	b := newBlog(t, harness.NewApp(t, stack.ParseOptions{Version: oldest.parse, DatabaseURI: database.URI("app")}))
	caddy := b.serve(t, "mongo_uri "+b.DatabaseURI)
	testReads(t, as(caddy, b.ann.SessionToken))
	wantText(t, "the log", caddy.Log(), upgradeMongoDB)
}

// failAggregates makes MongoDB answer our aggregate commands, change streams among them, with an error.
func failAggregates(t *testing.T, database *stack.Mongo, code int) {
	t.Helper()
	client, err := mongo.Connect(options.Client().ApplyURI(database.URI("admin")))
	harness.Check(t, err)
	defer func() { _ = client.Disconnect(t.Context()) }()
	harness.Check(t, client.Database("admin").RunCommand(t.Context(), bson.D{
		{Key: "configureFailPoint", Value: "failCommand"},
		{Key: "mode", Value: "alwaysOn"},
		{Key: "data", Value: bson.M{"failCommands": bson.A{"aggregate"}, "errorCode": code, "appName": "parse_mcp"}},
	}).Err())
}

// DocumentDB cannot be installed, so MongoDB is made to refuse what it does.
func TestADatabaseThatOnlyResemblesMongoDB(t *testing.T) {
	// Its own code for a missing feature, 303, makes MongoDB close the connection.
	const notSupported, changeStreamsAreOff = 115, 136
	flags := []string{"--setParameter", "enableTestCommands=1"}
	database := harness.NewMongo(t, stack.MongoOptions{ReplicaSet: true, Flags: flags})
	b := newBlog(t, harness.NewApp(t, stack.ParseOptions{DatabaseURI: database.URI("app")}))
	withDatabase := "mongo_uri " + b.DatabaseURI

	t.Run("pipelines", func(t *testing.T) {
		failAggregates(t, database, notSupported)
		caddy := b.serve(t, withDatabase)
		ann := as(caddy, b.ann.SessionToken)
		testGrouping(t, ann)
		wantText(t, "the log", caddy.Log(), "DocumentDB", upgradeMongoDB)
		refused := ann.Call(t, "aggregate", join)
		refused.WantError(t, "unavailable")
		wantText(t, "the error", refused.Text, "needs MongoDB 5.0")
		wantText(t, "check", check(t, b.caddyfile(withDatabase)), "DocumentDB", "Upgrade to MongoDB 5.0")
	})

	t.Run("change streams", func(t *testing.T) {
		failAggregates(t, database, changeStreamsAreOff)
		caddy := b.serve(t, withDatabase+"\nclass Author {\ntext_search name {\nindex embedded\n}\n}")
		ann := as(caddy, b.ann.SessionToken)
		b.Create(t, "Author", stack.Object{"name": "Zed"})
		harness.Eventually(t, "a search to find the new row", func() bool {
			found := ann.Call(t, "atlas_text_search", `{"class_name": "Author", "query": "Zed"}`)
			return gjson.Get(found.Text, "results.#").Int() == 1
		})
		wantText(t, "the log", caddy.Log(), "error 136", "modifyChangeStreams")
	})
}
