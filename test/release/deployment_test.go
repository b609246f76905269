package release

import (
	"bytes"
	"context"
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// These are as in deployment.caddyfile.
const (
	inStorage  = "storage"
	inStore    = "store"
	withSecret = "secret"

	adminToken   = "admin-token-of-the-fixtures"
	limitedToken = "limited-token-of-the-fixtures"
)

// sessionSeconds makes Parse sessions outlast all that is sealed around them.
const sessionSeconds = 200 * 365 * 24 * 60 * 60

var handlers = []string{inStorage, inStore, withSecret}

// A deployment is one build of Caddy and all the places in which it keeps something.
type deployment struct {
	binary    string
	caddyfile string
	storage   string
	database  *mongo.Database
	valkey    *stack.Valkey
	store     *redis.Client
	provider  *harness.Provider

	app   *harness.App
	caddy *harness.Caddy
}

// newDeployment starts the empty databases. Parse Server and Caddy follow, once those are filled.
func newDeployment(t *testing.T, binary, caddyfile string) *deployment {
	t.Helper()
	client, err := mongo.Connect(options.Client().ApplyURI(harness.SharedMongo(t).URI("admin")))
	harness.Check(t, err)
	d := &deployment{
		binary:    binary,
		caddyfile: caddyfile,
		storage:   t.TempDir(),
		database:  client.Database("app_" + rand.Text()),
		valkey:    harness.NewValkey(t, stack.ValkeyOptions{}),
		provider:  harness.NewProvider(t, "openai"),
	}
	d.store = d.valkey.Client()
	t.Cleanup(func() {
		_ = client.Disconnect(context.Background())
		_ = d.store.Close()
	})
	return d
}

func (d *deployment) startParse(t *testing.T) {
	t.Helper()
	d.app = harness.NewApp(t, stack.ParseOptions{
		DatabaseURI: harness.SharedMongo(t).URI(d.database.Name()),
		Extra:       stack.Object{"sessionLength": sessionSeconds},
	})
}

func (d *deployment) startCaddy(t *testing.T) {
	t.Helper()
	d.caddy = harness.StartCaddyBinary(t, d.binary, string(readFile(t, d.caddyfile)), d.env()...)
}

func (d *deployment) env() []string {
	return []string{
		"STORAGE=" + d.storage,
		"PARSE_URL=" + d.app.URL,
		"MASTER_KEY=" + d.app.MasterKey,
		"MONGO_URI=" + d.app.DatabaseURI,
		"STORE_URL=" + d.valkey.URL,
		"EMBEDDER_URL=" + d.provider.URL,
		"EMBEDDER_KEY=" + harness.ProviderKey,
	}
}

func (d *deployment) caller(handler, token string) harness.Caller {
	return harness.Caller{URL: d.caddy.URL + "/" + handler, Token: token}
}

// embed runs the embed command, and returns how many texts it sent to the provider.
func (d *deployment) embed(t *testing.T, model string) int {
	t.Helper()
	before := len(d.provider.Requests())
	env := append(d.env(), "PORT=8642", "EMBEDDER_MODEL="+model)
	run(t, d.binary, env, "parse-mcp", "embed", "--config", d.caddyfile, "--adapter", "caddyfile", "--name", inStorage)
	sent := 0
	for _, request := range d.provider.Requests()[before:] {
		sent += len(request.Texts)
	}
	return sent
}

// run runs a Caddy command that must succeed, and returns its standard output.
func run(t *testing.T, binary string, env []string, args ...string) []byte {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), binary, args...)
	cmd.Env = slices.Concat(stack.CaddyEnv(t.TempDir()), []string{harness.QuickRaceExit}, env)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("caddy %s: %v\n%s%s", strings.Join(args, " "), err, out, stack.Tail(stderr.String()))
	}
	return out
}

// save writes all that the deployment keeps into a folder.
func (d *deployment) save(t *testing.T, folder string) {
	t.Helper()
	ours := os.DirFS(filepath.Join(d.storage, "parse_mcp"))
	harness.Check(t, os.CopyFS(filepath.Join(folder, storageFolder, "parse_mcp"), ours))
	d.saveDatabase(t, filepath.Join(folder, databaseFolder))
	writeJSON(t, d.storeEntries(t), folder, storeFile)
}

// restore is the reverse of save.
func (d *deployment) restore(t *testing.T, folder string) {
	t.Helper()
	harness.Check(t, os.CopyFS(d.storage, os.DirFS(filepath.Join(folder, storageFolder))))
	d.restoreDatabase(t, filepath.Join(folder, databaseFolder))
	for key, entry := range readJSON[map[string]storeEntry](t, folder, storeFile) {
		if entry.Members == nil {
			harness.Check(t, d.store.Set(t.Context(), key, entry.Value, time.Hour).Err())
			continue
		}
		harness.Check(t, d.store.ZAdd(t.Context(), key, entry.Members...).Err())
	}
}

// saveDatabase writes a file for each collection, with one row of Extended JSON on each line.
func (d *deployment) saveDatabase(t *testing.T, folder string) {
	t.Helper()
	collections, err := d.database.ListCollectionNames(t.Context(), bson.D{})
	harness.Check(t, err)
	for _, collection := range collections {
		cursor, err := d.database.Collection(collection).Find(t.Context(), bson.D{})
		harness.Check(t, err)
		var rows []bson.Raw
		harness.Check(t, cursor.All(t.Context(), &rows))
		var lines []byte
		for _, row := range rows {
			line, err := bson.MarshalExtJSON(row, true, false)
			harness.Check(t, err)
			lines = append(append(lines, line...), '\n')
		}
		if len(lines) > 0 {
			writeFile(t, lines, folder, collection+".jsonl")
		}
	}
}

func (d *deployment) restoreDatabase(t *testing.T, folder string) {
	t.Helper()
	files, err := os.ReadDir(folder)
	harness.Check(t, err)
	for _, file := range files {
		collection := d.database.Collection(strings.TrimSuffix(file.Name(), ".jsonl"))
		_, err := collection.InsertMany(t.Context(), readRows[bson.D](t, folder, file.Name()))
		harness.Check(t, err)
	}
}

func readRows[T any](t *testing.T, path ...string) []T {
	t.Helper()
	var rows []T
	for line := range bytes.Lines(readFile(t, path...)) {
		var row T
		harness.Check(t, bson.UnmarshalExtJSON(line, true, &row))
		rows = append(rows, row)
	}
	return rows
}

// A storeEntry is a string or a sorted set. DUMP's form would tie it to one version of Valkey.
type storeEntry struct {
	Value   []byte    `json:"value,omitempty"`
	Members []redis.Z `json:"members,omitempty"`
}

// storeEntries leaves out what is about to expire, which would differ from run to run.
func (d *deployment) storeEntries(t *testing.T) map[string]storeEntry {
	t.Helper()
	ctx := t.Context()
	keys, err := d.store.Keys(ctx, "*").Result()
	harness.Check(t, err)
	entries := map[string]storeEntry{}
	for _, key := range keys {
		lifetime, err := d.store.TTL(ctx, key).Result()
		harness.Check(t, err)
		if lifetime < 2*time.Hour {
			continue
		}
		var entry storeEntry
		if d.store.Type(ctx, key).Val() == "zset" {
			entry.Members, err = d.store.ZRangeWithScores(ctx, key, 0, -1).Result()
		} else {
			entry.Value, err = d.store.Get(ctx, key).Bytes()
		}
		harness.Check(t, err)
		entries[key] = entry
	}
	return entries
}
