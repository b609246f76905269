// Package signin tests signing in and approving in a browser, with Caddy, Parse Server, Chromium,
// the official clients and a real outside issuer. The rules of the flow are tested in internal/serve/oauth.
package signin

import (
	"encoding/json"
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/oauth2"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

const (
	password = "correct horse"
	callback = "https://claude.ai/api/mcp/auth_callback"

	members = `
		allow write_tools raw_crud
		require_approval write
		approval_page
		rate_limit off
		cache_ttl 0
		agent members {
			auth parse_login {
				app_name "Acme Help Desk"
			}
			permissions write
		}
		agent devices {
			auth parse_session
			permissions write
		}
		`
)

func TestMain(m *testing.M) { harness.Main(m) }

// In a world, each user may read the Note with their name.
type world struct {
	*harness.App
	ann, ben stack.User
}

var sharedWorld = harness.Shared(func(tb testing.TB) world {
	mfa := stack.Object{"enabled": true, "options": []string{"TOTP"}}
	w := world{App: harness.NewApp(tb, stack.ParseOptions{Extra: stack.Object{"auth": stack.Object{"mfa": mfa}}})}
	w.ann, w.ben = w.signUp(tb, "ann"), w.signUp(tb, "ben")
	w.CreateClass(tb, stack.Class{
		Name:   "Task",
		Fields: stack.Fields{"title": stack.String, "status": stack.String, "edits": stack.Number},
	})
	return w
})

func (w world) signUp(tb testing.TB, name string) stack.User {
	tb.Helper()
	user, err := w.Master().SignUp(tb.Context(), name, password, stack.Object{"objectId": name})
	harness.Check(tb, err)
	w.Create(tb, "Note", stack.Object{"title": name, "ACL": stack.ReadableBy(user.ID)})
	return user
}

func site(tb testing.TB, policy string) string {
	return harness.Site(harness.Handler(sharedWorld(tb).App, policy))
}

var sharedCaddy = harness.Shared(func(tb testing.TB) *harness.Caddy {
	return harness.StartCaddy(tb, site(tb, members))
})

type toolCaller interface {
	Call(tb testing.TB, tool string, args any) harness.Result
}

func wantNotes(t *testing.T, c toolCaller, want ...string) {
	t.Helper()
	var page struct{ Results []struct{ Title string } }
	c.Call(t, "query_class", `{"class_name": "Note", "order": "title"}`).Decode(t, &page)
	var got []string
	for _, row := range page.Results {
		got = append(got, row.Title)
	}
	if !slices.Equal(got, want) {
		t.Errorf("read the notes %q, want %q", got, want)
	}
}

func typeIn(b harness.Browser, name, password string) {
	b.Fill("username", name)
	b.Fill("password", password)
}

// A userAgent is a client and its user in one, speaking plain HTTP. It follows no redirect.
type userAgent struct {
	t        *testing.T
	http     *http.Client
	clientID string
}

func newUserAgent(t *testing.T) *userAgent {
	jar, err := cookiejar.New(nil)
	harness.Check(t, err)
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &userAgent{t: t, http: &http.Client{Jar: jar, CheckRedirect: stay}}
}

// send posts a form or JSON text, or with no body gets.
func (v *userAgent) send(address, body string, want int) (answer string, header http.Header) {
	v.t.Helper()
	method := http.MethodPost
	if body == "" {
		method = http.MethodGet
	}
	request, err := http.NewRequestWithContext(v.t.Context(), method, address, strings.NewReader(body))
	harness.Check(v.t, err)
	if !json.Valid([]byte(body)) {
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	response, err := v.http.Do(request)
	harness.Check(v.t, err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	harness.Check(v.t, err)
	if response.StatusCode != want {
		v.t.Fatalf("%s: got HTTP %d, want %d: %s", request.URL.Path, response.StatusCode, want, data)
	}
	return string(data), response.Header
}

var statePattern = regexp.MustCompile(`name="state" value="([^"]+)"`)

func stateIn(page string) string {
	return html.UnescapeString(statePattern.FindStringSubmatch(page)[1])
}

// authorizeURL registers a client with one node, and returns where it would send its user on another.
func (v *userAgent) authorizeURL(registrar, node, name, redirect, verifier string) string {
	v.t.Helper()
	metadata, err := json.Marshal(stack.Object{"client_name": name, "redirect_uris": []string{redirect}})
	harness.Check(v.t, err)
	answer, _ := v.send(registrar+"/mcp/oauth/register", string(metadata), http.StatusCreated)
	var client struct {
		ID string `json:"client_id"`
	}
	harness.Check(v.t, json.Unmarshal([]byte(answer), &client))
	v.clientID = client.ID
	config := oauth2.Config{
		ClientID:    client.ID,
		RedirectURL: redirect,
		Endpoint:    oauth2.Endpoint{AuthURL: node + "/mcp/oauth/authorize"},
	}
	return config.AuthCodeURL("s", oauth2.S256ChallengeOption(verifier))
}

// signIn gives each step to the other node.
func (v *userAgent) signIn(one, other, name string) oauth2.Token {
	v.t.Helper()
	verifier := oauth2.GenerateVerifier()
	page, _ := v.send(v.authorizeURL(one, other, "Claude", callback, verifier), "", http.StatusOK)
	form := url.Values{"state": {stateIn(page)}, "username": {name}, "password": {password}, "write": {"on"}}
	_, header := v.send(one+"/mcp/oauth/sign-in", form.Encode(), http.StatusSeeOther)
	reply, err := url.Parse(header.Get("Location"))
	harness.Check(v.t, err)
	return v.token(other, url.Values{
		"grant_type":    {"authorization_code"},
		"code":          {reply.Query().Get("code")},
		"code_verifier": {verifier},
	}, http.StatusOK)
}

func (v *userAgent) token(node string, form url.Values, want int) (token oauth2.Token) {
	v.t.Helper()
	form.Set("client_id", v.clientID)
	answer, _ := v.send(node+"/mcp/oauth/token", form.Encode(), want)
	harness.Check(v.t, json.Unmarshal([]byte(answer), &token))
	return token
}

func (v *userAgent) refresh(node string, old oauth2.Token, want int) oauth2.Token {
	v.t.Helper()
	return v.token(node, url.Values{"grant_type": {"refresh_token"}, "refresh_token": {old.RefreshToken}}, want)
}

// openAccount signs in to the account page, and gives each step to the other node.
func (v *userAgent) openAccount(one, other, name string) string {
	v.t.Helper()
	page, _ := v.send(one+"/mcp/account", "", http.StatusOK)
	form := url.Values{"state": {stateIn(page)}, "username": {name}, "password": {password}}
	v.send(other+"/mcp/oauth/sign-in", form.Encode(), http.StatusSeeOther)
	page, _ = v.send(one+"/mcp/account", "", http.StatusOK)
	return page
}

// press sends the account page's first form that has the field, and returns the page that follows.
func (v *userAgent) press(node, page, field string) string {
	v.t.Helper()
	value := regexp.MustCompile(`name="` + field + `" value="([^"]+)"`).FindStringSubmatch(page)
	if value == nil {
		v.t.Fatalf("no form has %s:\n%s", field, page)
	}
	form := url.Values{"state": {stateIn(page)}, field: {html.UnescapeString(value[1])}}
	_, header := v.send(node+"/mcp/account", form.Encode(), http.StatusSeeOther)
	_, query, _ := strings.Cut(header.Get("Location"), "?")
	page, _ = v.send(node+"/mcp/account?"+query, "", http.StatusOK)
	return page
}

func bearing(node string, token oauth2.Token) harness.Caller {
	return harness.Caller{URL: node + "/mcp", Token: token.AccessToken}
}
