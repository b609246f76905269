package release

import (
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

var (
	releaseName = flag.String("release", "", "record -source into the folder of this name in testdata")
	source      = flag.String("source", "", "the checkout of the release to record")
)

// clients is what a deployment's clients hold.
type clients struct {
	// Ann and Ben are Parse session tokens.
	Ann, Ben string
	// Cursor leads to the page of resources that starts with AtCursor.
	Cursor, AtCursor string
	Handlers         map[string]issued
}

// issued is what one handler gave to Ann.
type issued struct {
	SessionID                 string
	ClientID                  string
	Visit, Code               string
	AccessToken, RefreshToken string

	// The rest outlive a process only in a store.
	EndedSessionID string `json:",omitempty"`
	RequestState   string `json:",omitempty"`
	ApprovalLink   string `json:",omitempty"`
}

// Nodes of two releases can share one store and one database only if they write alike.
func TestARecordingOfThisCheckoutHasAllThatEachReleaseHad(t *testing.T) {
	if *releaseName != "" {
		folder := filepath.Join("testdata", *releaseName)
		binary := buildAheadOfTime(t, *source)
		record(t, binary, folder)
		recordConfigs(t, binary, *source, filepath.Join(folder, configFolder))
	}
	current := t.TempDir()
	record(t, harness.CaddyBinary(t), current)

	forEachRelease(t, func(t *testing.T, released string) {
		t.Run("store keys", func(t *testing.T) {
			wantAll(t, "the store", countedKeys(t, current), countedKeys(t, released))
		})
		t.Run("vectors", func(t *testing.T) {
			if got, want := vectors(t, current), vectors(t, released); !reflect.DeepEqual(got, want) {
				t.Errorf("embed wrote %v, and the release wrote %v", got, want)
			}
		})
		compareSurfaces(t, readJSON[surface](t, current, surfaceFile), readJSON[surface](t, released, surfaceFile))
	})
}

// countedKeys returns the budgets and pools of the handler whose signing key is the same in every run.
func countedKeys(t *testing.T, folder string) []string {
	t.Helper()
	keys := slices.Collect(maps.Keys(readJSON[map[string]storeEntry](t, folder, storeFile)))
	return slices.DeleteFunc(keys, func(key string) bool {
		return !strings.HasPrefix(key, "parse_mcp:v1:app:"+withSecret+":") || strings.Contains(key, ":value:")
	})
}

// vectors returns the rows of Article, less their dates.
func vectors(t *testing.T, folder string) map[string]vectorColumns {
	t.Helper()
	rows := map[string]vectorColumns{}
	for _, row := range readRows[vectorColumns](t, folder, databaseFolder, "Article.jsonl") {
		if _, isDate := row.Meta["embedded_at"].(bson.DateTime); !isDate {
			t.Errorf("%s: embeddingMeta has no date: %v", folder, row.Meta)
		}
		delete(row.Meta, "embedded_at")
		rows[row.ID] = row
	}
	return rows
}

type vectorColumns struct {
	ID     string `bson:"_id"`
	Vector bson.A `bson:"embedding"`
	Digest string `bson:"embeddingDigest"`
	Meta   bson.M `bson:"embeddingMeta"`
}

// clockAhead sets the clock of a release fifty years ahead, so that what it issues does not expire.
// time.Until is left alone, since it is for the deadlines of contexts.
var clockAhead = strings.NewReplacer(
	"time.Now", "(func() time.Time { return time.Now().AddDate(50, 0, 0) })",
	"time.Since(", "time.Now().AddDate(50, 0, 0).Sub(",
)

// buildAheadOfTime builds the Caddy of another checkout with clockAhead. It changes no file there.
func buildAheadOfTime(t *testing.T, checkout string) string {
	t.Helper()
	dir := t.TempDir()
	overlay := struct{ Replace map[string]string }{map[string]string{}}
	harness.Check(t, fs.WalkDir(os.DirFS(checkout), ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(name) != ".go" || strings.HasPrefix(name, ".") {
			return err
		}
		writeFile(t, []byte(clockAhead.Replace(string(readFile(t, checkout, name)))), dir, name)
		overlay.Replace[name] = filepath.Join(dir, name)
		return nil
	}))
	writeJSON(t, overlay, dir, "overlay.json")
	binary := filepath.Join(dir, stack.Executable("caddy"))
	build := exec.CommandContext(t.Context(), "go", "build", "-ldflags=-s -w",
		"-overlay", filepath.Join(dir, "overlay.json"), "-o", binary, "./cmd/caddy")
	build.Dir = checkout
	_, err := stack.Run(build)
	harness.Check(t, err)
	return binary
}

