// Package search tests semantic_search on the embedded index, and on a real mongod whose mongot
// is a stand-in. One table of cases runs on both.
package search

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

const (
	database = "library"
	// secret marks every value that ann must never see.
	secret = "SECRET"
)

const agents = `
	rate_limit off
	agent operator {
		auth token operator
		scope master
		permissions admin
		tenant_bypass
	}
	agent user {
		auth parse_session
		tenant_from_role org_
	}
`

// A backEnd is a Parse app, with the library's rows, on one kind of MongoDB.
type backEnd struct {
	app      *harness.App
	atlas    *harness.Atlas // nil on plain MongoDB
	db       *mongo.Database
	provider *harness.Provider
	// ann is in tenant a, bob in b, and both in both.
	ann, bob, both stack.User
	url            string
}

var (
	plain = harness.Shared(func(tb testing.TB) *backEnd { return newBackEnd(tb, harness.SharedMongo(tb), nil) })
	atlas = harness.Shared(func(tb testing.TB) *backEnd {
		server := harness.NewAtlas(tb)
		return newBackEnd(tb, server.Mongo, server)
	})
)

func onBoth(t *testing.T, test func(*testing.T, *backEnd)) {
	t.Run("embedded", func(t *testing.T) { test(t, plain(t)) })
	t.Run("atlas", func(t *testing.T) { test(t, atlas(t)) })
}

func newBackEnd(tb testing.TB, server *stack.Mongo, search *harness.Atlas) *backEnd {
	b := &backEnd{atlas: search, provider: harness.NewProvider(tb, "openai"), db: connect(tb, server)}
	b.app = harness.NewApp(tb, stack.ParseOptions{DatabaseURI: server.URI(database)})
	b.ann, b.bob, b.both = b.app.User(tb, "ann"), b.app.User(tb, "bob"), b.app.User(tb, "both")
	b.app.Role(tb, stack.Role{Name: "org_a", Users: []string{b.ann.ID, b.both.ID}})
	b.app.Role(tb, stack.Role{Name: "org_b", Users: []string{b.bob.ID, b.both.ID}})
	b.seedLibrary(tb)
	b.url = harness.Serve(tb, b.app, b.config(agents+libraryPolicy))
	return b
}

func connect(tb testing.TB, server *stack.Mongo) *mongo.Database {
	client, err := mongo.Connect(options.Client().ApplyURI(server.URI(database)))
	harness.Check(tb, err)
	tb.Cleanup(func() { _ = client.Disconnect(tb.Context()) })
	return client.Database(database)
}

// config returns the inside of a parse_mcp block.
func (b *backEnd) config(rest string) string {
	return "mongo_uri " + b.app.DatabaseURI + "\n" + b.provider.Option("words", "words-1") + rest
}

// searchable returns a class whose body is searched, with further lines for searchable.
func searchable(class string, lines ...string) string {
	return fmt.Sprintf("class %s {\nembed body {\ninto embedding\nembedder words\n}\nsearchable {\n%s\n}\n}\n", class,
		strings.Join(lines, "\n"))
}

// createIndex gives a class the index that it needs on Atlas.
func (b *backEnd) createIndex(tb testing.TB, class, similarity string, filterPaths ...string) {
	if b.atlas == nil {
		return
	}
	fields := fmt.Sprintf(`{"type": "vector", "path": "embedding", "numDimensions": %d, "similarity": %q}`,
		harness.ProviderDimensions, similarity)
	for _, path := range append(filterPaths, "_rperm") {
		fields += fmt.Sprintf(`, {"type": "filter", "path": %q}`, path)
	}
	b.atlas.CreateIndex(tb, database, class, "vectors", "vectorSearch", `{"fields": [`+fields+`]}`)
}

// multiply creates a row, and copies it in MongoDB, which is far quicker, until there are n.
func (b *backEnd) multiply(tb testing.TB, class string, original stack.Object, n int) {
	id := b.app.Create(tb, class, original)[0]
	cursor, err := b.db.Collection(class).Aggregate(tb.Context(), bson.A{
		bson.M{"$match": bson.M{"_id": id}},
		bson.M{"$set": bson.M{"_id": bson.M{"$range": bson.A{1, n}}}}, bson.M{"$unwind": "$_id"},
		bson.M{"$set": bson.M{"_id": bson.M{"$concat": bson.A{id, bson.M{"$toString": "$_id"}}}}},
		bson.M{"$merge": class},
	})
	harness.Check(tb, err)
	harness.Check(tb, cursor.Close(tb.Context()))
}

func (b *backEnd) as(token string) harness.Caller { return harness.Caller{URL: b.url, Token: token} }

func vectorOf(text string) []float32 { return harness.WordVector(text, harness.ProviderDimensions) }

// row returns one with a vector that the app wrote itself.
func row(id, body string) stack.Object {
	return stack.Object{"objectId": id, "body": body, "embedding": vectorOf(body)}
}

func with(object stack.Object, pairs ...any) stack.Object {
	for pair := range slices.Chunk(pairs, 2) {
		object[fmt.Sprint(pair[0])] = pair[1]
	}
	return object
}

type answer struct {
	Chunks []struct {
		ID, Content string
		Score       float64
		Metadata    struct {
			Index     int    `json:"chunk_index"`
			Count     int    `json:"chunk_count"`
			Truncated bool   `json:"chunks_truncated"`
			ObjectID  string `json:"object_id"`
		}
	}
	Documents       map[string]json.RawMessage
	Count           int
	BudgetTruncated bool `json:"budget_truncated"`
	BudgetDropped   int  `json:"budget_dropped"`
	Incomplete      string
	NotReranked     string `json:"not_reranked"`
}

// call takes further arguments as members of a JSON object.
func call(tb testing.TB, caller harness.Caller, class, query string, more ...string) harness.Result {
	tb.Helper()
	members := append([]string{fmt.Sprintf(`"class_name": %q, "query": %q`, class, query)}, more...)
	return caller.Call(tb, "semantic_search", "{"+strings.Join(members, ", ")+"}")
}

// search waits for an index that is still loading.
func search(tb testing.TB, caller harness.Caller, class, query string, more ...string) (found answer) {
	tb.Helper()
	var result harness.Result
	harness.Eventually(tb, "the index to load", func() bool {
		result = call(tb, caller, class, query, more...)
		return !result.IsError || !strings.Contains(result.Text, "still loading")
	})
	result.Decode(tb, &found)
	return found
}

// ids returns the documents in order.
func (a answer) ids() string {
	var ids []string
	for _, chunk := range a.Chunks {
		if chunk.Metadata.Index == 0 {
			ids = append(ids, chunk.Metadata.ObjectID)
		}
	}
	return strings.Join(ids, " ")
}

func wantIDs(tb testing.TB, found answer, want string) {
	tb.Helper()
	if found.ids() != want || found.Incomplete != "" {
		tb.Errorf("got rows %q (%s), want %q", found.ids(), found.Incomplete, want)
	}
}

func wantError(tb testing.TB, result harness.Result, code string, words ...string) {
	tb.Helper()
	if !result.IsError || result.Code != code || strings.Contains(result.Text, secret) {
		tb.Errorf("want error %s, got %q: %s", code, result.Code, result.Text)
	}
	for _, word := range words {
		if !strings.Contains(result.Text, word) {
			tb.Errorf("the error lacks %q: %s", word, result.Text)
		}
	}
}
