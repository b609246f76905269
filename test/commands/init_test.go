package commands

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestInitPrintsAFormattedCaddyfileThatLoads(t *testing.T) {
	l := sharedLibrary(t)
	env := []string{"PARSE_MASTER_KEY=" + l.MasterKey + "\r\n", "PARSE_CLIENT_KEY=" + l.ClientKey}
	for _, site := range []string{"", "mcp.example.com"} {
		dir := t.TempDir()
		args := []string{"parse-mcp", "init", "--server-url", l.URL + "/", "--app-id", l.AppID, "--site", site}
		printed := run(t, dir, env, args...).want(t, 0,
			"classes Author Book Empty Ledger Loan Review Shelf _User }",
			"class Book { fields branch cover purchasePrice title withdrawn "+
				"# Left out as likely secrets: supplierApiKey # Left out as vectors: embedding }",
			"class Empty { fields objectId }",
			"class _User { fields username # Left out as likely secrets: resetToken "+
				"# Left out as personal: email emailVerified }",
			"lets no client read it", "its name suggests secrets",
			"client_key {env.PARSE_CLIENT_KEY}",
		)
		printed.lacks(t, l.MasterKey, l.ClientKey, "rest_api_key", "_Session")
		if err := os.WriteFile(filepath.Join(dir, "Caddyfile"), []byte(printed.stdout), 0o600); err != nil {
			t.Fatal(err)
		}
		run(t, dir, env, "validate", "--config", "Caddyfile").want(t, 0, "Valid configuration").
			lacks(t, "not formatted")
	}
}

func TestInitPrintsNothingAfterAMistake(t *testing.T) {
	l := sharedLibrary(t)
	key := []string{"PARSE_MASTER_KEY=" + l.MasterKey}
	wrongKey := []string{"PARSE_MASTER_KEY=wrong"}
	for message, try := range map[string]struct{ env, args []string }{
		"--server-url: is required": {key, []string{"--app-id", l.AppID}},
		"must be a whole URL":       {key, []string{"--server-url", "127.0.0.1:1337", "--app-id", l.AppID}},
		"--app-id: is required":     {key, []string{"--server-url", l.URL}},
		"cannot hold a brace":       {key, []string{"--server-url", l.URL, "--app-id", "a\n}"}},
		"must be one address":       {key, []string{"--server-url", l.URL, "--app-id", l.AppID, "--site", "a {"}},
		"PARSE_MASTER_KEY: set":     {nil, []string{"--server-url", l.URL, "--app-id", l.AppID}},
		"the master key is wrong":   {wrongKey, []string{"--server-url", l.URL, "--app-id", l.AppID}},
	} {
		args := append([]string{"parse-mcp", "init"}, try.args...)
		o := run(t, t.TempDir(), try.env, args...).want(t, 1, message)
		if o.stdout != "" {
			t.Errorf("%s: printed %s", message, o.stdout)
		}
	}
}

func TestCommandsSayWhatIsWrongWithTheFile(t *testing.T) {
	dir := t.TempDir()
	run(t, dir, nil, "parse-mcp", "check").want(t, 1, "name its file with --config")
	if err := os.WriteFile(filepath.Join(dir, "Caddyfile"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	run(t, dir, nil, "parse-mcp", "check").want(t, 1, "is empty")
	on(t, handler("http://127.0.0.1:1/parse", "a", "master_key {env.PARSE_MASTER_KEY}"), "describe").
		want(t, 1, "{env.PARSE_MASTER_KEY} is empty")
}

func TestInitNamesTheVariableForAClientKey(t *testing.T) {
	app := harness.NewApp(t, stack.ParseOptions{Extra: map[string]any{"javascriptKey": "for-scripts"}})
	initWith := func(appID string, env ...string) outcome {
		env = append(env, "PARSE_MASTER_KEY="+app.MasterKey)
		return run(t, t.TempDir(), env, "parse-mcp", "init", "--server-url", app.URL, "--app-id", appID)
	}
	const fix = "PARSE_JAVASCRIPT_KEY to its javascriptKey"
	initWith(app.AppID).want(t, 1, "wants a client key", "none is set", fix).lacks(t, "javascript_key")
	initWith(app.AppID, "PARSE_CLIENT_KEY=for-scripts").want(t, 1, "refuses what is set", fix).lacks(t, "for-scripts")
	initWith("another").want(t, 1, "Check --app-id first").lacks(t, "app_id", "master_key")
	initWith(app.AppID, "PARSE_JAVASCRIPT_KEY=for-scripts").want(t, 0, "javascript_key {env.PARSE_JAVASCRIPT_KEY}")
}
