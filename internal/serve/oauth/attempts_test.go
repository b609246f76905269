package oauth

import (
	"net/http"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func newSiteWithMasterKey(t *testing.T) *site {
	app := sharedApp(t)
	client, err := parse.New(parse.Config{ServerURL: app.URL, AppID: app.AppID, MasterKey: app.MasterKey})
	harness.Check(t, err)
	return newSite(t, func(c *Config) { c.Parse = client })
}

func TestAnAccountsNamesShareItsGuessesAndDoNotShowIt(t *testing.T) {
	s := newSiteWithMasterKey(t)
	signUp(t, s.app, "twice", stack.Object{"email": "twice@example.com"})
	for i := range maxPasswordFailures {
		if i == maxPasswordFailures-1 {
			s.newCode("twice@example.com") // a success is not counted
		}
		s.signIn(s.open(), "twice", "password", "wrong").want(http.StatusForbidden)
	}
	// The right password fares as it does under a name that is nobody's.
	for _, name := range []string{"twice@example.com", "nobody@example.com"} {
		for range maxPasswordFailures {
			s.signIn(s.open(), name).want(http.StatusForbidden, "password is wrong, or the account is locked")
		}
		s.signIn(s.open(), name).want(http.StatusTooManyRequests)
	}
	s.newCode("ann")
}

func TestAnAccountsNamesShareItsCodes(t *testing.T) {
	s := newSiteWithMasterKey(t)
	lastText := s.enrolSMS(signUp(t, s.app, "shared", stack.Object{"email": "shared@example.com"}), "+15555550142")
	byName := s.signIn(s.open(), "shared")
	lastText()
	for range maxTexts {
		s.submit(byName, "resend", "yes").want(http.StatusOK)
		lastText()
	}
	for range maxCodeFailures {
		s.submit(byName, "code", "0").want(http.StatusForbidden, "code is wrong")
	}
	byEmail := s.signIn(s.open(), "shared@example.com")
	s.submit(byEmail, "resend", "yes").want(http.StatusTooManyRequests, "No more codes")
	s.submit(byEmail, "code", lastText()).want(http.StatusTooManyRequests)
}

func TestATextForAnEmailLeavesTheUsername(t *testing.T) {
	s := newSiteWithMasterKey(t)
	lastText := s.enrolSMS(signUp(t, s.app, "kept", stack.Object{"email": "kept@example.com"}), "+15555550143")
	for _, name := range []string{"kept@example.com", "kept"} {
		page := s.signIn(s.open(), name).want(http.StatusOK, "sent to your phone")
		s.submit(page, "code", lastText()).want(http.StatusSeeOther)
	}
}

func TestParseServerTakesNoOtherSpellingOfAName(t *testing.T) {
	s := newSite(t)
	for _, name := range []string{"Ann", "ANN@example.com", "\u00e1nn", "\uff41nn", "an\u200bn"} {
		s.signIn(s.open(), name).want(http.StatusForbidden, "password is wrong")
	}
}
