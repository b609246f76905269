package oauth

import (
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestTheClientGetsItsStateAndTheIssuer(t *testing.T) {
	s := newSite(t)
	allowed, denied := s.signIn(s.open(), " ann@example.com ").reply(), s.submit(s.open(), "answer", "no").reply()
	if denied.Encode() != "error=access_denied&iss=https%3A%2F%2Fmcp.example.com%2Fmcp&state=a%26b+c" {
		t.Errorf("cancelling gave %v", denied)
	}
	if allowed.Get("iss") != endpoint || allowed.Get("state") != "a&b c" || !allowed.Has("code") {
		t.Errorf("allowing gave %v", allowed)
	}
}

func TestABadRequestIsNeverRedirected(t *testing.T) {
	s := newSite(t)
	for _, c := range []struct {
		name, value, want string
		offersWayBack     bool
	}{
		{"client_id", "made-up", "does not know the application", false},
		{"redirect_uri", "https://stranger.example/callback", "has not registered", false},
		{"redirect_uri", callback + "/../other", "has not registered", false},
		{"redirect_uri", callback + "?to=other", "has not registered", false},
		{"redirect_uri", "https://client.example:8443/callback", "has not registered", false},
		{"state", strings.Repeat("s", maxStateLength+1), "at most", false},
		{"response_type", "token", "response_type=code", true},
		{"code_challenge", "", "PKCE", true},
		{"code_challenge_method", "plain", "PKCE", true},
		{"resource", "https://other.example/mcp", "only for the resource", true},
	} {
		page := s.open(c.name, c.value).want(http.StatusBadRequest, c.want).text()
		if strings.Contains(page, `href="`+callback) != c.offersWayBack {
			t.Errorf("%s=%s: %s", c.name, c.value, page)
		}
	}
	s.do(http.MethodGet, "/mcp"+authorizePath+"?"+s.authorizeQuery()+"&redirect_uri=x", "").
		want(http.StatusBadRequest, "twice")
	s.open("resource", "https://MCP.example.com/mcp/").want(http.StatusOK)
}

func TestFormsWorkOnlyFromOurPageInThatBrowser(t *testing.T) {
	s := newSite(t)
	page := s.open()
	policy, cookie := page.Header().Get("Content-Security-Policy"), s.cookies[0]
	if !strings.Contains(policy, "frame-ancestors 'none'") || page.Header().Get("X-Frame-Options") != "DENY" {
		t.Errorf("the page can be framed: %v", page.Header())
	}
	if !strings.HasPrefix(cookie.Name, "__Host-") || !cookie.Secure || !cookie.HttpOnly {
		t.Errorf("got the cookie %v", cookie)
	}

	s.header.Set("Origin", "https://neighbour.example.com")
	s.signIn(page, "ann").want(http.StatusForbidden, "another site")
	s.header.Set("Origin", origin)
	s.cookies = nil
	s.signIn(page, "ann").want(http.StatusForbidden, "another browser")
	s.open()
	s.signIn(page, "ann").want(http.StatusForbidden, "another browser")
	s.cookies = []*http.Cookie{cookie}
	s.open() // a second tab
	s.signIn(page, "ann").want(http.StatusSeeOther)
}

func TestARefusedLoginSaysWhy(t *testing.T) {
	s := newSite(t)
	signUp(t, s.app, "outcast", stack.Object{"banned": true})
	s.signIn(s.open(), "outcast").want(http.StatusForbidden, "Your account is &lt;suspended&gt;.")
	s.signIn(s.open(), `"><nobody>`).want(http.StatusForbidden, "password is wrong", `value="&#34;&gt;&lt;nobody&gt;"`)
	s.signIn(s.open(), " ").want(http.StatusBadRequest, "every field")
	s.signIn(s.open(), strings.Repeat("n", maxCredentialLength)).want(http.StatusBadRequest, "too long")
	s.signIn(s.open(), strings.Repeat("n", maxBodySize)).want(http.StatusBadRequest, "at most 32 KiB")
}

func TestGuessesAreThrottled(t *testing.T) {
	s := newSite(t)
	page := s.open()
	for i := range maxPasswordFailures {
		if i == maxPasswordFailures-1 {
			s.newCode("ann") // a success is not counted
		}
		s.sender = fmt.Sprint(i)
		s.signIn(page, "ann", "password", "wrong").want(http.StatusForbidden, "password is wrong")
	}
	s.signIn(page, "ann").want(http.StatusTooManyRequests, "15 minutes")

	s.sender = "sprayer"
	for range maxSenderFailures - 1 {
		_, err := s.countAttempt(t.Context(), senderPool(Request{Sender: s.sender}))
		harness.Check(t, err)
	}
	s.signIn(page, "one").want(http.StatusForbidden)
	s.signIn(page, "another").want(http.StatusTooManyRequests)
}

func TestAnAuthenticatorsCodeIsNeeded(t *testing.T) {
	s := newSite(t)
	authenticator := s.app.EnrolTOTP(t, signUp(t, s.app, "careful", nil))
	page := s.signIn(s.open(), "careful", "write", "on").want(http.StatusOK, "authenticator app")
	if strings.Contains(page.text(), password) {
		t.Error("the page holds the password")
	}
	s.submit(page).want(http.StatusBadRequest)
	code := authenticator()
	if !s.mustAccess(s.redeem(s.submit(page, "code", code[:3]+" "+code[3:]).reply().Get("code")).tokens()).Write {
		t.Error("the choice on the first page was lost")
	}

	// Starting again gives no more guesses.
	for range maxCodeFailures {
		s.submit(s.signIn(s.open(), "careful"), "code", "0").want(http.StatusForbidden, "code is wrong")
	}
	s.submit(page, "code", authenticator()).want(http.StatusTooManyRequests)
}

// enrolSMS returns a function that gives the user's latest code, and fails unless exactly one has been
// sent since it was last called.
func (s *site) enrolSMS(user stack.User, mobile string) (lastText func() string) {
	texts := 0
	lastText = func() string {
		s.t.Helper()
		query := stack.Query{Where: stack.Object{"mobile": mobile}, Order: "-createdAt"}
		rows, err := s.app.Master().Find(s.t.Context(), "Text", query)
		texts++
		if err != nil || len(rows) != texts {
			s.t.Fatalf("want %d texts, got %v (%v)", texts, rows, err)
		}
		return fmt.Sprint(rows[0]["code"])
	}
	enrol := func(factor stack.Object) {
		update := stack.Object{"authData": stack.Object{"mfa": factor}}
		err := s.app.As(user.SessionToken).Do(s.t.Context(), http.MethodPut, "/users/"+user.ID, update, nil)
		harness.Check(s.t, err)
	}
	enrol(stack.Object{"mobile": mobile})
	enrol(stack.Object{"mobile": mobile, "token": lastText()})
	return lastText
}

func TestACodeComesByTextAndNewOnesHaveTheirOwnLimit(t *testing.T) {
	s := newSite(t)
	lastText := s.enrolSMS(signUp(t, s.app, "mobile", nil), "+15555550100")
	page := s.signIn(s.open(), "mobile").want(http.StatusOK, "sent to your phone").lacks("A new code has")
	code := lastText()
	for range maxTexts {
		s.submit(page, "resend", "yes").want(http.StatusOK, "A new code has been sent")
		code = lastText()
	}
	s.submit(page, "resend", "yes").want(http.StatusTooManyRequests, "No more codes", `name="code"`)
	s.submit(page, "code", "0").want(http.StatusForbidden, "code is wrong")
	s.submit(page, "code", code).want(http.StatusSeeOther)
}

func TestACrashInTheAppIsLoggedAndNotShown(t *testing.T) {
	var log strings.Builder
	s := newSite(t, func(c *Config) { c.Logger = slog.New(slog.NewTextHandler(&log, nil)) })
	user := signUp(t, s.app, "unlucky", nil)
	breakWith := func(fields stack.Object) {
		harness.Check(t, s.app.Master().Update(t.Context(), "_User", user.ID, fields))
	}
	for fault, cause := range map[string]string{
		"connect ECONNREFUSED 10.0.3.7:8443":                  "ECONNREFUSED",
		"getaddrinfo ENOTFOUND billing":                       "billing",
		"no answer from https://u:hush@crm.example/?key=hush": "crm.example",
		"Request failed with status code 502":                 "502",
		"bug":                                                 "Cannot read",
	} {
		breakWith(stack.Object{"fault": fault})
		s.signIn(s.open(), "unlucky").want(http.StatusServiceUnavailable, "fault on its side").lacks(cause)
		if !strings.Contains(log.String(), cause) || strings.Contains(log.String(), "hush") {
			t.Errorf("after %q, the log is: %s", fault, log.String())
		}
	}
	for _, message := range []string{
		"Access denied, you have been banned.", "ERROR: pay at https://acme.example/billing", "Come back at 10:30",
	} {
		breakWith(stack.Object{"fault": message})
		s.signIn(s.open(), "unlucky").want(http.StatusForbidden, message)
	}

	breakWith(stack.Object{"fault": ""})
	s.enrolSMS(user, "+15555550199")
	s.app.Create(t, "Outage", stack.Object{"mobile": "+15555550199"})
	s.signIn(s.open(), "unlucky").want(http.StatusServiceUnavailable, "fault on its side").lacks("sms.internal")
	if !strings.Contains(log.String(), "sms.internal") {
		t.Errorf("the log is: %s", log.String())
	}
}

func TestHandingOffToTheAppsPage(t *testing.T) {
	s := newSite(t, func(c *Config) { c.Login.URL = "https://app.example.com/in?from=mcp#/connect" })
	user, sent := s.app.User(t, "social"), s.open()
	to := sent.Header().Get("Location")
	if !strings.HasPrefix(to, "https://app.example.com/in?from=mcp&state=") || !strings.HasSuffix(to, "#/connect") {
		t.Errorf("sent to %s", to)
	}
	state := sent.reply().Get("state")
	s.post(signInPath, "state", state, "username", "ann", "password", password).
		want(http.StatusBadRequest, "takes no passwords")
	s.post(returnPath, "state", state, "session_token", user.SessionToken).
		want(http.StatusForbidden, "origin of login_url")

	s.header.Set("Origin", "https://app.example.com")
	s.post(returnPath, "state", state, "session_token", "r:made-up").want(http.StatusForbidden, "no live Parse session")
	s.post(returnPath, "state", state).want(http.StatusForbidden, "no live Parse session")
	page := s.post(returnPath, "state", state, "session_token", user.SessionToken).
		want(http.StatusOK, "Signed in as", "social")

	s.header.Del("Origin")
	cookies := s.cookies
	s.cookies = nil
	s.submit(page, "answer", "yes").want(http.StatusForbidden, "another browser")
	s.cookies = cookies
	token := s.redeem(s.submit(page, "answer", "yes").reply().Get("code")).tokens()
	if s.mustAccess(token).SessionToken != user.SessionToken {
		t.Error("the grant is for another session")
	}
	s.post(revokePath, "token", token.RefreshToken)
	if !s.isLive(user.SessionToken) {
		t.Error("revoking logged the user out of the app")
	}
}
