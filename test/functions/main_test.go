// Package functions tests function and query blocks through Caddy, on the sample contract service
// and on functions that misbehave.
package functions

import (
	"encoding/json"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/dev/contracts"
	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

const (
	apiKey    = "key-0f1e2d3c4b5a"
	pin       = "48151"
	rootToken = "root-0123456789abcdef0123456789abcdef"
)

var longDescription = strings.Repeat("It repeats what it is sent. ", 20) + "The end."

// lookalikes are texts that a filter or a pipeline could take for more than text. An Item has each as its name.
var lookalikes = []string{
	"plain", "me", "null", "$name", "$$ROOT", "$$NOW", `{"$ne": null}`, "/pl/i", "/^p/", ".*", `ObjectId("plain")`,
	"Date()", "_User$nils", "'=1", "=1", "{param.text}", "{parse_mcp.user_id}", "{parse_mcp.session_token}", `a"b\`,
}

type world struct {
	*harness.App
	*contracts.Service
	caddy *harness.Caddy
}

var sharedWorld = harness.Shared(func(tb testing.TB) *world {
	cloud, err := filepath.Abs("testdata/cloud.js")
	harness.Check(tb, err)
	w := &world{App: harness.NewApp(tb, stack.ParseOptions{Cloud: cloud})}
	w.Service, err = contracts.Seed(tb.Context(), w.Parse)
	harness.Check(tb, err)
	w.seed(tb)

	written, err := os.ReadFile("testdata/tools.caddyfile")
	harness.Check(tb, err)
	at := func(path, body string) string {
		handler := harness.Handler(w.App, "mongo_uri "+w.DatabaseURI+"\n"+body)
		return strings.Replace(handler, "parse_mcp {", "parse_mcp "+path+" {", 1)
	}
	w.caddy = harness.StartCaddy(tb, harness.Site(
		at("/app", contracts.Tools),
		at("/odd", strings.Replace(string(written), "LONG", longDescription, 1)),
	), "API_KEY="+apiKey, "PIN="+pin)
	return w
})

func (w *world) seed(tb testing.TB) {
	w.CreateClass(tb,
		stack.Class{Name: "Call", Fields: stack.Fields{"tag": stack.String, "sent": stack.String}},
		stack.Class{Name: "Vault", CLP: stack.ReadOnly("role:nobody"), Fields: stack.Fields{"name": stack.String}},
	)
	nils := w.person("nils")
	w.Create(tb, "Vault",
		stack.Object{"name": "his", "ACL": stack.ReadableBy("nils")},
		stack.Object{"name": "hers", "ACL": stack.ReadableBy("nora")})
	items := []stack.Object{{"objectId": "unnamed", "owner": nils.Pointer(), "tags": []any{nils.Pointer()}}}
	for _, name := range lookalikes {
		items = append(items, stack.Object{"name": name, "tags": []string{name}})
	}
	w.Create(tb, "Item", items...)
}

func (w *world) person(id string) contracts.Person {
	return w.People[slices.IndexFunc(w.People, func(p contracts.Person) bool { return p.ID == id })]
}

// app is the sample service's own endpoint, and odd the one whose functions misbehave.
func (w *world) app(id string) harness.Caller {
	return harness.Caller{URL: w.caddy.URL + "/app", Token: w.person(id).SessionToken}
}

func (w *world) odd(id string) harness.Caller {
	return harness.Caller{URL: w.caddy.URL + "/odd", Token: w.person(id).SessionToken}
}

func (w *world) root() harness.Caller {
	return harness.Caller{URL: w.caddy.URL + "/odd", Token: rootToken}
}

// stored returns the rows that match a filter, read with the master key.
func (w *world) stored(tb testing.TB, class, where string) gjson.Result {
	tb.Helper()
	var reply json.RawMessage
	path := "/classes/" + class + "?order=objectId&limit=1000&where=" + url.QueryEscape(where)
	harness.Check(tb, w.Master().Do(tb.Context(), "GET", path, nil, &reply))
	return gjson.GetBytes(reply, "results")
}

// sent returns what the echo function got in the call with this tag, if there was one.
func (w *world) sent(tb testing.TB, tag string) gjson.Result {
	tb.Helper()
	return gjson.Parse(w.stored(tb, "Call", `{"tag": "`+tag+`"}`).Get("0.sent").Str)
}

func succeed(tb testing.TB, caller harness.Caller, tool string, args any) gjson.Result {
	tb.Helper()
	var result json.RawMessage
	caller.Call(tb, tool, args).Decode(tb, &result)
	return gjson.ParseBytes(result)
}

func wantRefused(tb testing.TB, result harness.Result, code, text string) {
	tb.Helper()
	if !result.IsError || result.Code != code || !strings.Contains(result.Text, text) {
		tb.Errorf("want %s with %q, got %q: %s", code, text, result.Code, result.Text)
	}
}

func wantJSON(tb testing.TB, got gjson.Result, want string) {
	tb.Helper()
	if !gjson.Valid(want) || !reflect.DeepEqual(got.Value(), gjson.Parse(want).Value()) {
		tb.Errorf(" got %s\nwant %s", got.Raw, want)
	}
}

func wantNone(tb testing.TB, text string, parts ...string) {
	tb.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			tb.Errorf("%q is in: %.2000s", part, text)
		}
	}
}

func texts(list gjson.Result) []string {
	var all []string
	for _, item := range list.Array() {
		all = append(all, item.Str)
	}
	slices.Sort(all)
	return all
}

// visible returns the ids of the contracts that match a filter and that a person may see.
func (w *world) visible(tb testing.TB, id, where string) []string {
	tb.Helper()
	person := w.person(id)
	var ids []string
	for _, row := range w.stored(tb, "Contract", where).Array() {
		company := row.Get("company.objectId").Str
		if slices.Contains(person.Companies,
			company) && (!row.Get("confidential").Bool() || person.Manages == company) {
			ids = append(ids, row.Get("objectId").Str)
		}
	}
	return ids
}

func wantTexts(tb testing.TB, got, want []string) {
	tb.Helper()
	if !slices.Equal(got, want) {
		tb.Errorf(" got %q\nwant %q", got, want)
	}
}

// pages follows next_call to the end, and returns the ids of the rows.
func pages(tb testing.TB, caller harness.Caller, tool, args string) (ids []string, count int) {
	tb.Helper()
	for args != "" && count < 20 {
		page := succeed(tb, caller, tool, args)
		count++
		ids = append(ids, texts(page.Get("results.#.objectId"))...)
		if next := page.Get("next_call"); next.Exists() && next.Get("tool").Str != tool {
			tb.Fatalf("next_call is %s", next.Raw)
		}
		args = page.Get("next_call.arguments").Raw
	}
	slices.Sort(ids)
	return ids, count
}