// record uses a build of Caddy as its clients would, and saves all that either side then holds.
func record(t *testing.T, binary, folder string) {
	t.Helper()
	if _, err := os.Stat(filepath.Join(folder, clientsFile)); err == nil {
		t.Fatalf("%s is already recorded", folder)
	}
	d := newDeployment(t, binary, deploymentFile)
	held := d.seed(t)
	d.embed(t, "m1")
	d.startCaddy(t)

	admin := d.caller(inStorage, adminToken)
	held.Cursor = listResources(t, admin, "").NextCursor
	if held.Cursor == "" {
		t.Fatal("the resources fit one page")
	}
	held.AtCursor = listResources(t, admin, held.Cursor).Resources[0].URI
	for _, handler := range handlers {
		held.Handlers[handler] = d.use(t, handler, held.Ann)
	}
	writeJSON(t, d.surface(t), folder, surfaceFile)
	harness.Check(t, d.caddy.Stop())

	d.save(t, folder)
	writeJSON(t, held, folder, clientsFile)
	writeFile(t, readFile(t, deploymentFile), folder, deploymentFile)
}

// seed starts Parse Server with two users, their rows, and more classes than fit one page.
func (d *deployment) seed(t *testing.T) clients {
	t.Helper()
	var fillers []bson.M
	for i := range 200 {
		fillers = append(fillers, bson.M{"_id": fmt.Sprintf("Filler%03d", i)})
	}
	_, err := d.database.Collection("_SCHEMA").InsertMany(t.Context(), fillers)
	harness.Check(t, err)
	d.startParse(t)

	signUp := func(name string) string {
		user, err := d.app.Master().SignUp(t.Context(), name, password, stack.Object{"objectId": name})
		harness.Check(t, err)
		d.app.Create(t, "Note", stack.Object{"objectId": name, "ACL": stack.ReadableBy(name)})
		return user.SessionToken
	}
	for _, handler := range handlers {
		d.app.Create(t, "Task", stack.Object{"objectId": handler + "State", "status": "open"})
		d.app.Create(t, "Task", stack.Object{"objectId": handler + "Page", "status": "open"})
	}
	d.app.Create(t, "Article", stack.Object{
		"objectId": "refunds", "title": "Refunds", "body": "How to get money back",
		"tags": []string{"billing", "café"}, "stars": 4.5,
	})
	d.app.Create(t, "Article", stack.Object{"objectId": "exports", "title": "Exports"})
	return clients{Ann: signUp("ann"), Ben: signUp("ben"), Handlers: map[string]issued{}}
}

// use has a handler issue one of everything.
func (d *deployment) use(t *testing.T, handler, sessionToken string) issued {
	t.Helper()
	ann, browser := d.caller(handler, sessionToken), d.browser(t, handler)
	var got issued
	got.SessionID = ann.InSession(t).Header.Get("Mcp-Session-Id")
	got.ClientID = browser.register()
	got.Visit = browser.authorize(got.ClientID)
	got.Code = browser.signIn(browser.authorize(got.ClientID))
	token := browser.exchange(got.ClientID, browser.signIn(browser.authorize(got.ClientID)))
	got.AccessToken, got.RefreshToken = token.AccessToken, token.RefreshToken
	if handler == inStorage {
		return got
	}

	ended := ann.InSession(t)
	ended.Send(t, http.MethodDelete, "").WantStatus(t, http.StatusNoContent)
	got.EndedSessionID = ended.Header.Get("Mcp-Session-Id")
	ann.With("Mcp-Session-Id", chosenID).Listen(t).Drop()
	d.caller(handler, limitedToken).Call(t, "count_objects", `{"class_name": "Task"}`).Decode(t, new(struct{}))

	got.RequestState = closeStatelessly(t, ann, handler+"State", "").RequestState
	got.ApprovalLink = approvalLink.FindString(ann.Call(t, "update_object", closing(handler+"Page")).Text)
	if got.RequestState == "" || got.ApprovalLink == "" {
		t.Fatalf("%s did not ask for both approvals: %+v", handler, got)
	}
	return got
}
