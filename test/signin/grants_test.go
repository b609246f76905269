package signin

import (
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"golang.org/x/oauth2"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// sessionsOf returns the tokens of the sessions that sign-in made for a user.
func (w world) sessionsOf(t *testing.T, user stack.User) (tokens []string) {
	t.Helper()
	where := stack.Object{"user": user.Pointer(), "installationId": stack.Object{"$regex": "^parse_mcp-"}}
	rows, err := w.Master().Find(t.Context(), "_Session", stack.Query{Where: where})
	harness.Check(t, err)
	for _, row := range rows {
		tokens = append(tokens, fmt.Sprint(row["sessionToken"]))
	}
	return tokens
}

func TestAGrantSurvivesARestartAndEndsWithItsSession(t *testing.T) {
	w, caddy, v := sharedWorld(t), harness.StartCaddy(t, site(t, members)), newUserAgent(t)
	eve := w.signUp(t, "eve")
	token := v.signIn(caddy.URL, caddy.URL, "eve")
	caddy.Kill()
	harness.Check(t, caddy.Start(t.Context()))
	wantNotes(t, bearing(caddy.URL, token), "eve")
	token = v.refresh(caddy.URL, token, http.StatusOK)
	wantNotes(t, bearing(caddy.URL, token), "eve")

	session, grants := w.sessionsOf(t, eve)[0], 0
	harness.Check(t, filepath.WalkDir(caddy.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		grants += strings.Count(filepath.ToSlash(path), "parse_mcp/grants/")
		content, err := os.ReadFile(path) //nolint:gosec // the test's own folder
		for _, secret := range []string{session, password, token.AccessToken, token.RefreshToken} {
			if strings.Contains(string(content), secret) {
				t.Errorf("%s holds the secret %s", path, secret)
			}
		}
		return err
	}))
	if grants != 1 {
		t.Errorf("Caddy's storage has %d records of grants, want 1", grants)
	}

	// However often an ended token comes, it is told to refresh and is not throttled as a guess.
	harness.Check(t, w.As(session).LogOut(t.Context()))
	for i := range 50 {
		if i == 25 {
			v.refresh(caddy.URL, token, http.StatusBadRequest)
		}
		bearing(caddy.URL, token).WantStatus(t, http.StatusUnauthorized)
	}
}

func TestGrantsAndApprovalsWorkAcrossNodes(t *testing.T) {
	w, valkey := sharedWorld(t), harness.NewValkey(t, stack.ValkeyOptions{})
	options := fmt.Sprintf("store redis %s\npublic_url http://localhost:%d\n", valkey.URL, harness.Port(t))
	caddyfile := site(t, members+options)
	one, other := harness.StartCaddy(t, caddyfile).URL, harness.StartCaddy(t, caddyfile).URL
	finn, v := w.signUp(t, "finn"), newUserAgent(t)
	first := v.signIn(one, other, "finn")
	wantNotes(t, bearing(one, first), "finn")

	tokens := make([]oauth2.Token, 8)
	var processes sync.WaitGroup
	for i := range tokens {
		processes.Go(func() { tokens[i] = v.refresh([]string{one, other}[i%2], first, http.StatusOK) })
	}
	processes.Wait()
	for _, token := range tokens {
		bearing(other, v.refresh(one, token, http.StatusOK)).WantStatus(t, http.StatusOK)
	}

	task := newTask(t)
	v.answer(one, v.review(other, task.wantLink(t, bearing(one, first)), "finn", http.StatusOK), "yes", http.StatusOK)
	task.close(t, bearing(other, first)).Decode(t, new(struct{}))
	task.wantEdits(t, 1)

	v.send(one+"/mcp/oauth/revoke", url.Values{"token": {tokens[0].RefreshToken}}.Encode(), http.StatusOK)
	bearing(other, first).WantStatus(t, http.StatusUnauthorized)
	v.refresh(other, tokens[1], http.StatusBadRequest)
	if left := w.sessionsOf(t, finn); len(left) > 0 {
		t.Errorf("%d Parse sessions are left", len(left))
	}

	// The account page, with each step on the other node.
	third := v.signIn(one, other, "finn")
	newTask(t).wantLink(t, bearing(other, third))
	page := v.openAccount(one, other, "finn")
	if !strings.Contains(page, "Update task") {
		t.Errorf("the account page lacks what waits:\n%s", page)
	}
	v.press(other, page, "disconnect")
	bearing(one, third).WantStatus(t, http.StatusUnauthorized)

	// An outage must not look like the end of the grant, or the client would drop its tokens.
	second := v.signIn(other, one, "finn")
	valkey.Kill()
	bearing(one, second).WantStatus(t, http.StatusServiceUnavailable)
	v.refresh(other, second, http.StatusServiceUnavailable)
}

