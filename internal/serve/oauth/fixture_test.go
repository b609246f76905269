package oauth

import (
	"encoding/json"
	"html"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/oauth2"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
	"github.com/parse-mcp/caddy-parse-mcp/internal/store"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

const (
	origin   = "https://mcp.example.com"
	endpoint = origin + "/mcp"
	callback = "https://client.example/callback"
	password = "correct horse"
	verifier = "a-verifier-of-at-least-forty-three-characters"
)

func TestMain(m *testing.M) { harness.Main(m) }

var sharedApp = harness.Shared(func(tb testing.TB) *harness.App {
	mfa := stack.Object{"enabled": true, "options": []string{"TOTP", "SMS"}}
	mailer, err := filepath.Abs("testdata/mail.js")
	harness.Check(tb, err)
	app := harness.NewApp(tb, stack.ParseOptions{
		Cloud: "testdata/cloud.js",
		Extra: stack.Object{
			"auth": stack.Object{"mfa": mfa}, "verifyUserEmails": true, "emailAdapter": mailer,
			"appName": "Example", "publicServerURL": "http://127.0.0.1/parse",
		},
	})
	signUp(tb, app, "ann", stack.Object{"email": "ann@example.com"})
	return app
})

func signUp(tb testing.TB, app *harness.App, name string, fields stack.Object) stack.User {
	tb.Helper()
	user, err := app.Master().SignUp(tb.Context(), name, password, fields)
	harness.Check(tb, err)
	return user
}

// A site is a Server in front of a real Parse Server, with a clock to move and one browser.
type site struct {
	*Server
	t       testing.TB
	app     *harness.App
	skew    time.Duration
	sender  string
	cookies []*http.Cookie
	header  http.Header
	// client is the id that was last registered.
	client string
}

func newSite(tb testing.TB, adjust ...func(*Config)) *site {
	tb.Helper()
	app := sharedApp(tb)
	client, err := parse.New(parse.Config{ServerURL: app.URL, AppID: app.AppID})
	harness.Check(tb, err)
	config := Config{
		Path: "/mcp", Authorities: []Authority{{Scopes: []string{ScopeRead, ScopeWrite}}}, ApprovalPage: true,
		Parse: client, CacheTTL: time.Hour, Logger: slog.New(slog.DiscardHandler),
	}
	for _, change := range adjust {
		change(&config)
	}
	s := &site{Server: New(config), t: tb, app: app, sender: "first", header: http.Header{}}
	s.now = func() time.Time { return time.Now().Add(s.skew) }
	shared := store.NewMemory()
	s.Start(State{Secret: func() []byte { return []byte("secret") }, Store: shared, Grants: shared})
	s.client = s.mustRegister(`{"client_name": "Example", "redirect_uris": ["` + callback + `"]}`)
	return s
}

type answer struct {
	*httptest.ResponseRecorder
	t testing.TB
}

func (s *site) request(method, target, body string) Request {
	r := httptest.NewRequestWithContext(s.t.Context(), method, origin+target, strings.NewReader(body))
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	maps.Copy(r.Header, s.header)
	for _, cookie := range s.cookies {
		r.AddCookie(cookie)
	}
	return Request{r, endpoint, s.sender}
}

func (s *site) do(method, target, body string) answer {
	s.t.Helper()
	r, w := s.request(method, target, body), httptest.NewRecorder()
	if !s.Serves(r.URL.Path) {
		s.t.Fatalf("%s is not served", r.URL.Path)
	}
	s.Serve(w, r)
	for _, line := range w.Header().Values("Set-Cookie") {
		cookie, err := http.ParseSetCookie(line)
		harness.Check(s.t, err)
		isReplaced := func(c *http.Cookie) bool { return c.Name == cookie.Name }
		s.cookies = slices.DeleteFunc(slices.Clone(s.cookies), isReplaced)
		if cookie.MaxAge >= 0 {
			s.cookies = append(s.cookies, cookie)
		}
	}
	return answer{w, s.t}
}

// with sets names to values in turn. An empty value removes the name.
func with(params url.Values, pairs ...string) url.Values {
	for i := 0; i+1 < len(pairs); i += 2 {
		params.Set(pairs[i], pairs[i+1])
		if pairs[i+1] == "" {
			params.Del(pairs[i])
		}
	}
	return params
}

func (s *site) post(path string, pairs ...string) answer {
	s.t.Helper()
	return s.do(http.MethodPost, "/mcp"+path, with(url.Values{}, pairs...).Encode())
}

func (a answer) want(status int, texts ...string) answer {
	a.t.Helper()
	if a.Code != status {
		a.t.Fatalf("got HTTP %d, want %d: %s", a.Code, status, a.text())
	}
	for _, text := range texts {
		if !strings.Contains(a.text(), text) {
			a.t.Errorf("the answer lacks %q: %s", text, a.text())
		}
	}
	if status != http.StatusSeeOther && a.Header().Get("Location") != "" {
		a.t.Errorf("redirected to %s", a.Header().Get("Location"))
	}
	return a
}

var stylePattern = regexp.MustCompile(`(?s)<style>.*?</style>`)

func (a answer) text() string { return stylePattern.ReplaceAllString(a.Body.String(), "") }

var statePattern = regexp.MustCompile(`name="state" value="([^"]+)"`)

func (a answer) state() string {
	a.t.Helper()
	match := statePattern.FindStringSubmatch(a.text())
	if match == nil {
		a.t.Fatalf("HTTP %d has no form: %s", a.Code, a.text())
	}
	return html.UnescapeString(match[1])
}

// reply is what a redirect tells its target.
func (a answer) reply() url.Values {
	a.t.Helper()
	to, err := url.Parse(a.want(http.StatusSeeOther).Header().Get("Location"))
	harness.Check(a.t, err)
	return to.Query()
}

func (a answer) tokens() (token oauth2.Token) {
	a.t.Helper()
	harness.Check(a.t, json.Unmarshal(a.want(http.StatusOK).Body.Bytes(), &token))
	return token
}

// follow opens each address that a browser is sent on to, while those are ours.
func (s *site) follow(a answer) answer {
	s.t.Helper()
	for strings.HasPrefix(a.Header().Get("Location"), origin) {
		a = s.do(http.MethodGet, strings.TrimPrefix(a.Header().Get("Location"), origin), "")
	}
	return a
}

// otherBrowser returns the site as a browser with no cookies sees it.
func (s *site) otherBrowser() *site {
	other := *s
	other.cookies = nil
	return &other
}

// sessionsOf counts the Parse sessions that sign-in has made for a user and not ended.
func (s *site) sessionsOf(user stack.User) int {
	s.t.Helper()
	where := stack.Object{"user": user.Pointer(), "installationId": stack.Object{"$regex": "^parse_mcp-"}}
	count, err := s.app.Master().Count(s.t.Context(), "_Session", where)
	harness.Check(s.t, err)
	return count
}

func (s *site) wantSessions(user stack.User, want int) {
	s.t.Helper()
	if got := s.sessionsOf(user); got != want {
		s.t.Errorf("the user has %d sessions, want %d", got, want)
	}
}

func (a answer) lacks(texts ...string) answer {
	a.t.Helper()
	for _, text := range texts {
		if strings.Contains(a.text(), text) {
			a.t.Errorf("the answer has %q: %s", text, a.text())
		}
	}
	return a
}

func (s *site) mustRegister(metadata string) string {
	s.t.Helper()
	var registered clientMetadata
	got := s.do(http.MethodPost, "/mcp"+registerPath, metadata).want(http.StatusCreated)
	harness.Check(s.t, json.Unmarshal(got.Body.Bytes(), &registered))
	return registered.ID
}

func (s *site) authorizeQuery(changes ...string) string {
	return with(url.Values{
		"response_type": {"code"}, "client_id": {s.client}, "redirect_uri": {callback},
		"state": {"a&b c"}, "resource": {endpoint},
		"code_challenge": {oauth2.S256ChallengeFromVerifier(verifier)}, "code_challenge_method": {"S256"},
	}, changes...).Encode()
}

func (s *site) open(changes ...string) answer {
	s.t.Helper()
	return s.do(http.MethodGet, "/mcp"+authorizePath+"?"+s.authorizeQuery(changes...), "")
}

func (s *site) submit(page answer, pairs ...string) answer {
	s.t.Helper()
	return s.post(signInPath, append([]string{"state", page.state()}, pairs...)...)
}

func (s *site) signIn(page answer, name string, pairs ...string) answer {
	s.t.Helper()
	return s.submit(page, append([]string{"username", name, "password", password}, pairs...)...)
}

func (s *site) newCode(name string) string {
	s.t.Helper()
	return s.signIn(s.open(), name, "write", "on").reply().Get("code")
}

func (s *site) redeem(code string, changes ...string) answer {
	s.t.Helper()
	return s.post(tokenPath, append([]string{
		"grant_type", grantByCode, "client_id", s.client, "code", code,
		"code_verifier", verifier, "redirect_uri", callback, "resource", endpoint,
	}, changes...)...)
}

func (s *site) renew(token oauth2.Token, changes ...string) answer {
	s.t.Helper()
	return s.post(tokenPath, append([]string{
		"grant_type", grantByRefresh, "client_id", s.client, "refresh_token", token.RefreshToken,
	}, changes...)...)
}

func (s *site) access(token oauth2.Token) (Access, error) {
	return s.Authenticate(s.request(http.MethodPost, "/mcp", ""), token.AccessToken)
}

func (s *site) mustAccess(token oauth2.Token) Access {
	s.t.Helper()
	access, err := s.access(token)
	harness.Check(s.t, err)
	return access
}

func (s *site) isLive(session string) bool {
	return s.app.As(session).Do(s.t.Context(), http.MethodGet, "/users/me", nil, nil) == nil
}
