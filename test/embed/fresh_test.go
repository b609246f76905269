package embed

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func (n *notes) await(t *testing.T, id, text string) {
	t.Helper()
	harness.Eventually(t, "the vector of "+text, func() bool { return n.holds(t, id, text) })
}

func TestKeepFresh(t *testing.T) {
	replicaSet := harness.NewMongo(t, stack.MongoOptions{ReplicaSet: true})
	for name, app := range map[string]*harness.App{
		"Polling":  harness.SharedApp(t),
		"Streamed": harness.NewApp(t, stack.ParseOptions{DatabaseURI: replicaSet.URI("app")}),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			long := note("long", strings.Repeat("hush ", harness.ProviderMaxText))
			keepsFresh(t, newNotes(t, app, note("old", "from before"), long))
		})
	}
}

func keepsFresh(t *testing.T, n *notes) {
	caddy := harness.StartCaddy(t, n.caddyfile("m1", usualEmbed))
	logged := func(text string) {
		harness.Eventually(t, "the log to say "+text, func() bool { return strings.Contains(caddy.Log(), text) })
	}
	n.await(t, "old", "from before")
	logged(`only its start is embedded`)
	logged(`"object_id":"long"`)

	// Only a change of text is paid for.
	paid := len(n.sent())
	n.edit(t, "old", stack.Object{"views": 1})
	n.edit(t, "long", stack.Object{"views": 1})
	n.Create(t, n.class, note("new", "first"))
	n.await(t, "new", "first")
	n.edit(t, "new", stack.Object{"body": "second"})
	n.await(t, "new", "second")
	if sent := n.sent()[paid:]; !slices.Equal(sent, []string{"first", "second"}) {
		t.Errorf("the provider got %.20q", sent)
	}
	n.edit(t, "old", stack.Object{"body": nil})
	harness.Eventually(t, "the vector to go", func() bool { return n.get(t, "old")["embedding"] == nil })

	n.provider.Intercept(func(w http.ResponseWriter, _ harness.EmbedRequest) bool {
		w.Header().Set("Retry-After-Ms", "1")
		w.WriteHeader(http.StatusBadGateway)
		return true
	})
	n.edit(t, "new", stack.Object{"body": "in an outage"})
	logged("status 502")
	n.provider.Intercept(nil)
	n.await(t, "new", "in an outage")

	harness.Check(t, caddy.Reload(t.Context(), n.caddyfile("m2", usualEmbed)))
	harness.Eventually(t, "the new model", func() bool {
		meta := n.get(t, "new")["embeddingMeta"].(map[string]any)
		return meta["model"] == "m2"
	})
	if log := caddy.Log(); strings.Contains(log, "hush") || strings.Contains(log, harness.ProviderKey) {
		t.Errorf("the log has a text or the key:\n%s", log)
	}
	harness.Check(t, caddy.Stop())
}

func TestABurstPastTheQueueIsStillEmbedded(t *testing.T) {
	t.Parallel()
	const burst = 10_500
	n := newNotes(t, harness.SharedApp(t), note("a", "a"))
	harness.StartCaddy(t, n.caddyfile("m1", usualEmbed))
	n.await(t, "a", "a")
	rows := make([]bson.M, burst)
	for i, row := range manyNotes(burst) {
		rows[i] = bson.M{"_id": row.ID(), "body": row["body"]}
	}
	collection := database(t, n.DatabaseURI).Collection(n.class)
	_, err := collection.InsertMany(t.Context(), rows)
	harness.Check(t, err)
	_, err = collection.UpdateMany(t.Context(), bson.M{}, bson.M{"$currentDate": bson.M{"_updated_at": true}})
	harness.Check(t, err)
	harness.Eventually(t, "every vector", func() bool { return n.embedded(t) == burst+1 })
}

func TestOnlyTheWriteURINeedsToWrite(t *testing.T) {
	t.Parallel()
	const password = "HUSH-sample"
	server := harness.NewMongo(t, stack.MongoOptions{Flags: []string{"--auth"}})
	uri := func(user string) string {
		return strings.Replace(server.URI("app"), "//", "//"+user+":"+password+"@", 1)
	}
	createUser := func(at, name, role string) {
		command := bson.D{
			{Key: "createUser", Value: name},
			{Key: "pwd", Value: password},
			{Key: "roles", Value: bson.A{role}},
		}
		harness.Check(t, database(t, at).RunCommand(t.Context(), command).Err())
	}
	createUser(server.URI("admin"), "root", "root")
	root := uri("root") + "&authSource=admin"
	createUser(root, "reader", "read")
	createUser(root, "writer", "readWrite")
	app := harness.NewApp(t, stack.ParseOptions{DatabaseURI: root, Extra: map[string]any{"collectionPrefix": "px_"}})
	n := newNotes(t, app, note("a", "text"))

	readOnly := "collection_prefix px_\nmongo_uri " + uri("reader")
	n.database = readOnly
	wantFailure(t, n.caddyfile("m1", usualEmbed), "set mongo_write_uri to a user with the readWrite role")
	n.database = readOnly + "\nmongo_write_uri " + uri("nobody")
	wantFailure(t, n.caddyfile("m1", usualEmbed), "authSource in mongo_write_uri")
	if len(n.sent()) > 0 {
		t.Error("the provider was paid for a vector that could not be stored")
	}
	n.database = readOnly + "\nmongo_write_uri " + uri("writer")
	n.embed(t, "1 written")
	if !n.holds(t, "a", "text") {
		t.Errorf("the row is %v", n.get(t, "a"))
	}
}
