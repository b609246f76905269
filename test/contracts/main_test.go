// Package contracts takes the sample contract service, which has triggers and no ACLs, from init through
// check to answers, on the oldest and the newest Parse Server. Each answer is judged by the seed data,
// and the seed data by Parse Server's own answers.
package contracts

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/contracts"
	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// deployment is the seeded app, and the Caddyfile that init prints for it.
type deployment struct {
	*harness.App
	*contracts.Service
	printed string
}

var (
	oldest = deploy("5.6", "5.0")
	newest = deploy(stack.NewestParse, stack.NewestMongo)
)

func deploy(parseVersion, mongoVersion string) func(testing.TB) *deployment {
	return harness.Shared(func(tb testing.TB) *deployment {
		database := harness.NewMongo(tb, stack.MongoOptions{Version: mongoVersion})
		opts, err := contracts.ParseOptions(database.URI("contracts"))
		harness.Check(tb, err)
		opts.Version = parseVersion
		d := &deployment{App: harness.NewApp(tb, opts)}
		d.Service, err = contracts.Seed(tb.Context(), d.Parse)
		harness.Check(tb, err)
		d.printed = d.command(tb, "", "init", "--server-url", d.URL, "--app-id", d.AppID)
		return d
	})
}

func eachVersion(t *testing.T, test func(*testing.T, *deployment)) {
	t.Helper()
	t.Run("oldest", func(t *testing.T) { test(t, oldest(t)) })
	t.Run("newest", func(t *testing.T) { test(t, newest(t)) })
}

func (d *deployment) env() []string {
	return []string{"PARSE_MASTER_KEY=" + d.MasterKey, "PARSE_MONGO_URI=" + d.DatabaseURI}
}

// command runs caddy parse-mcp in a folder that holds the Caddyfile, if there is one. It returns the
// standard output, and ends the test if the command fails.
func (d *deployment) command(tb testing.TB, caddyfile string, args ...string) string {
	tb.Helper()
	cmd := harness.CaddyCommand(tb, d.env(), append([]string{"parse-mcp"}, args...)...)
	cmd.Dir = tb.TempDir()
	if caddyfile != "" {
		harness.Check(tb, os.WriteFile(filepath.Join(cmd.Dir, "Caddyfile"), []byte(caddyfile), 0o600))
	}
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil {
		tb.Fatalf("%s: %v\n%s%s", args[0], err, &stdout, &stderr)
	}
	return stdout.String()
}

// The lines that init prints as comments, for the operator to turn on.
var (
	policyLine = regexp.MustCompile("(?m)^\t+# (filter \\w+ `.*`|tenant_from \\w+ \\w+ \\w+|tenant_scope \\w+)$")
	mongoLine  = regexp.MustCompile(`(?m)^\t+# (mongo_uri \S+)$`)
)

func turnOn(caddyfile string, lines *regexp.Regexp) string {
	return lines.ReplaceAllStringFunc(caddyfile, func(line string) string { return strings.Replace(line, "# ", "", 1) })
}

// serve runs a Caddyfile on a port of the test's own, and returns the URL of its endpoint.
func (d *deployment) serve(tb testing.TB, caddyfile string) string {
	tb.Helper()
	return harness.StartCaddy(tb, strings.ReplaceAll(caddyfile, ":8642", ":{$PORT}"), d.env()...).URL + "/mcp"
}
