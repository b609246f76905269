package versions

import (
	"encoding/json"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"golang.org/x/oauth2"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

const (
	password    = "correct horse"
	helperToken = "a-token-that-impersonates-ann-0123456789"
)

// blog has three posts by two authors. Ann may read a and, as an editor, b. She may not read c.
// The shelf holds all three, and each of them is tagged with the author x, except a.
type blog struct {
	*harness.App
	ann stack.User
}

func newBlog(t *testing.T, app *harness.App) blog {
	t.Helper()
	ann, err := app.Master().SignUp(t.Context(), "ann", password, stack.Object{"objectId": "ann"})
	harness.Check(t, err)
	app.Role(t, stack.Role{Name: "editor", Users: []string{ann.ID}})
	app.Create(t, "Author", stack.Object{"objectId": "x", "name": "Xi"}, stack.Object{"objectId": "y", "name": "Yu"})
	editors := stack.ReadOnly("role:editor")
	app.CreateClass(t, stack.Class{Name: "Shelf", CLP: editors})
	for _, post := range []struct{ id, author, tagged, reader string }{
		{"a", "x", "y", ann.ID}, {"b", "y", "x", "role:editor"}, {"c", "x", "x", "ben"},
	} {
		app.Create(t, "Post", stack.Object{
			"objectId": post.id, "title": post.id, "ACL": stack.ReadableBy(post.reader),
			"author": stack.Pointer("Author", post.author), "tagged": stack.AddRelation("Author", post.tagged),
		})
	}
	app.Create(t, "Shelf", stack.Object{"objectId": "s", "posts": stack.AddRelation("Post", "a", "b", "c")})
	return blog{app, ann}
}

// serve starts Caddy with further options for the handler.
func (b blog) serve(t *testing.T, options string) *harness.Caddy {
	t.Helper()
	return harness.StartCaddy(t, b.caddyfile(options))
}

func (b blog) caddyfile(options string) string {
	return harness.Site(harness.Handler(b.App, fmt.Sprintf(`
		%s
		rate_limit off
		allow write_tools raw_crud
		agent helper {
			auth token %s
			scope impersonate ann mint
		}
		agent devices {
			auth parse_session
			permissions write
			filter Post {"title":{"$ne":"draft"}}
		}`, options, helperToken)))
}

func as(caddy *harness.Caddy, token string) harness.Caller {
	return harness.Caller{URL: caddy.URL + "/mcp", Token: token}
}

// want compares what a gjson path takes from a tool's result.
func want(t *testing.T, c harness.Caller, tool, args, path, expected string) {
	t.Helper()
	result := c.Call(t, tool, args)
	if got := gjson.Get(result.Text, path).Raw; result.IsError || got != expected {
		t.Errorf("%s %s: want %s at %s, got %s", tool, args, expected, path, result.Text)
	}
}

func wantPosts(t *testing.T, c harness.Caller, where, titles string) {
	t.Helper()
	args := `{"class_name": "Post", "order": "title", "where": ` + where + `}`
	want(t, c, "query_class", args, "results.#.title", titles)
}

const (
	onShelf = `"$relatedTo": {"object": {"__type": "Pointer", "className": "Shelf", "objectId": "s"}, "key": "posts"}`
	taggedX = `"tagged": {"__type": "Pointer", "className": "Author", "objectId": "x"}`
	join    = `{"class_name": "Post", "pipeline": [
		{"$lookup": {"from": "Author", "localField": "author", "foreignField": "objectId", "as": "by"}},
		{"$unwind": "$by"}, {"$sort": {"title": 1}}, {"$project": {"name": "$by.name"}}]}`
)

func testReads(t *testing.T, ann harness.Caller) {
	t.Helper()
	wantPosts(t, ann, `{}`, `["a","b"]`)
	wantPosts(t, ann, `{`+onShelf+`}`, `["a","b"]`)
	wantPosts(t, ann, `{`+taggedX+`}`, `["b"]`)
	wantPosts(t, ann, `{"$or": [{`+taggedX+`}, {"title": "c"}], `+onShelf+`}`, `["b"]`)
	wantPosts(t, ann, `{"author": {"$inQuery": {"className": "Author", "where": {"name": "Xi"}}}}`, `["a"]`)
	want(t, ann, "count_objects", `{"class_name": "Post"}`, "count", "2")
	want(t, ann, "query_class", `{"class_name": "Post", "order": "title", "include": ["author"]}`,
		"results.#.author.name", `["Xi","Yu"]`)
	testGrouping(t, ann)
}

func testGrouping(t *testing.T, ann harness.Caller) {
	t.Helper()
	want(t, ann, "distinct", `{"class_name": "Post", "field": "title", "sort": "asc"}`, "values", `["a","b"]`)
	want(t, ann, "group_by", `{"class_name": "Post", "field": "author"}`, "groups.#.value", `[1,1]`)
	want(t, ann, "group_by_date", `{"class_name": "Post", "field": "createdAt", "interval": "year"}`,
		"groups.#.value", `[2]`)
}

func TestTour(t *testing.T) {
	eachPair(t, func(t *testing.T, p pair) {
		b := newBlog(t, p.app(t))
		// Parse Server takes an empty list for an empty object here.
		lists := stack.Object{"find": stack.Allow("*"), "delete": []string{}, "protectedFields": []string{}}
		odd := stack.Object{"className": "Odd", "classLevelPermissions": lists}
		harness.Check(t, b.Master().Do(t.Context(), http.MethodPost, "/schemas/Odd", odd, nil))

		rest := b.serve(t, fmt.Sprintf(`
			client_key %s
			live_query_url %s
			agent members {
				auth parse_login
			}`, b.ClientKey, b.LiveQueryURL))
		direct := b.serve(t, "reads direct\nmongo_uri "+b.DatabaseURI)
		ann := as(rest, b.ann.SessionToken)

		t.Run("reads through Parse Server", func(t *testing.T) { testReads(t, ann) })
		t.Run("direct reads", func(t *testing.T) { testReads(t, as(direct, b.ann.SessionToken)) })
		t.Run("a join", func(t *testing.T) {
			want(t, as(direct, b.ann.SessionToken), "aggregate", join, "results.#.name", `["Xi","Yu"]`)
		})
		t.Run("a list in a class's permissions", func(t *testing.T) {
			for _, caddy := range []*harness.Caddy{rest, direct} {
				want(t, as(caddy, b.ann.SessionToken), "query_class", `{"class_name": "Odd"}`, "results", `[]`)
			}
		})
		t.Run("signing in", func(t *testing.T) { wantPosts(t, as(rest, signIn(t, rest.URL)), `{}`, `["a","b"]`) })
		t.Run("a write, seen live", func(t *testing.T) { testLiveWrite(t, ann) })
		t.Run("minting a session", func(t *testing.T) { testMinting(t, b, rest) })
	})
}

func testLiveWrite(t *testing.T, ann harness.Caller) {
	ann = ann.InSession(t)
	stream := ann.Listen(t)
	ann.RPC(t, "resources/subscribe", `{"uri": "parse://Post/count"}`).Decode(t, new(struct{}))
	ann.Call(t, "create_object", `{"class_name": "Post", "data": {"title": "d"}}`).Decode(t, new(struct{}))
	if got := stream.Next(t); got.Method != "notifications/resources/updated" {
		t.Errorf("got %+v", got)
	}
	wantPosts(t, ann, `{"title": "d"}`, `["d"]`)
}

func testMinting(t *testing.T, b blog, caddy *harness.Caddy) {
	ofAnn := stack.Query{Where: stack.Object{"user": b.ann.Pointer()}}
	sessions, err := b.Master().Find(t.Context(), "_Session", ofAnn)
	harness.Check(t, err)
	for _, session := range sessions {
		harness.Check(t, b.Master().Delete(t.Context(), "_Session", session.ID()))
	}
	wantPosts(t, as(caddy, helperToken), `{"title": {"$lt": "d"}}`, `["a","b"]`)
}

var stateInput = regexp.MustCompile(`name="state" value="([^"]+)"`)

// signIn takes Ann through the OAuth flow, and returns her access token.
func signIn(t *testing.T, site string) string {
	const callback = "https://claude.ai/api/mcp/auth_callback"
	jar, err := cookiejar.New(nil)
	harness.Check(t, err)
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	browser := &http.Client{Jar: jar, CheckRedirect: stay}
	routes := site + "/mcp/oauth/"

	metadata := `{"client_name": "Claude", "redirect_uris": ["` + callback + `"]}`
	registered, _ := send(t, browser, http.MethodPost, routes+"register", metadata)
	config := oauth2.Config{
		ClientID:    gjson.Get(registered, "client_id").Str,
		RedirectURL: callback,
		Endpoint: oauth2.Endpoint{
			AuthURL: routes + "authorize", TokenURL: routes + "token", AuthStyle: oauth2.AuthStyleInParams,
		},
	}
	verifier := oauth2.GenerateVerifier()
	page, _ := send(t, browser, http.MethodGet, config.AuthCodeURL("s", oauth2.S256ChallengeOption(verifier)), "")
	state := stateInput.FindStringSubmatch(page)
	if state == nil {
		t.Fatalf("no sign-in form in %s", page)
	}
	form := url.Values{"state": {html.UnescapeString(state[1])}, "username": {"ann"}, "password": {password}}
	_, header := send(t, browser, http.MethodPost, routes+"sign-in", form.Encode())
	reply, err := url.Parse(header.Get("Location"))
	harness.Check(t, err)
	token, err := config.Exchange(t.Context(), reply.Query().Get("code"), oauth2.VerifierOption(verifier))
	harness.Check(t, err)
	return token.AccessToken
}

// send takes a form or JSON text as its body.
func send(t *testing.T, browser *http.Client, method, address, body string) (string, http.Header) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, address, strings.NewReader(body))
	harness.Check(t, err)
	if !json.Valid([]byte(body)) {
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	response, err := browser.Do(request)
	harness.Check(t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	harness.Check(t, err)
	if response.StatusCode >= http.StatusBadRequest {
		t.Fatalf("%s: HTTP %d: %s", request.URL.Path, response.StatusCode, answer)
	}
	return string(answer), response.Header
}
