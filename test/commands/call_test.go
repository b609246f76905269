package commands

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/text/encoding/unicode"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// callCommand returns "call" on a Caddyfile that has this handler.
func callCommand(t *testing.T, handler string, env []string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := harness.CaddyCommand(t, append(env, "PORT=1"), append([]string{"parse-mcp", "call"}, args...)...)
	cmd.Dir = t.TempDir()
	harness.Check(t, os.WriteFile(filepath.Join(cmd.Dir, "Caddyfile"), []byte(harness.Site(handler)), 0o600))
	return cmd
}

func piped(t *testing.T, cmd *exec.Cmd, input string) outcome {
	t.Helper()
	cmd.Stdin = strings.NewReader(input)
	return finish(t, cmd)
}

func TestCallPrintsWhatTheServerAnswers(t *testing.T) {
	l := sharedLibrary(t)
	url := harness.Serve(t, l.App, l.policy())
	for token, flags := range map[string][]string{
		l.ada.SessionToken:           {"--agent", "members", "--user", "ada"},
		l.bob.SessionToken:           {"--agent", "members", "--session", l.bob.SessionToken},
		"a-long-enough-token-of-ops": {"--agent", "ops"},
	} {
		for _, class := range []string{"Loan", "Book", "Fine"} {
			arguments := `{"class_name": "` + class + `", "limit": 2, "order": "objectId"}`
			served := harness.Caller{URL: url, Token: token}.Call(t, "query_class", json.RawMessage(arguments))
			args := append([]string{"call", "query_class", arguments}, flags...)
			o := on(t, harness.Handler(l.App, l.policy()), args...)
			o.lacks(t, l.MasterKey, token)
			refusedAlike := o.status == 1 && o.stdout == "" && strings.Contains(o.stderr, served.Text)
			if served.IsError && !refusedAlike || !served.IsError && (o.status != 0 || o.stdout != served.Text+"\n") {
				t.Errorf("%s as %s: the server answers %s, and call gives %+v", class, flags[1], served.Text, o)
			}
		}
	}
}

func TestCallActsAsEachKindOfCaller(t *testing.T) {
	l := sharedLibrary(t)
	policy := l.mongo() + class("Book", "tenant_scope branch") +
		class("Loan", "method describeCaller {", "permission readonly", "}") + members() +
		tokenAgent("desk", "scope master", "tenant {http.request.header.X-Branch}") +
		tokenAgent("as_user", "scope user {http.request.header.X-User}") +
		tokenAgent("as_role", "scope role {http.request.header.X-Role}") +
		tokenAgent("proxy", "scope impersonate {http.request.header.X-User}")
	const books = `count_objects {"class_name":"Book"}`
	for _, try := range []struct {
		args   string
		status int
		want   string
	}{
		{"--agent desk --tenant north " + books, 0, `"count":230`},
		{"--agent desk --tenant south " + books, 0, `"count":0`},
		{"--agent as_user --user ada whoami", 0, l.ada.ID},
		{"--agent as_role --role branch_north whoami", 0, "branch_north"},
		{"--agent proxy --user bob whoami", 0, l.bob.ID},
		{`--agent members --user ada call_method {"class_name":"Loan","method_name":"describeCaller"}`, 0,
			l.ada.ID + " with [withheld]"},
		{`--agent proxy --user ada call_method {"class_name":"Loan","method_name":"describeCaller"}`, 0,
			l.ada.ID + " with [withheld]"},
		{"whoami", 1, "with --agent"},
		{"--agent members", 1, "name a tool"},
		{"--agent members whoami a b", 1, "one JSON object, in quotes"},
		{"--agent members whoami", 1, "give --user <id or username>, or --session"},
		{"--agent members --user gone whoami", 1, "gone has no live session"},
		{"--agent members --user nobody whoami", 1, `no user has the id or username "nobody"`},
		{"--agent members --session r:wrong whoami", 1, "does not accept this token"},
		{"--agent members --session {env.UNSET} whoami", 1, "{env.UNSET} is empty"},
		{"--agent members --session r:wrong --user ada whoami", 1, "not both"},
		{"--agent members --user ada --tenant north whoami", 1, "leave --tenant out"},
		{"--agent members --user ada whoam", 1, "Did you mean: whoami?"},
		{`--agent members --user ada create_object {"class_name":"Loan"}`, 1,
			"access_denied: create_object is switched off"},
		{"--agent desk " + books, 1, "give each with --tenant"},
		{"--agent desk --tenant north --session r:wrong whoami", 1, "leave --session out"},
		{"--agent proxy whoami", 1, "give one with --user"},
		{"--agent proxy --user gone whoami", 1, "with a live session"},
	} {
		o := l.run(t, policy, append([]string{"call"}, strings.Fields(try.args)...)...).want(t, try.status, try.want)
		if try.status != 0 && o.stdout != "" {
			t.Errorf("%s: a failure printed %s", try.args, o.stdout)
		}
	}
}

