// Package commands tests "caddy parse-mcp" as an operator runs it, on an app other than the demo.
package commands

import (
	"bytes"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

const (
	password    = "correct horse"
	supplierKey = "sk-of-the-supplier"
	manyBooks   = 230
)

// library is a lending library, which no test changes. ada is a member of the north branch.
type library struct {
	*harness.App
	ada, bob, gone stack.User
}

var sharedLibrary = harness.Shared(func(tb testing.TB) library {
	l := library{App: harness.NewApp(tb, stack.ParseOptions{
		AppID: "library", Cloud: "testdata/cloud/main.js", LiveQueryClasses: []string{"Loan"},
		Extra: map[string]any{"protectedFields": map[string]map[string][]string{"Book": {"*": {"purchasePrice"}}}},
	})}
	var err error
	profile := stack.Object{"email": "ada@example.com", "resetToken": "abc"}
	l.ada, err = l.Anonymous().SignUp(tb.Context(), "ada", password, profile)
	harness.Check(tb, err)
	l.bob, l.gone = l.User(tb, "bob"), l.User(tb, "gone")
	harness.Check(tb, l.As(l.gone.SessionToken).LogOut(tb.Context()))
	l.Role(tb, stack.Role{Name: "branch_north", Users: []string{l.ada.ID}})
	l.Role(tb, stack.Role{Name: "branch_south", ACL: stack.ACL{"*": {Read: true, Write: true}}})

	owned := &stack.CLP{ReadUserFields: []string{"member"}, Create: stack.Allow("requiresAuthentication")}
	l.CreateClass(tb,
		stack.Class{Name: "Book", Fields: stack.Fields{
			"title": stack.String, "branch": stack.String, "purchasePrice": stack.Number,
			"supplierApiKey": stack.String, "withdrawn": stack.Boolean, "cover": {Type: "File"},
			"embedding": stack.Array,
		}},
		stack.Class{
			Name: "Loan", CLP: owned,
			Fields:  stack.Fields{"member": stack.PointerTo("_User"), "due": stack.DateField, "branch": stack.String},
			Indexes: map[string]any{"by_branch": map[string]int{"branch": 1}},
		},
		stack.Class{Name: "Fine", CLP: &stack.CLP{}, Fields: stack.Fields{"amount": stack.Number}},
		stack.Class{Name: "Shelf", CLP: &stack.CLP{Get: stack.Allow("*")}, Fields: stack.Fields{"label": stack.String}},
	)
	books := make([]stack.Object, manyBooks)
	for i := range books {
		books[i] = stack.Object{
			"title": "Volume " + strings.Repeat("I", i%3+1), "branch": "north",
			"purchasePrice": 12, "supplierApiKey": supplierKey,
			"cover": stack.Object{"__type": "File", "name": "cover.png"},
		}
	}
	l.Create(tb, "Book", books...)
	l.Create(tb, "Loan",
		stack.Object{"member": l.ada.Pointer(), "branch": "north"},
		stack.Object{"member": l.bob.Pointer(), "branch": "south"})
	l.Create(tb, "Review",
		stack.Object{"text": "Gripping", "published": true},
		stack.Object{"objectId": "draft", "text": "Unfinished", "published": false})
	l.Create(tb, "Author", stack.Object{"name": "Austen", "phone": "555-0100"})
	l.Create(tb, "Ledger", stack.Object{"total": 7})
	l.Create(tb, "Shelf", stack.Object{"label": "A"})
	l.Create(tb, "AccessToken", stack.Object{"value": "x"})
	harness.Check(tb, l.Master().Do(tb.Context(), http.MethodPost, "/schemas/Empty", stack.Object{}, nil))
	return l
})

// outcome is what a command printed, and how it ended.
type outcome struct {
	stdout, stderr string
	status         int
}

// run runs caddy in a folder, with further variables.
func run(t *testing.T, dir string, env []string, args ...string) outcome {
	t.Helper()
	cmd := harness.CaddyCommand(t, env, args...)
	cmd.Dir = dir
	return finish(t, cmd)
}

func finish(t *testing.T, cmd *exec.Cmd) outcome {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return outcome{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// on runs a command of ours on a Caddyfile that has this handler.
func on(t *testing.T, handler string, args ...string) outcome {
	t.Helper()
	dir := t.TempDir()
	harness.Check(t, os.WriteFile(filepath.Join(dir, "Caddyfile"), []byte(harness.Site(handler)), 0o600))
	return run(t, dir, []string{"PORT=1"}, append([]string{"parse-mcp"}, args...)...)
}

func (l library) run(t *testing.T, body string, args ...string) outcome {
	t.Helper()
	o := on(t, harness.Handler(l.App, body), args...)
	o.lacks(t, l.MasterKey, l.ada.SessionToken, l.bob.SessionToken, supplierKey, "555-0100", harness.ProviderKey)
	return o
}

func (l library) mongo() string { return "mongo_uri " + l.DatabaseURI + "\n" }

// want checks the exit status, and that each text was printed. Spacing does not count.
func (o outcome) want(t *testing.T, status int, texts ...string) outcome {
	t.Helper()
	printed := strings.Join(strings.Fields(o.stdout+o.stderr), " ")
	failed := o.status != status
	for _, text := range texts {
		if !strings.Contains(printed, text) {
			t.Errorf("not printed: %s", text)
			failed = true
		}
	}
	if failed {
		t.Errorf("exit status %d, want %d, after:\n%s%s", o.status, status, o.stdout, o.stderr)
	} else {
		t.Logf("\n%s%s", o.stdout, o.stderr)
	}
	return o
}

func (o outcome) lacks(t *testing.T, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if strings.Contains(o.stdout+o.stderr, text) {
			t.Errorf("%q was printed:\n%s%s", text, o.stdout, o.stderr)
		}
	}
}

// agent returns an agent block with these lines.
func agent(name string, lines ...string) string {
	return "agent " + name + " {\n" + strings.Join(lines, "\n") + "\n}\n"
}

func class(name string, lines ...string) string {
	return "class " + name + " {\n" + strings.Join(lines, "\n") + "\n}\n"
}

// tokenAgent is an agent with a shared token of its own.
func tokenAgent(name string, lines ...string) string {
	return agent(name, append([]string{"auth token a-long-enough-token-of-" + name}, lines...)...)
}

func members(lines ...string) string {
	return agent("members", append([]string{"auth parse_session"}, lines...)...)
}
