package caddymodule

import (
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
)

func readFile(tb testing.TB, path string) string {
	tb.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		tb.Fatal(err)
	}
	return string(data)
}

func sameJSON(t *testing.T, a, b []byte) bool {
	t.Helper()
	var x, y any
	if err := json.Unmarshal(a, &x); err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(b, &y); err != nil {
		t.Fatal(err)
	}
	return reflect.DeepEqual(x, y)
}

// adapt returns the first route of a Caddyfile's only server.
func adapt(text string) (json.RawMessage, error) {
	adapted, _, err := caddyconfig.GetAdapter("caddyfile").Adapt([]byte(text), nil)
	if err != nil {
		return nil, err
	}
	var config struct {
		Apps struct {
			HTTP struct {
				Servers map[string]struct{ Routes []json.RawMessage }
			}
		}
	}
	if err := json.Unmarshal(adapted, &config); err != nil {
		return nil, err
	}
	return config.Apps.HTTP.Servers["srv0"].Routes[0], nil
}

func TestCaddyfileFillsTheJSON(t *testing.T) {
	clean, want := readFile(t, "testdata/every_option.caddyfile"), readFile(t, "testdata/every_option.json")
	t.Setenv("MASTER_KEY", "must stay out of the JSON")
	for name, text := range map[string]string{
		"as written":      clean,
		"from Windows":    "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"trailing spaces": strings.ReplaceAll(clean, "\n", "  \n\n"),
	} {
		got, err := adapt(text)
		if err != nil || !sameJSON(t, got, []byte(want)) {
			t.Errorf("%s: got %s (%v), want testdata/every_option.json", name, got, err)
		}
	}
}

func TestEveryOptionIsSampledAndDocumented(t *testing.T) {
	wantSampledAndDocumented(t, handlerOptions)
	wantSampledAndDocumented(t, agentOptions)
	wantSampledAndDocumented(t, classOptions)
}

func wantSampledAndDocumented[T any](t *testing.T, table grammar[T]) {
	t.Helper()
	sample, manual := readFile(t, "testdata/every_option.caddyfile"), readFile(t, "../docs/configuration.md")
	for name, opt := range table {
		if !strings.Contains(sample, "\t"+name+" ") && !strings.Contains(sample, "\t"+name+"\n") {
			t.Errorf("testdata/every_option.caddyfile lacks %s", name)
		}
		if form := strings.TrimSpace(name + " " + opt.usage); !strings.Contains(manual, "`"+form+"`") {
			t.Errorf("docs/configuration.md lacks %s. Run: make docs", form)
		}
	}
}

// In these, ";" ends a line and "!" marks the one that the error must name.
const (
	theApp   = "server_url http://127.0.0.1:1337/parse; app_id a; master_key k; "
	anAgent  = "agent first {; auth token first; scope public; }; "
	sensible = theApp + anAgent
)

func inHandler(body string) string { return "parse_mcp {; " + body + "; }" }
func inAgent(body string) string   { return inHandler(theApp + "agent a {; " + body + "; }") }
func inMaster(body string) string  { return inAgent("auth token t; scope master; " + body) }
func inClass(body string) string   { return inHandler(sensible + "class Note {; " + body + "; }") }

func withMongo(body string) string {
	return inHandler(theApp + "mongo_uri mongodb://localhost/app; agent a {; auth token t; " + body + "; }")
}

