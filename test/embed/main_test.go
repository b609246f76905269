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

// notesIn takes a class as it is.
func notesIn(t testing.TB, app *harness.App, class string) *notes {
	provider := harness.NewProvider(t, "openai")
	return &notes{App: app, class: class, provider: provider, database: "mongo_uri " + app.DatabaseURI}
}

func newNotes(t testing.TB, app *harness.App, rows ...stack.Object) *notes {
	n := notesIn(t, app, strings.ReplaceAll(t.Name(), "/", "_"))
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
	return n.caddyfileWith(model, classBlock(n.class, embed))
}

func (n *notes) caddyfileWith(model, classes string) string {
	embedder := n.provider.Option("e", model, "cost_per_million_tokens 100")
	body := fmt.Sprintf("%s\n%s\nagent users {\n auth parse_session\n}\n%s", n.database, embedder, classes)
	return harness.Site(harness.Handler(n.App, body))
}

func classBlock(name, body string) string { return "class " + name + " {\n" + body + "\n}\n" }

func runEmbed(t *testing.T, caddyfile string, flags ...string) (string, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "Caddyfile")
	harness.Check(t, os.WriteFile(path, []byte(caddyfile), 0o600))
	args := append([]string{"parse-mcp", "embed", "--config", path}, flags...)
	return harness.RunCaddy(t, []string{"PORT=8642"}, args...)
}

// embed runs the command, which must succeed and print a text.
func (n *notes) embed(t *testing.T, want string, flags ...string) string {
	t.Helper()
	return wantSuccess(t, n.caddyfile("m1", usualEmbed), want, flags...)
}

func wantSuccess(t *testing.T, caddyfile, want string, flags ...string) string {
	t.Helper()
	out, err := runEmbed(t, caddyfile, flags...)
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
	row := n.get(t, id)
	sum := sha256.Sum256([]byte(text))
	vector, _ := row["embedding"].([]any)
	same := func(got any, want float32) bool { return float32(got.(float64)) == want }
	return row["embeddingDigest"] == hex.EncodeToString(sum[:])[:32] &&
		slices.EqualFunc(vector, harness.WordVector(text, harness.ProviderDimensions), same)
}

func (n *notes) embedded(t testing.TB) int {
	t.Helper()
	where := stack.Object{"embeddingDigest": stack.Object{"$exists": true}}
	count, err := n.Master().Count(t.Context(), n.class, where)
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
