// Package examples runs each deployment in the examples folder as it stands.
package examples

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// password is that of every user in a rows.json.
const password = "sample-password"

// A deployment is an example's Parse Server, with its sample rows, behind its Caddyfile.
type deployment struct {
	app      *harness.App
	endpoint string
}

// deploy takes the steps of examples/README.md, on ports of the test's own.
func deploy(t *testing.T, name string, env ...string) deployment {
	t.Helper()
	folder := filepath.Join("../../examples", name)
	app := startApp(t, folder)
	env = append(env,
		"PARSE_SERVER_URL="+app.URL, "PARSE_MASTER_KEY="+app.MasterKey, "PARSE_MONGO_URI="+app.DatabaseURI)

	caddyfile := filepath.Join(folder, "Caddyfile")
	findings, err := harness.RunCaddy(t, env, "parse-mcp", "check", "--config", caddyfile)
	harness.Check(t, err)
	if !strings.Contains(findings, "0 faults, 0 warnings") {
		t.Errorf("check printed:\n%s", findings)
	}
	if difference, err := harness.RunCaddy(t, nil, "fmt", "--diff", caddyfile); err != nil {
		t.Errorf("the Caddyfile is not formatted: %v\n%s", err, difference)
	}
	return deployment{app, harness.StartCaddy(t, read(t, caddyfile), env...).URL + "/mcp"}
}

func startApp(t *testing.T, folder string) *harness.App {
	t.Helper()
	var options stack.Object
	harness.Check(t, json.Unmarshal([]byte(read(t, filepath.Join(folder, "parse.json"))), &options))
	opts := stack.ParseOptions{Extra: options}
	opts.AppID, _ = options["appId"].(string)
	// Parse Server runs in another folder here.
	if cloud, ok := options["cloud"].(string); ok {
		opts.Cloud = filepath.Join(folder, cloud)
		delete(options, "cloud")
	}
	app := harness.NewApp(t, opts)

	var answers []struct{ Error *stack.APIError }
	rows := json.RawMessage(read(t, filepath.Join(folder, "rows.json")))
	harness.Check(t, app.Master().Do(t.Context(), http.MethodPost, "/batch", rows, &answers))
	for i, answer := range answers {
		if answer.Error != nil {
			t.Fatalf("request %d of rows.json: %v", i, answer.Error)
		}
	}
	return app
}

func (d deployment) sessionOf(t *testing.T, username string) string {
	t.Helper()
	user, err := d.app.Anonymous().LogIn(t.Context(), username, password)
	harness.Check(t, err)
	return user.SessionToken
}

// wantStored compares the rows that match in Parse Server, whoever may read them.
func (d deployment) wantStored(t *testing.T, class, where string, want int) {
	t.Helper()
	got, err := d.app.Master().Count(t.Context(), class, json.RawMessage(where))
	harness.Check(t, err)
	if got != want {
		t.Errorf("%d rows of %s match %s, want %d", got, class, where, want)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	harness.Check(t, err)
	return string(data)
}

// want compares the JSON at a gjson path of a successful result.
func want(t *testing.T, got harness.Result, path, value string) {
	t.Helper()
	if got.IsError || gjson.Get(got.Text, path).Raw != value {
		t.Errorf("want %s at %s, got: %s", value, path, got.Text)
	}
}

func wantRefusal(t *testing.T, got harness.Result, reason string) {
	t.Helper()
	if !got.IsError || !strings.Contains(got.Text, reason) {
		t.Errorf("want a refusal with %q, got: %s", reason, got.Text)
	}
}

func wantAbsent(t *testing.T, got harness.Result, text string) {
	t.Helper()
	if got.IsError || strings.Contains(got.Text, text) {
		t.Errorf("want a result without %q, got: %s", text, got.Text)
	}
}

func wantNoTools(t *testing.T, listed []string, unwanted ...string) {
	t.Helper()
	for _, tool := range unwanted {
		if slices.Contains(listed, tool) {
			t.Errorf("%s is among the tools %v", tool, listed)
		}
	}
}

func wantUnauthorized(t *testing.T, caller harness.Caller) {
	t.Helper()
	if got := caller.RPC(t, "tools/list", nil); got.Status != http.StatusUnauthorized {
		t.Errorf("want 401, got %d: %s", got.Status, got.Body)
	}
}
