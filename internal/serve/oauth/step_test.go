package oauth

import (
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// tapTwice sends a form twice at once. The browser has seen neither answer when it sends the second.
func (s *site) tapTwice(page answer, pairs ...string) (answers [2]answer) {
	var taps sync.WaitGroup
	for i := range answers {
		tab := *s
		taps.Go(func() { answers[i] = tab.submit(page, pairs...) })
	}
	taps.Wait()
	return answers
}

func TestTwoTapsCountAsOne(t *testing.T) {
	s := newSite(t)
	user := signUp(t, s.app, "jittery", nil)
	lastText := s.enrolSMS(user, "+15555550101")
	pages := s.tapTwice(s.open(), "username", "jittery", "password", password)
	pages[0].want(http.StatusOK, "sent to your phone")
	page, code := pages[1].want(http.StatusOK, "sent to your phone"), lastText()

	replies := s.tapTwice(page, "code", code)
	granted := s.submit(page, "code", code).reply().Get("code")
	if replies[0].reply().Get("code") != granted || replies[1].reply().Get("code") != granted {
		t.Error("the taps gave different codes")
	}
	s.wantSessions(user, 1)

	token := s.redeem(granted).tokens()
	s.submit(page, "code", code).want(http.StatusOK, "Connected")
	s.otherBrowser().submit(page, "code", code).want(http.StatusForbidden, "another browser")
	s.mustAccess(token)
}

func TestABrowserIsLeftOnlyOnPagesThatItCanReload(t *testing.T) {
	s := newSite(t)
	s.header.Set("Accept", "text/html,*/*")
	authenticator := s.app.EnrolTOTP(t, signUp(t, s.app, "wanderer", nil))
	addressOf := func(a answer) string {
		return strings.TrimPrefix(a.want(http.StatusSeeOther).Header().Get("Location"), origin)
	}

	failed := addressOf(s.signIn(s.open(), "wanderer", "password", "wrong"))
	for range maxPasswordFailures + 1 { // a reload is no guess
		s.get(failed).want(http.StatusForbidden, "password is wrong", `value="wanderer"`)
	}
	second := addressOf(s.signIn(s.get(failed), "wanderer"))
	var sent step
	_, sealed, _ := strings.Cut(second, stepParam+"=")
	opened := s.mustKey().sealer.open(asStep, sealed, &sent)
	if !opened || sent.Flow.Pending != nil {
		t.Errorf("the address holds %+v", sent)
	}
	s.otherBrowser().get(second).want(http.StatusForbidden, "another browser")
	s.submit(s.get(second).want(http.StatusOK, "authenticator app"), "code", authenticator()).reply()
	s.get(second).want(http.StatusOK, "This sign-in is over")

	page := s.open()
	s.skew = flowLifetime + 1
	s.get(failed).want(http.StatusOK, "This sign-in is over")
	s.follow(s.signIn(page, "wanderer")).want(http.StatusBadRequest, "has expired")
	s.get("/mcp"+signInPath).want(http.StatusOK, "No sign-in is under way", "/mcp/account")
}

func TestASessionThatWasWalkedAwayFromIsEnded(t *testing.T) {
	s := newSite(t)
	user := signUp(t, s.app, "absent", nil)
	s.endSessionAt(s.now(), session{Token: user.SessionToken})
	harness.Eventually(t, "the session to end", func() bool { return !s.isLive(user.SessionToken) })
}