func TestCallTakesASessionWithNoMasterKey(t *testing.T) {
	l := sharedLibrary(t)
	keyless := handler(l.URL, l.AppID, "client_key "+l.ClientKey)
	env := []string{"TOKEN=" + l.ada.SessionToken + "\r\n"}
	finish(t, callCommand(t, keyless, env, "--session", "{env.TOKEN}", "whoami")).want(t, 0, l.ada.ID)
	finish(t, callCommand(t, keyless, nil, "--user", "ada", "whoami")).want(t, 1, "or give --session")
}

func TestCallReadsArgumentsAsPeopleSaveThem(t *testing.T) {
	l := sharedLibrary(t)
	handler := harness.Handler(l.App, "max_body_size 2KiB\n"+members())
	const arguments = `{
		"class_name": "Book",
		"where": {"title": {"$in": ["Volume I", "Größe"]}}
	}`
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(arguments)
	harness.Check(t, err)
	for _, saved := range []string{arguments, "\ufeff" + strings.ReplaceAll(arguments, "\n", "\r\n"), utf16} {
		piped(t, callCommand(t, handler, nil, "--user", "ada", "count_objects"), saved).
			want(t, 0, `"count":77`, "Größe")
	}
	for saved, message := range map[string]string{
		strings.ReplaceAll(arguments, "öß", "\xf6\xdf"): "not UTF-8",
		"{\n\"class_name\": “Book”}":                    "line 2, column 15: invalid character '“'",
		"{class_name:Book}":                             "If the shell takes the quotes away",
		`{"class_name": "Book"} {}`:                     "column 24",
		`{"class_name": "Book"`:                         "unexpected end",
		`["Book"]`:                                      "must be a JSON object",
		`{"class_name": "Book", "class_name": "Loan"}`:  "given twice",
		`{"a": "` + strings.Repeat("a", 3000) + `"}`:    "max_body_size allows 2048",
	} {
		piped(t, callCommand(t, handler, nil, "--user", "ada", "count_objects", "-"), saved).want(t, 1, message)
	}
}

// answered runs a command in a terminal, and types the answer once it asks. It returns the screen.
// The streams that cmd has already are left as they are.
func answered(t *testing.T, cmd *exec.Cmd, answer string) outcome {
	t.Helper()
	const stdout = 1
	terminal, err := pty.StartWithAttrs(cmd, nil, &syscall.SysProcAttr{Setsid: true, Setctty: true, Ctty: stdout})
	harness.Check(t, err)
	defer terminal.Close()
	var screen bytes.Buffer
	shown := bufio.NewReader(io.TeeReader(terminal, &screen))
	for !strings.Contains(screen.String(), "[y/N]") {
		if _, err := shown.ReadString(']'); err != nil {
			t.Fatalf("nothing was asked:\n%s", &screen)
		}
	}
	_, err = terminal.WriteString(answer)
	harness.Check(t, err)
	_, _ = io.Copy(io.Discard, shown) // A terminal ends with an error.
	if err := cmd.Wait(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return outcome{stdout: screen.String(), status: cmd.ProcessState.ExitCode()}
}

func TestCallChangesNothingUntilAPersonApproves(t *testing.T) {
	app := harness.SharedApp(t)
	app.CreateClass(t, stack.Class{Name: "Wish", Fields: stack.Fields{"title": stack.String}})
	handler := harness.Handler(app, "allow write_tools raw_crud\nrequire_approval write\nundo_window 1h\n"+
		tokenAgent("ops", "scope master", "permissions write"))
	const arguments = `{"class_name": "Wish", "fields": {"title": "Emma"}}`
	create := func() *exec.Cmd { return callCommand(t, handler, nil, "create_object", arguments) }
	wantRows := func(count string) {
		t.Helper()
		on(t, handler, "call", "count_objects", `{"class_name": "Wish"}`).want(t, 0, `"count":`+count)
	}

	piped(t, create(), "y\n").want(t, 1, "Emma", "no terminal", "Nothing was changed")
	for _, answer := range []string{"n\n", "\n", "yesterday\n", "\x04", "\x03"} {
		answered(t, create(), answer).want(t, 1, "Emma", "Nothing was changed")
	}
	on(t, handler, "call", "create_object", `{"idempotency_key": "a"}`).want(t, 1, "keeps no journal")
	wantRows("0")

	answered(t, create(), "y\n").want(t, 0, "Emma", `"class_name": "Wish"`).lacks(t, "change_id")
	fromFile := callCommand(t, handler, nil, "create_object")
	fromFile.Stdin = strings.NewReader(arguments)
	answered(t, fromFile, "YES\n").want(t, 0, "Emma")
	quiet := create()
	quiet.Stderr = io.Discard
	answered(t, quiet, "y\n").want(t, 0, `: "Emma"`)
	wantRows("3")
}