var mistakes = []struct{ caddyfile, want string }{
	{"!parse_mcp", "server_url: is required"},
	{inHandler(sensible + "!timezone Mars/Olympus"), "is not a time zone"},
	{inMaster("!timezone Local"), "is not a time zone"},
	{inHandler(sensible + "!object_arguments yaml"), "object_arguments"},
	{inMaster("!instructions " + strings.Repeat("é", 4001)), "has 4001 characters"},
	{inClass("!link javascript:alert({objectId})"), "http or https URL"},
	{inClass("!link /notes/{objectId}"), "http or https URL"},
	{inClass("!link https://a.example.com/{objectId"), "http or https URL"},
	{inClass("!link https://me:pw@a.example.com/{objectId}"), "user name or password"},
	{inClass("!link https://{site}/n"), "only a subdomain"},
	{inClass("!link https://example.com{slug}"), "only a subdomain"},
	{inClass("!link https://{site}.com/n"), "only a subdomain"},
	{inClass("!link https://a.example.com/notes"), "must name a field"},
	{inClass("!link https://a.example.com/{path}"), "{row.path}"},
	{inClass("!link https://a.example.com/{_hashed_password}"), "never exposed"},
	{inClass("fields title; !link https://a.example.com/{secret}"), "not in fields"},
	{"!" + inHandler("server_url http://127.0.0.1; "+anAgent), "app_id: is required"},
	{"!" + inHandler(theApp), "agent: at least one"},
	{"!parse_mcp /mcp/* {; " + sensible + "}", "no wildcard"},
	{"!parse_mcp mcp {; " + sensible + "}", "one exact path"},
	{"!parse_mcp /a /b {; " + sensible + "}", "too many arguments"},
	{"!parse_mcp @nope {; " + sensible + "}", "@nope"},
	{inHandler(sensible + "!max_stream 5"), "Did you mean: max_streams?"},
	{inHandler(sensible + "!zzzzzzzzzzzz"), "The options here are agent,"},
	{inHandler(sensible + "!app_id b"), "app_id is already set on line 4"},
	{inHandler(sensible + "!client_key"), "write client_key <key>"},
	{inHandler(sensible + `!client_key ""`), "an argument is empty"},
	{inHandler(sensible + "!client_key k {; x; }"), "unexpected block"},
	{inHandler(sensible + "!client_key {header.X-Key}"), "read once, at load"},
	{inHandler(sensible + "!client_key {env.HUSH"), "brace"},
	{inHandler(sensible + "!client_key {file.key}"), "write {file../key}"},
	{inHandler("!server_url localhost:1337; app_id a; " + anAgent), "starting with http://"},
	{inHandler("!server_url http://me:HUSH@localhost; app_id a; " + anAgent), "a password"},
	{inHandler(sensible + "!secret HUSH"), "at least 32"},
	{inHandler(sensible + "!store redis"), "write store redis <url>"},
	{inHandler(sensible + "!store redis://:HUSH@localhost redis"), "the only kind is redis"},
	{inHandler(sensible + "!store redis localhost:6379"), "must be redis://"},
	{inHandler(sensible + "!store redis redis://:HUSH/1@localhost"), "percent-encode"},
	{inHandler(sensible + "!store redis redis://HUSH@localhost"), "a password alone"},
	{inHandler(sensible + "!store redis redis://:HUSH@a,b"), "for several hosts, start with redis+sentinel://"},
	{inHandler(sensible + "!store redis redis+sentinel://:HUSH@a,b"), "the primary's name"},
	{inHandler(sensible + "!store redis redis+cluster://:HUSH@a,b/2"), "no database"},
	{inHandler(sensible + "store redis redis://localhost {; !wait_replicas all; }"), "or 0 for none"},
	{inHandler(sensible + "store redis rediss://localhost {; !cafile a.pem; }"), "Did you mean: ca_file?"},
	{inHandler(sensible + "!name a/b"), "only letters"},
	{inHandler(sensible + "!allowed_origins app.example.com"), "allowed_origins"},
	{inHandler(sensible + "!max_streams 10,000"), "plain digits"},
	{inHandler(sensible + "!max_streams 0"), "positive"},
	{inHandler(sensible + "!max_body_size 1,5MB"), "not a size"},
	{inHandler(sensible + "!cache_ttl 5"), "such as 30s"},
	{inHandler(sensible + "!allow write_tool"), "Did you mean: write_tools"},
	{inHandler(sensible + "!require_approval readonly"), "write, admin"},
	{inHandler(sensible + "!cache_ttl -1s"), "such as 30s"},
	{inHandler(sensible + "!rate_limit 60"), "60 1m"},
	{inHandler(sensible + "!rate_limit 60 0s"), "positive window"},
	{inHandler(sensible + "!structured_content of"), "Did you mean: off"},
	{inHandler(sensible + "!profile few query_klass"), "query_class"},
	{inHandler(sensible + "protected_fields _User * a; !protected_fields _User * b"), "already set"},
	{inHandler(sensible + "!protected_fields _User * a,b"), "not a field name"},
	{inHandler(sensible + "!agent first {; auth none; scope public; }"), "agent first is already set"},
	{inHandler(sensible + "!agent second {; auth token first; scope master; }"), "never reached"},
	{inHandler(theApp + "!agent a {; scope public; }"), "auth: is required"},
	{inHandler(theApp + "!agent a {; auth token t; }"), "scope: is required"},
	{inHandler("server_url http://localhost; app_id a; agent a {; auth none; !scope master; }"), "master_key"},
	{
		inHandler("server_url http://localhost; app_id a; agent a {; auth parse_session; !tenant_from_role o; }"),
		"master",
	},
	{inHandler(sensible + "!approval_page"), "without require_approval"},
	{inAgent("!auth jwt {; issuer https://id.example.com; }; scope public"), "audience: is required"},
	{inAgent("auth jwt {; !issuer id.example.com; audience a; }; scope public"), "starting with http://"},
	{inAgent("auth jwt {; !isuer https://id.example.com; }; scope public"), "Did you mean: issuer"},
	{inAgent("auth parse_login; !scope master"), "the user's own"},
	{inAgent("auth parse_login {; !login_url http://app.example.com/in; }"), "must be https"},
	{inAgent("auth parse_login {; !allowed_redirects claude.ai; }"), "such as https://claude.ai"},
	{inAgent("auth parse_login {; !allowed_redirects https://claude.ai/api; }"), "with no path"},
	{
		inHandler(theApp + "agent a {; auth parse_login; }; agent b {; !auth parse_login {; app_name B; }; }"),
		"one sign-in",
	},
	{inHandler(sensible + "!reads direct"), "direct needs the handler's mongo_uri"},
	{inClass("!reads direct"), "direct needs the handler's mongo_uri"},
	{inClass("!reads drect"), "Did you mean: direct"},
	{inHandler(sensible + "!collection_prefix px_"), "needs the handler's mongo_uri"},
	{inHandler(sensible + "!mongo_uri postgres://me:HUSH@localhost/app"), "must be like mongodb://"},
	{inHandler(sensible + "!mongo_uri mongodb://me:HUSH/HUSH@localhost/app"), "percent-encoded"},
	{inHandler(sensible + "!mongo_uri mongodb://me:HUSH@localhost"), "must name the app's database"},
	{inAgent("auth token t; !scope user u1"), "user needs the handler's mongo_uri"},
	{inAgent("auth token t; !scope role staff"), "role needs the handler's mongo_uri"},
	{withMongo("!scope user"), "user needs a user's id"},
	{withMongo("!scope user *"), "cannot be a user's id"},
	{withMongo("!scope user role:staff"), "cannot be a user's id"},
	{withMongo("!scope role role:staff"), "bare name"},
	{strings.Replace(withMongo("!scope role staff"), "agent", "reads rest; agent", 1), "forbids for every class"},
	{inAgent("!auth tokn t"), "Did you mean: token"},
	{inAgent("!auth HUSH"), "one of caddy, "},
	{inAgent("!auth token"), "write token <secret>..."},
	{inAgent("!auth token {header.X-Token}"), "read once, at load"},
	{inAgent("!auth none please"), "too many arguments"},
	{inAgent("!auth caddy admin"), "would let everyone in"},
	{inAgent("auth parse_session; !scope master"), "the user's own"},
	{inAgent("auth none; !scope mastr"), "Did you mean: master"},
	{inAgent("auth none; !scope impersonate mint"), "a user's id before mint"},
	{inAgent("auth none; !scope impersonate u1 HUSH"), "only mint can follow"},
	{inAgent("auth none; !scope session r:1 mint"), "only impersonate takes mint"},
	{inHandler("server_url http://localhost; app_id a; agent a {; auth none; !scope impersonate u1; }"), "master_key"},
	{inHandler(sensible + "!canary_regexp (a"), "RE2"},
	{inHandler(sensible + "!canary_regexp a*"), "matches empty text"},
	{inHandler(sensible + "canary a; !canary_action block"), "log or refuse"},
	{inHandler(sensible + "!canary_action refuse"), "needs a canary"},
	{inHandler(sensible + "!provenance yes"), "one of on, off"},
	{inHandler(sensible + "!cost_per_million_tokens $3"), "US dollars"},
	{inHandler(sensible + "!strict_markers; class Note {; usage </schema\u200b_description>; }"), "class Note: usage"},
	{inAgent("auth none; !scope session"), "needs a token"},
	{inAgent("auth none; !scope public HUSH"), "takes no value"},
	{inMaster("!auth none"), "auth is already set"},
	{inMaster("!permission write"), "Did you mean: permissions"},
	{inMaster("!permissions wirte"), "write"},
	{inMaster("!tools leen"), "lean"},
	{inMaster("tools lean; !except_tools count_object"), "count_objects"},
	{inMaster("classes A B; !except_classes B"), "keep one"},
	{inMaster("!except_classes A,B"), "A,B"},
	{inMaster("!match {; }"), "would always hold"},
	{inMaster("!match nonsense 1"), "nonsense"},
	{inMaster(`!filter Note {"a": 1}`), "backticks"},
	{inMaster("!filter Note `{a: 1}`"), "not JSON"},
	{inMaster("!filter Note `{\"$where\": \"1\"}`; filter Note `{\"a\": 1}`"), "$where"},
	{inMaster("!filter Note `{\"a\": \"{http.auth.user.id}\"}`"), "cannot take a placeholder"},
	{inMaster("!filter Note `{\"a\": \"{parse_mcp.userid}\"}`"), "cannot take a placeholder"},
	{inMaster("!filter Note `{\"a\": \"u_{parse_mcp.user_id}\"}`"), "must be a whole value"},
	{inMaster("!filter Note `{\"a\": {\"$regex\": \"{parse_mcp.user_id}\"}}`"), "must be a whole value"},
	{inMaster("!filter Note `{\"a\": {\"$gt\": \"{parse_mcp.user_id}\"}}`"), "must be a whole value"},
	{inMaster("!tenant org_{parse_mcp.user_id}"), "must be the whole value"},
	{inMaster("!label {header.X}{parse_mcp.user_id}"), "must be the whole value"},
	{inClass("!canonical_filter `{\"a\": \"{parse_mcp.user_id}\"}`"), "cannot take a placeholder"},
	{inMaster("!tenant_from Profile user"), "write tenant_from <class> <user_field> <tenant_field>"},
	{inMaster("!tenant_from Profile user company.id; tenant_from Profile user team"), "is not a field"},
	{inMaster("!tenant_from _SCHEMA user company"), "internal to Parse Server"},
	{inMaster("!tenant_from Profile user company Note"), "has no tenant_scope"},
	{
		inHandler("server_url http://localhost; app_id a; agent a {; auth parse_session; !tenant_from P u c; }"),
		"needs master_key or mongo_uri",
	},
	{inMaster("!filter No-te `{\"a\": 1}`"), "No-te"},
	{inMaster("!tenant a Note; tenant b"), `"Note" has no tenant_scope`},
	{inHandler(sensible + "!refuse_collscan now"), "one of show_plan"},
	{inHandler("server_url http://localhost; app_id a; " + anAgent + "!refuse_collscan"), "needs master_key or"},
	{inMaster("!tenant_bypass Note"), `"Note" has no tenant_scope`},
	{inMaster("!tenant_from_role org_"), "needs a user"},
	{inClass("!hiden"), "Did you mean: hidden"},
	{inClass("!hidden always"), "hidden except_master"},
	{inClass("hidden; !unhidden"), "contradict"},
	{inClass("hidden; !visible"), "contradict"},
	{inClass("!description A few words"), "too many arguments"},
	{inClass("!fields a, b"), "not a field name"},
	{inClass("fields a; !join_fields b"), "not in fields"},
	{inClass("!canonical_filter `[]`"), "canonical_filter"},
	{inClass("field a A {; value x X; !value x Y; }"), "value x is already set"},
	{inClass("field a A {; !values x X; }"), "Did you mean: value"},
	{inHandler(sensible + "!class _Hooks {; unhidden; }"), "never be exposed"},
	{inHandler(sensible + "class A {; hidden; }; !class A {; visible; }"), "class A is already set"},
}

