package commands

import (
	"bytes"
	"net/http"
	"net/http/httputil"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func function(name string, lines ...string) string {
	return "function " + name + " {\n" + strings.Join(lines, "\n") + "\n}\n"
}

func query(name string, lines ...string) string {
	return "query " + name + " {\n" + strings.Join(lines, "\n") + "\n}\n"
}

func cloudFolder(t *testing.T) string {
	t.Helper()
	folder, err := filepath.Abs("testdata/cloud")
	harness.Check(t, err)
	return folder
}

var (
	commentedBlock = regexp.MustCompile(`(?ms)^\t\t# function .*?^\t\t# }$`)
	commentMark    = regexp.MustCompile(`(?m)^\t\t# `)
)

func uncomment(block string) string { return commentMark.ReplaceAllString(block, "\t\t") }

func TestInitWritesBlocksThatWorkOnceUncommented(t *testing.T) {
	l, dir := sharedLibrary(t), t.TempDir()
	env := []string{"PARSE_MASTER_KEY=" + l.MasterKey, "PARSE_CLIENT_KEY=" + l.ClientKey}
	command := func(args ...string) outcome { return run(t, dir, env, append([]string{"parse-mcp"}, args...)...) }
	save := func(caddyfile string) {
		harness.Check(t, os.WriteFile(filepath.Join(dir, "Caddyfile"), []byte(caddyfile), 0o600))
	}
	mainFile := filepath.Join(cloudFolder(t), "main.js")
	printed := command("init", "--server-url", l.URL, "--app-id", l.AppID, "--cloud", mainFile).want(t, 0,
		"# function renew_loan { # # Defined in main.js. # calls renew-loan # permission write "+
			"# param loanId id:Loan { # required # } # param weeks number { # values 1 2 4 # default 2 # }",
		"# function cloud_whoami {", "only an agent with scope master",
	)
	save(printed.stdout)
	run(t, dir, env, "validate", "--config", "Caddyfile").want(t, 0).lacks(t, "not formatted")
	command("describe").want(t, 0).lacks(t, "renew")

	uncommented := commentedBlock.ReplaceAllStringFunc(printed.stdout, uncomment)
	save(uncommented)
	command("check", "--cloud", cloudFolder(t)).want(t, 0, "function renew_loan is no agent's tool",
		"with permissions write, and allow write_tools", "function purge: its validator wants the master key",
	)
	run(t, dir, env, "validate", "--config", "Caddyfile").want(t, 0).lacks(t, "not formatted")

	save(strings.ReplaceAll(uncommented, "permission write", "permission readonly"))
	loans, err := l.As(l.ada.SessionToken).Find(t.Context(), "Loan", stack.Query{})
	harness.Check(t, err)
	loan := `{"loanId": "` + loans[0].ID() + `"}`
	command("call", "--user", "ada", "renew_loan", loan).
		want(t, 0, loans[0].ID()+" renewed for its borrower by 2 weeks")
	command("call", "--user", "bob", "renew_loan", loan).want(t, 1).lacks(t, "renewed")
	command("call", "--user", "ada", "cloud_whoami").want(t, 0, `"hasSession":true`).lacks(t, l.ada.SessionToken)
}

func TestInitSaysWhatItCouldNotRead(t *testing.T) {
	l, dir := sharedLibrary(t), t.TempDir()
	harness.Check(t, os.WriteFile(filepath.Join(dir, "main.js"), []byte("\nParse.Cloud.define('a',"), 0o600))
	env := []string{"PARSE_MASTER_KEY=" + l.MasterKey, "PARSE_CLIENT_KEY=" + l.ClientKey}
	args := []string{"parse-mcp", "init", "--server-url", l.URL, "--app-id", l.AppID, "--cloud"}
	printed := run(t, dir, env, append(args, ".")...).want(t, 0)
	for _, gap := range []string{"main.js was not read: it has a syntax error on line 2.", "No call of Parse.Cloud"} {
		if !strings.Contains(printed.stdout, "# - "+gap) || !strings.Contains(printed.stderr, gap) {
			t.Errorf("%q is not on both streams: %+v", gap, printed)
		}
	}
	run(t, dir, env, append(args, "clod")...).want(t, 1, `--cloud: there is no folder "clod"`).lacks(t, "server_url")
}

// lending is a sound set of functions and queries.
func lending() string {
	return function("renew", "calls renew-loan", "permission readonly", "result_fields due",
		"param loan id:Loan {", "required", "send_as loanId", "}",
		"bind userId {parse_mcp.user_id}", "header X-Partner "+supplierKey) +
		function("identify", "calls whoami", "permission readonly", "header sessiontoken {parse_mcp.session_token}") +
		query("my_loans", "class Loan", "param before date",
			"where `{\"member\": \"{parse_mcp.user_id}\", \"due\": {\"$lt\": \"{param.before}\"}}`",
			"keys due member", "include member", "order -due") +
		query("stock", "class Review", "pipeline `[{\"$group\": {\"_id\": \"$text\", \"n\": {\"$sum\": 1}}}]`") +
		class("Book", "fields title branch", "method describeCaller {", "permission readonly", "}")
}

func TestCheckCallsNoFunction(t *testing.T) {
	l := sharedLibrary(t)
	var calls atomic.Int32
	watched := l.Behind(t, func(r *http.Request) bool {
		// A request of a batch has its path in the body.
		whole, err := httputil.DumpRequest(r, true)
		if err != nil || bytes.Contains(whole, []byte("/functions")) {
			calls.Add(1)
		}
		return true
	})
	handler := harness.Handler(watched, l.mongo()+members("classes Book Loan Review _User")+lending())
	on(t, handler, "check", "--user", "ada", "--cloud", cloudFolder(t)).want(t, 0,
		"Each query compiles", "Cloud Code defines each function and method",
		"function identify: no policy covers its result", "class Book: method describeCaller: no policy covers",
		"A lone value has no key",
	).lacks(t, "function renew", supplierKey)
	on(t, handler, "check").want(t, 0, "Add --cloud <folder>")
	on(t, handler, "describe", "--user", "ada").want(t, 0)
	if calls.Load() != 0 {
		t.Errorf("%d requests went to functions", calls.Load())
	}
	on(t, handler, "call", "--user", "ada", "identify").want(t, 0)
	if calls.Load() != 1 {
		t.Errorf("the proxy counted %d requests for one call", calls.Load())
	}
}

func TestCheckFindsMistakesInFunctionsAndQueries(t *testing.T) {
	l := sharedLibrary(t)
	const readonly = "permission readonly"
	body := l.mongo() + members() +
		class("Book", "fields title branch") + class("Author", "hidden") +
		function("a", "calls renew_loan", readonly, "param loan id:Lone", "returns Bok") +
		function("b", "calls renew-loan", readonly, "param week number", "param by pointer:Author") +
		function("c", "calls whoami", readonly, "param book id:Book {", "required", "}",
			"bind x {param.book.titel}", "bind y {param.book.purchasePrice}") +
		function("reviews", "calls whoami", "permission readonly", "returns Review") +
		query("d", "class Bok") +
		query("e", "class Book", "where `{\"titel\": 1}`") +
		query("f", "class Book", "keys purchasePrice") +
		query("g", "class Book", "order -year") +
		query("h", "class Book", "pipeline `[{\"$group\": {\"_id\": \"$titel\"}}]`") +
		query("i", "class Author") +
		query("j", "class Fine")
	l.run(t, body, "check", "--cloud", cloudFolder(t)).want(t, 1,
		"function a: the Cloud Code that was read defines no renew_loan. Did you mean: renew-loan?",
		"function a: param loan: the app has no class Lone.",
		"function a: returns: the app has no class Bok.",
		"function b sends week, which renew-loan does not seem to read. Did you mean: weeks?",
		"function b never sends loanId, which its validator requires",
		"function b: param by: Author is hidden",
		"function c: bind: Book has no field titel.", "function c: bind: Book.purchasePrice is withheld",
		"function reviews: returns: the find trigger of Review does not run",
		"query d: the app has no class Bok.",
		"query e would fail", "query f would fail", "query g would fail", "query h would fail", "query i would fail",
		"agent members has query j, which needs Fine: its class-level permissions refuse",
	)
}

func TestCheckPassesAnAgentWithOnlyFunctions(t *testing.T) {
	l := sharedLibrary(t)
	body := members("classes Fine", "tools identify") + function("identify", "calls whoami", "permission readonly")
	l.run(t, body, "check", "--user", "ada").want(t, 0)
}

func TestDescribeShowsFunctionsAndQueries(t *testing.T) {
	l := sharedLibrary(t)
	body := l.mongo() + members() + lending() + query("fines", "class Fine")
	l.run(t, body, "describe", "--user", "ada").want(t, 0,
		"function renew calls renew-loan tier readonly takes loan (id:Loan, required) bound userId",
		"result fields due function identify", "result no policy covers it",
		"methods describeCaller result describeCaller: no policy covers it",
		"query my_loans reads Loan takes before (date)",
		"query fines reads Fine refused Fine: its class-level permissions refuse this caller",
	)
	described := l.run(t, body, "describe", "--json").want(t, 0).stdout
	if got := gjson.Get(described, "functions.#.result_covered").Raw; got != "[true,false]" {
		t.Errorf("result_covered is %s", got)
	}
	l.run(t, l.mongo()+members("tools my_loans")+lending(), "describe").
		want(t, 0, "query my_loans").lacks(t, "function renew", "query stock")
}

func TestCheckSaysWhichParamsItCouldNotCompare(t *testing.T) {
	const source = `const vendor = require("vendor");
		Parse.Cloud.define("bought", vendor.handler);
		Parse.Cloud.define("relay", (request) => vendor.send(request.params.to, request.params));`
	const allMatch = "with the parameters that they send"
	l, dir := sharedLibrary(t), t.TempDir()
	harness.Check(t, os.WriteFile(filepath.Join(dir, "main.js"), []byte(source), 0o600))
	check := func(name, param string) outcome {
		block := function(name, "permission readonly", "result_fields ok", "param "+param+" string")
		return l.run(t, members()+block, "check", "--cloud", dir)
	}
	check("bought", "to").want(t, 0, "skipped function bought: its parameters could not be checked").lacks(t, allMatch)
	check("relay", "from").want(t, 0, "skipped function relay: from could not be checked").lacks(t, allMatch)
	check("relay", "to").want(t, 0, allMatch).lacks(t, "could not be checked")
}
