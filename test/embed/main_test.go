// Package embed tests the writing of vectors: the embed command and keep_fresh.
package embed

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// notes is a class of one test, whose title and body are embedded by a provider of its own.
type notes struct {
	*harness.App
	class    string
	provider *harness.Provider
	// database is the handler's options that name it.
	database string
}

func newNotes(t testing.TB, app *harness.App, rows ...stack.Object) *notes {
	n := &notes{App: app, class: strings.ReplaceAll(t.Name(), "/", "_"), provider: harness.NewProvider(t, "openai"), database: "mongo_uri " + app.DatabaseURI}
	app.CreateClass(t, stack.Class{Name: n.class, Fields: stack.Fields{"title": stack.String, "body": stack.String}})
	app.Create(t, n.class, rows...)
	return n
}

func note(id, body string) stack.Object { return stack.Object{"objectId": id, "body": body} }

func manyNotes(count int) (rows []stack.Object) {
	for i := range count {
		rows = append(rows, note(fmt.Sprintf("n%03d", i), fmt.Sprint("note ", i)))
	}
	return rows
}

const usualEmbed = "embed title body {\n into embedding\n embedder e\n keep_fresh\n}"

func (n *notes) caddyfile(model, embed string) string {
	return harness.Site(harness.Handler(n.App, fmt.Sprintf("%s\n%s\nagent users {\n auth parse_session\n}\nclass %s {\n%s\n}",
		n.database, n.provider.Option("e", model, "cost_per_million_tokens 100"), n.class, embed)))
}

func runEmbed(t *testing.T, caddyfile string, flags ...string) (string, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "Caddyfile")
	harness.Check(t, os.WriteFile(path, []byte(caddyfile), 0o600))
	return harness.RunCaddy(t, []string{"PORT=8642"}, append([]string{"parse-mcp", "embed", "--config", path}, flags...)...)
}

// embed runs the command, which must succeed and print a text.
func (n *notes) embed(t *testing.T, want string, flags ...string) string {
	t.Helper()
	out, err := runEmbed(t, n.caddyfile("m1", usualEmbed), flags...)
	if err != nil || !strings.Contains(out, want) {
		t.Fatalf("want %q, got %v and:\n%s", want, err, out)
	}
	return out
}

func wantFailure(t *testing.T, caddyfile, want string, flags ...string) {
	t.Helper()
	out, err := runEmbed(t, caddyfile, flags...)
	if err == nil || !strings.Contains(out, want) || strings.Contains(out, harness.ProviderKey) {
		t.Fatalf("want a failure with %q, got %v and:\n%s", want, err, out)
	}
}

func (n *notes) get(t *testing.T, id string) stack.Object {
	t.Helper()
	row, err := n.Master().Get(t.Context(), n.class, id)
	harness.Check(t, err)
	return row
}

func (n *notes) edit(t testing.TB, id string, changes stack.Object) {
	t.Helper()
	harness.Check(t, n.Master().Update(t.Context(), n.class, id, changes))
}

// holds reports whether Parse Server gives a row with the vector and digest of a text.
func (n *notes) holds(t *testing.T, id, text string) bool {
	t.Helper()
	row, sum := n.get(t, id), sha256.Sum256([]byte(text))
	vector, _ := row["embedding"].([]any)
	return row["embeddingDigest"] == hex.EncodeToString(sum[:])[:32] &&
		slices.EqualFunc(vector, harness.WordVector(text, harness.ProviderDimensions), func(got any, want float32) bool { return float32(got.(float64)) == want })
}

func (n *notes) embedded(t testing.TB) int {
	t.Helper()
	count, err := n.Master().Count(t.Context(), n.class, stack.Object{"embeddingDigest": stack.Object{"$exists": true}})
	harness.Check(t, err)
	return count
}

// sent returns the texts that the provider has been asked for.
func (n *notes) sent() (texts []string) {
	for _, request := range n.provider.Requests() {
		texts = append(texts, request.Texts...)
	}
	return texts
}

func database(t *testing.T, uri string) *mongo.Database {
	client, err := mongo.Connect(options.Client().ApplyURI(uri))
	harness.Check(t, err)
	t.Cleanup(func() { _ = client.Disconnect(context.Background()) })
	name, err := mongodb.DatabaseOf(uri)
	harness.Check(t, err)
	return client.Database(name)
}
