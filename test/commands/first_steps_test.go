package commands

import (
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestABrokenBatchIsNamedWithItsFix(t *testing.T) {
	const fix = "npm install --save-exact router@2.2.0"
	app := harness.NewApp(t, stack.ParseOptions{
		Cloud: "testdata/lost_params.js", Extra: map[string]any{"directAccess": true},
	})
	for range 2 {
		harness.Check(t, app.Master().Do(t.Context(), http.MethodPost, "/classes/Note", stack.Object{"n": 1}, nil))
	}
	user := app.User(t, "kim")
	handler := harness.Handler(app, "allow write_tools raw_crud bulk\n"+members("permissions write")+
		function("countNotes", "permission readonly"))

	on(t, handler, "check").want(t, 1, "FAULT Parse Server's /batch is broken", "Fix: Run "+fix).
		lacks(t, "in a way that is not known")

	env := []string{"PARSE_MASTER_KEY=" + app.MasterKey}
	printed := run(t, t.TempDir(), env, "parse-mcp", "init", "--server-url", app.URL, "--app-id", app.AppID).want(t, 0)
	if strings.Count(printed.stderr, "\n") != 1 || !strings.Contains(printed.stderr, fix) {
		t.Errorf("init warned:\n%s", printed.stderr)
	}

	for tool, args := range map[string]string{
		"countNotes":     `{}`,
		"update_objects": `{"class_name": "Note", "where": {"n": 1}, "data": {"n": 2}}`,
		"create_objects": `{"class_name": "Note", "rows": [{"n": 3}, {"n": 4}]}`,
	} {
		called := on(t, handler, "call", "--user", "kim", tool, args).want(t, 1)
		if strings.Count(called.stderr, fix) != 1 {
			t.Errorf("call %s does not give the fix once:\n%s", tool, called.stderr)
		}
	}

	caddy := harness.StartCaddy(t, harness.Site(handler))
	kim := harness.Caller{URL: caddy.URL + "/mcp", Token: user.SessionToken}
	kim.Call(t, "countNotes", nil).WantError(t, "parse_error")
	for tool, args := range map[string]string{
		"update_objects": `{"class_name": "Note", "where": {"n": 1}, "data": {"n": 2}}`,
		"create_objects": `{"class_name": "Note", "rows": [{"n": 3}, {"n": 4}]}`,
	} {
		got := kim.Call(t, tool, args).Text
		if !strings.Contains(got, "not set up correctly") || gjson.Get(got, "unknown").Int() > 0 {
			t.Errorf("%s: %s", tool, got)
		}
	}
	for _, message := range []string{"Cloud Code failed", "a request failed"} {
		_, rest, _ := strings.Cut(caddy.Log(), message)
		if line, _, _ := strings.Cut(rest, "\n"); !strings.Contains(line, fix) {
			t.Errorf("no line has %q and the fix:\n%s", message, caddy.Log())
		}
	}
}

func TestCheckSaysWhenNoAgentCanUseWhatIsAllowed(t *testing.T) {
	const allow, unused = "allow write_tools raw_crud\n", "allow opens nothing"
	l := sharedLibrary(t)
	l.run(t, allow+members(), "check").want(t, 0, unused, "permissions write").lacks(t, "/batch")
	l.run(t, allow+members("permissions write"), "check").want(t, 0).lacks(t, unused)
	l.run(t, members(), "check").want(t, 0).lacks(t, unused)
}

func TestCommandsDoNotMindHowTheCaddyfileIsIndented(t *testing.T) {
	called := sharedLibrary(t).run(t, members(), "call", "--user", "ada", "whoami").want(t, 0)
	if called.stderr != "" {
		t.Errorf("call warned:\n%s", called.stderr)
	}
}