func TestATokenIsForOneEndpoint(t *testing.T) {
	w := sharedWorld(t)
	handler := harness.Handler(w.App, members)
	otherHandler := strings.Replace(handler, "parse_mcp {", "parse_mcp /other {", 1)
	caddy := harness.StartCaddy(t, "http://:{$PORT} {\n"+handler+otherHandler+"}\n")
	token := newUserAgent(t).signIn(caddy.URL, caddy.URL, "ann")
	ann := bearing(caddy.URL, token)
	ann.WantStatus(t, http.StatusOK)
	ann.With("Host", fmt.Sprintf("localhost:%d", caddy.Port)).WantStatus(t, http.StatusUnauthorized)
	bearing(caddy.URL, oauth2.Token{AccessToken: token.RefreshToken}).WantStatus(t, http.StatusUnauthorized)

	elsewhere := harness.Caller{URL: caddy.URL + "/other", Token: token.AccessToken}
	want := `Bearer resource_metadata="` + caddy.URL + `/.well-known/oauth-protected-resource/other", ` +
		`scope="read write", error="invalid_token"`
	if got := elsewhere.WantStatus(t, http.StatusUnauthorized).Header.Get("WWW-Authenticate"); got != want {
		t.Errorf("got the challenge %s, want %s", got, want)
	}

	// A host that the site does not name is never repeated to a client.
	stranger := harness.Caller{URL: caddy.URL + "/mcp"}.With("Host", "stranger.example")
	challenge := stranger.WantStatus(t, http.StatusUnauthorized).Header.Get("WWW-Authenticate")
	if challenge != `Bearer realm="parse_mcp"` {
		t.Errorf("challenge the challenge %s", challenge)
	}
	stranger.URL = caddy.URL + "/.well-known/oauth-authorization-server/mcp"
	misdirected := stranger.Send(t, http.MethodGet, "")
	if misdirected.Status != http.StatusMisdirectedRequest || !strings.Contains(misdirected.Body, "public_url") {
		t.Errorf("got HTTP %d: %s", misdirected.Status, misdirected.Body)
	}
}

func TestSignInBehindAProxyThatAddsAPrefix(t *testing.T) {
	handler := harness.Handler(sharedWorld(t).App, members+"public_url {env.PUBLIC_URL}\n")
	port := harness.Port(t)
	front := fmt.Sprintf("http://127.0.0.1:%d", port)
	proxy := front + " {\nuri strip_prefix /desk\nreverse_proxy 127.0.0.1:{$PORT}\n}\n"
	harness.StartCaddy(t, harness.Site(handler)+proxy, "PUBLIC_URL="+front+"/desk/mcp/")

	v := newUserAgent(t)
	for _, kind := range []string{"protected-resource", "authorization-server"} {
		metadata, _ := v.send(front+"/.well-known/oauth-"+kind+"/desk/mcp", "", http.StatusOK)
		if !strings.Contains(metadata, `"`+front+`/desk/mcp"`) {
			t.Errorf("got %s", metadata)
		}
	}
	wantNotes(t, bearing(front+"/desk", v.signIn(front+"/desk", front+"/desk", "ben")), "ben")
}