func unfold(folded string) (text string, markedLine int) {
	text = strings.ReplaceAll(folded, "; ", "\n")
	before, after, _ := strings.Cut(text, "!")
	return before + after, strings.Count(before, "\n") + 1
}

func TestMistakesNameTheirLineAndTheFix(t *testing.T) {
	for _, mistake := range mistakes {
		text, line := unfold(":8080 {; " + mistake.caddyfile + "; }")
		_, err := adapt(text)
		got := fmt.Sprint(err)
		if !strings.Contains(got, mistake.want) || !strings.HasSuffix(got, fmt.Sprintf("Caddyfile:%d", line)) {
			t.Errorf("%s\n got: %s\nwant: %s, on line %d", mistake.caddyfile, got, mistake.want, line)
		}
		if strings.Contains(got, "HUSH") {
			t.Errorf("the error repeats what may be a secret: %s", got)
		}
	}
}

// Whatever the Caddyfile accepts must also be accepted as JSON.
func FuzzCaddyfile(f *testing.F) {
	_, sample, _ := strings.Cut(readFile(f, "testdata/every_option.caddyfile"), "@tls /api/mcp")
	f.Add("parse_mcp" + sample)
	for _, mistake := range mistakes {
		text, _ := unfold(mistake.caddyfile)
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		// Tokenize, unlike the adapter, follows no import.
		tokens, err := caddyfile.Tokenize([]byte(text), "Caddyfile")
		var parsed, decoded Handler
		if err == nil {
			err = parsed.UnmarshalCaddyfile(caddyfile.NewDispenser(tokens))
		}
		if err != nil {
			return
		}
		data, err := json.Marshal(parsed)
		if err == nil {
			err = caddy.StrictUnmarshalJSON(data, &decoded)
		}
		if err == nil {
			err = decoded.check()
		}
		// JSON cannot hold bytes that are not UTF-8, so two such names can become one.
		if err != nil && text == strings.ToValidUTF8(text, "") {
			t.Errorf("%s is refused: %v", data, err)
		}
	})
}
