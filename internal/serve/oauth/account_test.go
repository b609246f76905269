package oauth

import (
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/oauth2"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

const account = "/mcp" + accountPath

func (s *site) visit(user stack.User) answer {
	s.t.Helper()
	return s.follow(s.signIn(s.get(account), user.Username)).want(http.StatusOK, "Your account")
}

func (s *site) press(page answer, name, value string) answer {
	s.t.Helper()
	return s.follow(s.post(accountPath, "state", page.state(), name, value))
}

var disconnectPattern = regexp.MustCompile(`name="disconnect" value="(\w+)"`)

// firstClient returns what the page's first Disconnect button sends.
func (a answer) firstClient() string { return disconnectPattern.FindStringSubmatch(a.text())[1] }

// connect signs a user in to the client that was last registered.
func (s *site) connect(user stack.User, write string) oauth2.Token {
	s.t.Helper()
	return s.redeem(s.signIn(s.open(), user.Username, "write", write).reply().Get("code")).tokens()
}

func (s *site) useClient(name string) {
	s.client = s.mustRegister(`{"client_name": "` + name + `", "redirect_uris": ["` + callback + `"]}`)
}

func TestAUserSeesAndDisconnectsTheirOwnClients(t *testing.T) {
	s := newSite(t)
	user, other := signUp(t, s.app, "owner", nil), signUp(t, s.app, "neighbour", nil)
	s.useClient("Reader")
	reader := s.connect(user, "")
	s.mustAccess(reader)
	s.skew = 20 * time.Minute
	s.useClient("<Writer>")
	laptop, phone, others := s.connect(user, "on"), s.connect(user, "on"), s.connect(other, "on")
	asked := asking("a")
	asked.Asker = s.mustAccess(laptop).Grant
	link := s.wantLink(user, asked, "")

	page := s.visit(user).want(http.StatusOK, "&lt;Writer&gt;", "read and change", "connected 2 times", "just now",
		"Reader", "only read", "20 minutes ago", "client.example", "Update &lt;Task&gt;", link)
	s.get(link).want(http.StatusOK, "Approve", "Signed in as")

	neighbour := s.otherBrowser()
	neighbour.visit(other).lacks("Reader", "Task", "2 times")
	neighbour.get(link).want(http.StatusOK, "Sign in to review").lacks("Task")
	neighbour.press(page, "disconnect", page.firstClient()).want(http.StatusForbidden, "ignored")
	s.header.Set("Origin", "https://neighbour.example.com")
	s.press(page, "disconnect", page.firstClient()).want(http.StatusForbidden, "another site")
	s.header.Del("Origin")
	s.mustAccess(phone)

	for range 2 {
		s.press(page, "disconnect", page.firstClient()).want(http.StatusOK, "Disconnected", "Reader").
			lacks("Writer", "Task")
	}
	s.wantLapsed(laptop)
	s.wantLapsed(phone)
	s.renew(phone).want(http.StatusBadRequest, "invalid_grant")
	s.get(link).want(http.StatusGone, "Declined")
	s.mustAccess(reader)
	s.mustAccess(others)

	s.press(page, "sign_out", "yes").want(http.StatusOK, "Signed out")
	s.wantSessions(user, 1)
	s.get(account).want(http.StatusOK, `name="password"`)
}

func TestAVisitEndsInTimeAndWithItsSession(t *testing.T) {
	s := newSite(t)
	user := signUp(t, s.app, "visitor", nil)
	token, page := s.connect(user, "on"), s.visit(user)
	thief := s.otherBrowser()
	thief.cookies = s.cookies[1:]
	thief.get(account).want(http.StatusOK, `name="password"`)

	s.skew = visitLifetime + time.Second
	s.press(page, "disconnect", page.firstClient()).want(http.StatusForbidden, "did nothing")
	s.mustAccess(token)

	s.visit(user)
	harness.Check(t, s.app.Master().Update(t.Context(), "_User", user.ID, stack.Object{"password": "another"}))
	s.get(account).want(http.StatusOK, `name="password"`)
}

func TestTheAccountPageTakesTheAppsOwnSignIn(t *testing.T) {
	s := newSite(t, func(c *Config) { c.Login.URL = "https://app.example.com/in" })
	s.header.Set("Accept", "text/html")
	user, state := s.app.User(t, "federated"), s.get(account).reply().Get("state")
	s.header.Set("Origin", "https://app.example.com")
	stranger := s.otherBrowser()
	stranger.follow(stranger.post(returnPath, "state", state, "session_token", user.SessionToken)).
		want(http.StatusForbidden, "another browser")
	page := s.follow(s.post(returnPath, "state", state, "session_token", user.SessionToken)).
		want(http.StatusOK, "federated", "No application is connected")
	s.header.Del("Origin")
	s.press(page, "sign_out", "yes").want(http.StatusOK, "Signed out")
	if !s.isLive(user.SessionToken) {
		t.Error("signing out here logged the user out of the app")
	}
}

func TestConnectingAgainReadOnlyEndsTheGrantsThatWrite(t *testing.T) {
	s := newSite(t)
	user := signUp(t, s.app, "wary", nil)
	bystander := s.connect(user, "on")
	s.useClient("Other")
	writer := s.connect(user, "on")
	s.mustAccess(writer)
	reader := s.connect(user, "")
	s.wantLapsed(writer)
	s.renew(writer).want(http.StatusBadRequest, "invalid_grant")
	s.wantSessions(user, 2)
	if s.mustAccess(reader).Write || !s.mustAccess(bystander).Write {
		t.Error("the choice did not go to that client alone")
	}
}

func TestAClientThatKeepsConnectingPushesNoOtherOut(t *testing.T) {
	s := newSite(t)
	keyed := s.mustKey()
	add := func(name, client string) grantRef {
		s.skew += time.Second
		ref, err := keyed.addGrant(t.Context(), endpoint, &user{ID: "u"}, &authorization{Name: name, Client: client})
		harness.Check(t, err)
		return ref
	}
	seldom := add("Seldom", "seldom")
	for i := range 2 * maxGrants {
		add("Often", strings.Repeat("registered anew ", i))
	}
	_, err := keyed.termsOf(t.Context(), seldom)
	harness.Check(t, err)
}

// asFirstFormat strips a user's grants to what the first format stores.
func (s *site) asFirstFormat(user stack.User) {
	harness.Check(s.t, s.mustKey().editGrants(s.t.Context(), user.ID, func(grants []grant) ([]grant, error) {
		for i := range grants {
			grants[i].About, grants[i].Used = "", time.Time{}
		}
		return grants, nil
	}))
}

func TestGrantsOfTheFirstFormatAreListedAndObeyTheUser(t *testing.T) {
	s := newSite(t)
	user := signUp(t, s.app, "veteran", nil)
	token := s.connect(user, "on")
	s.asFirstFormat(user)
	page := s.visit(user).want(http.StatusOK, "connected earlier", "after its next use")
	s.mustAccess(token)
	s.get(account).want(http.StatusOK, "connected earlier", "read and change")
	s.renew(token).tokens()
	s.get(account).want(http.StatusOK, "Example", "client.example")
	s.press(page, "disconnect", page.firstClient()).want(http.StatusOK, "No application is connected")
	s.wantLapsed(token)

	token = s.connect(user, "on")
	s.asFirstFormat(user)
	s.connect(user, "")
	s.wantLapsed(token)
}
