package commands

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// This file runs Parse Server with options, and behind proxies, that change how it answers. Each
// test shows both what is served and what check says.

// threeWays serves an app with a master key at /master, with MongoDB at /mongo, and with neither at /bare.
func threeWays(t *testing.T, app *harness.App) (caddy *harness.Caddy, handlers map[string]string) {
	t.Helper()
	handlers = map[string]string{}
	var all []string
	for way, line := range map[string]string{
		"master": "master_key " + app.MasterKey, "mongo": "mongo_uri " + app.DatabaseURI, "bare": "",
	} {
		handlers[way] = fmt.Sprintf("parse_mcp /%s {\nname %[1]s\nserver_url %s\napp_id %s\n%s\n%s}",
			way, app.URL, app.AppID, line, members("classes Note"))
		all = append(all, handlers[way])
	}
	return harness.StartCaddy(t, harness.Site(all...)), handlers
}

// badTokens returns one that is unknown, one that has expired, and one whose user is gone.
func badTokens(t *testing.T, app *harness.App) []string {
	t.Helper()
	expired, deleted := app.User(t, "expired"), app.User(t, "deleted")
	db := database(t, app.DatabaseURI)
	_, err := db.Collection("_Session").UpdateOne(t.Context(),
		bson.M{"_session_token": expired.SessionToken}, bson.M{"$set": bson.M{"expiresAt": time.Unix(1, 0)}})
	harness.Check(t, err)
	_, err = db.Collection("_User").DeleteOne(t.Context(), bson.M{"_id": deleted.ID})
	harness.Check(t, err)
	return []string{"r:unknown", expired.SessionToken, deleted.SessionToken}
}

func wantServed(t *testing.T, url string, user stack.User, bad []string) {
	t.Helper()
	caller := harness.Caller{URL: url, Token: user.SessionToken}
	if got := caller.Call(t, "whoami", `{}`); !strings.Contains(got.Text, user.ID) || countOf(t, caller, "Note") != 1 {
		t.Errorf("%s: %s is not served as themselves: %s", url, user.ID, got.Text)
	}
	for _, token := range bad {
		harness.Caller{URL: url, Token: token}.RPC(t, "tools/list", nil).WantStatus(t, http.StatusUnauthorized)
	}
}

func TestATriggerOnUsersCannotDisownOrSwapACaller(t *testing.T) {
	app := harness.NewApp(t, stack.ParseOptions{
		Cloud: "testdata/users.js", Extra: map[string]any{"enforcePrivateUsers": false},
	})
	app.Create(t, "Note", stack.Object{})
	plain := app.User(t, "plain")
	_, err := database(t, app.DatabaseURI).Collection("_User").
		UpdateOne(t.Context(), bson.M{"_id": plain.ID}, bson.M{"$set": bson.M{"_rperm": bson.A{"*"}}})
	harness.Check(t, err)
	users := []stack.User{plain, app.User(t, "hidden"), app.User(t, "dropped"), app.User(t, "swapped")}
	bad := badTokens(t, app)
	caddy, _ := threeWays(t, app)
	for _, way := range []string{"/master", "/bare"} {
		for _, user := range users {
			wantServed(t, caddy.URL+way, user, bad)
		}
	}
}

func TestSessionsAreCheckedWhereUsersMeIsOfNoUse(t *testing.T) {
	for option, value := range map[string]any{
		"routeAllowList":            []string{"health", "batch", "classes/Note(/.*)?"},
		"enableExpressErrorHandler": true,
	} {
		t.Run(option, func(t *testing.T) {
			extra := map[string]any{option: value}
			app := harness.NewApp(t, stack.ParseOptions{Version: stack.NewestParse, Extra: extra})
			app.Create(t, "Note", stack.Object{})
			app.Create(t, "Other", stack.Object{})
			kim, bad := app.User(t, "kim"), badTokens(t, app)
			caddy, handlers := threeWays(t, app)
			wantServed(t, caddy.URL+"/master", kim, bad)
			wantServed(t, caddy.URL+"/mongo", kim, bad)
			on(t, handlers["master"], "check", "--user", "kim").want(t, 0, "Note (1 row)")
			on(t, handlers["mongo"], "check").want(t, 0)

			refused := harness.Caller{URL: caddy.URL + "/bare", Token: bad[0]}
			refused.RPC(t, "tools/list", nil).WantStatus(t, http.StatusServiceUnavailable)
			if log := caddy.Log(); !strings.Contains(log, "set a working master_key or mongo_uri") {
				t.Errorf("the log names no fix:\n%s", log)
			}
			on(t, handlers["bare"], "check").want(t, 1, "No user can be served", option)
			on(t, handler(app.URL, app.AppID, "master_key wrong"), "check").want(t, 1, "the master key is wrong")
			if option == "routeAllowList" {
				on(t, harness.Handler(app, agent("web", "auth parse_login", "classes Other")), "check").want(t, 1,
					"leaves out login", "keeps callers from Other", "can give no caller any class", "2 faults")
				on(t, harness.Handler(app, members()+function("ping", "permission readonly")), "check").
					want(t, 0, "function ping: Parse Server's routeAllowList keeps callers from it")
			}
		})
	}
}

func TestSessionsMeIsEnoughWithNoOtherKey(t *testing.T) {
	allowed := map[string]any{"routeAllowList": []string{"health", "sessions/me", "classes/Note"}}
	app := harness.NewApp(t, stack.ParseOptions{Version: stack.NewestParse, Extra: allowed})
	app.Create(t, "Note", stack.Object{})
	kim, bad := app.User(t, "kim"), badTokens(t, app)
	caddy, handlers := threeWays(t, app)
	wantServed(t, caddy.URL+"/mongo", kim, bad)
	unknownOrExpired := bad[:2]
	wantServed(t, caddy.URL+"/bare", kim, unknownOrExpired)
	on(t, handlers["bare"], "check").want(t, 0)
}

