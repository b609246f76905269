package oauth

import (
	"net/http"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
)

const appOrigin = "https://app.example.com"

// comeBack signs a user in on the app's own page, to which sent leads.
func (s *site) comeBack(sent answer, user stack.User) answer {
	s.t.Helper()
	s.header.Set("Origin", appOrigin)
	defer s.header.Del("Origin")
	return s.follow(s.post(returnPath, "state", sent.reply().Get("state"), "session_token", user.SessionToken))
}

func TestSigningOutEndsWhatTheAppsSessionHasOpened(t *testing.T) {
	s := newSite(t, func(c *Config) { c.Login.URL = appOrigin + "/in" })
	user := s.app.User(t, "leaver")
	first, second := s.wantLink(user, asking("a"), ""), s.wantLink(user, asking("b"), "")
	ownReview := s.comeBack(s.get(first), user).want(http.StatusOK, "Approve")
	consent := s.comeBack(s.open(), user).want(http.StatusOK, "Allow")
	page := s.comeBack(s.get(account), user)
	visitsReview := s.get(second).want(http.StatusOK, "Approve")
	copied := s.otherBrowser()
	copied.cookies = s.cookies

	for range 2 {
		s.press(page, "sign_out", "yes").want(http.StatusOK, "Signed out")
	}
	wantEnded := func() {
		t.Helper()
		s.submit(ownReview, "answer", "yes").want(http.StatusForbidden, "signed out")
		s.submit(visitsReview, "answer", "yes").want(http.StatusForbidden, "signed out")
		s.submit(consent, "answer", "yes").want(http.StatusForbidden, "signed out")
		copied.get(account).want(http.StatusSeeOther)
		s.wantVerdict(user, asking("a"), agent.Deferred)
	}
	wantEnded()

	s.comeBack(s.get(account), user).want(http.StatusOK, "Your account")
	wantEnded()
	s.submit(s.get(first), "answer", "yes").want(http.StatusOK, "Approved")
	s.mustAccess(s.redeem(s.submit(s.comeBack(s.open(), user), "answer", "yes").reply().Get("code")).tokens())
}

func TestSigningOutEndsAReviewThatHadItsOwnSignIn(t *testing.T) {
	s := newSite(t)
	user := signUp(t, s.app, "two-tabs", nil)
	link := s.wantLink(user, asking("a"), "")
	review := s.review(link, user)
	s.press(s.visit(user), "sign_out", "yes").want(http.StatusOK, "Signed out")
	s.submit(review, "answer", "yes").want(http.StatusForbidden, "signed out")
	s.submit(s.review(link, user), "answer", "yes").want(http.StatusOK, "Approved")
}