func limitedApp(t *testing.T, trustProxy []string) *harness.App {
	t.Helper()
	limit := map[string]any{
		"requestPath": "/users/me", "requestCount": 10, "requestTimeWindow": 600_000, "includeInternalRequests": true,
	}
	return harness.NewApp(t, stack.ParseOptions{
		Version: stack.NewestParse, Cloud: "testdata/addresses.js",
		Extra: map[string]any{"rateLimit": []any{limit}, "trustProxy": trustProxy},
	})
}

func TestParseServerSeesTheCallersAddress(t *testing.T) {
	const address = "203.0.113.7"
	app := limitedApp(t, []string{"loopback"})
	app.CreateClass(t, stack.Class{Name: "Visit", Fields: stack.Fields{
		"page": stack.String, "savedFrom": stack.String, "readFrom": stack.String,
	}})
	kim, err := app.Anonymous().SignUp(t.Context(), "kim", password, nil)
	harness.Check(t, err)
	body := "allow write_tools raw_crud\n" + members("permissions write") + class("Visit", "writable_fields page")
	site := harness.Site(harness.Handler(app, body))
	wantSeen := func(caddy *harness.Caddy, page, want string) {
		t.Helper()
		caller := harness.Caller{URL: caddy.URL + "/mcp", Token: kim.SessionToken}.With("X-Forwarded-For", address)
		saved := caller.Call(t, "create_object", `{"class_name": "Visit", "data": {"page": "`+page+`"}}`)
		read := caller.Call(t, "query_class", `{"class_name": "Visit", "where": {"page": "`+page+`"}}`)
		if strings.Count(read.Text, `"`+want+`"`) != 2 {
			t.Errorf("want a row saved and read from %s:\n%s\n%s", want, saved.Text, read.Text)
		}
	}
	wantSeen(harness.StartCaddy(t, site), "forged", "127.0.0.1")

	// masterKeyIps would refuse a request of the master key that named the caller.
	proxied := harness.StartCaddy(t, "{\nservers {\ntrusted_proxies static 127.0.0.1/32\n}\n}\n"+site)
	wantSeen(proxied, "proxied", address)
	on(t, harness.Handler(app, members()), "check").want(t, 0).lacks(t, "rateLimit")
}

func TestWrongTokensDoNotUseUpASharedRateLimit(t *testing.T) {
	app := limitedApp(t, []string{})
	app.Create(t, "Note", stack.Object{})
	url := harness.Serve(t, app, members())
	for i := range 15 {
		refused := harness.Caller{URL: url, Token: fmt.Sprint("r:wrong", i)}
		refused.RPC(t, "tools/list", nil).WantStatus(t, http.StatusUnauthorized)
	}
	wantServed(t, url, app.User(t, "kim"), nil)
	on(t, harness.Handler(app, members()), "check").want(t, 0, "rateLimit counts all users as one", "trustProxy")
}

func TestCheckNamesMasterKeyIPsOnVersion6(t *testing.T) {
	app := harness.NewApp(t, stack.ParseOptions{
		Version: "6.5", Extra: map[string]any{"masterKeyIps": []string{"192.0.2.1"}},
	})
	on(t, harness.Handler(app, members()), "check").
		want(t, 1, "The master key is right", "masterKeyIps. It is 127.0.0.1")
	on(t, handler(app.URL, app.AppID, "master_key wrong"), "check").want(t, 1, "the master key is wrong")
}

type proxyAnswer struct {
	status int
	body   string
}

// answering returns the app behind a proxy that passes each new row of Posted on, and then gives its own answer.
func answering(t *testing.T, app *harness.App, answer *atomic.Pointer[proxyAnswer]) *harness.App {
	t.Helper()
	target, err := url.Parse(app.URL)
	harness.Check(t, err)
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: target.Scheme, Host: target.Host})
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		own := answer.Load()
		if own == nil || r.Method != http.MethodPost || !strings.HasSuffix(r.URL.Path, "/classes/Posted") {
			forward.ServeHTTP(w, r)
			return
		}
		forward.ServeHTTP(httptest.NewRecorder(), r)
		w.WriteHeader(own.status)
		_, _ = io.WriteString(w, own.body)
	}))
	t.Cleanup(proxy.Close)
	behind := *app.Parse
	behind.URL = proxy.URL + target.Path
	return &harness.App{Parse: &behind}
}

func TestAProxysRefusalLeavesAWriteUnknown(t *testing.T) {
	a := sharedAgency(t)
	a.CreateClass(t, stack.Class{Name: "Posted", Fields: stack.Fields{"text": stack.String}})
	var answer atomic.Pointer[proxyAnswer]
	body := withKey + "allow write_tools raw_crud\n" + members("permissions write") +
		class("Posted", "writable_fields text")
	caller := harness.Caller{URL: harness.Serve(t, answering(t, a.App, &answer), body), Token: a.kim.SessionToken}
	answers := []proxyAnswer{
		{408, ""}, {408, `{"code": 408, "error": "timeout"}`}, {400, `{"code": 400, "message": "bad"}`},
		{403, "<h1>Forbidden</h1>"}, {404, ""}, {409, ""}, {413, ""}, {429, ""}, {499, ""}, {302, ""},
	}
	for i, own := range answers {
		answer.Store(&own)
		got := caller.Call(t, "create_object", `{"class_name": "Posted", "data": {"text": "a"}}`)
		if !got.IsError || !strings.Contains(got.Text, "outcome is unknown") || countOf(t, caller, "Posted") != i+1 {
			t.Errorf("%v: %s", own, got.Text)
		}
	}
}
