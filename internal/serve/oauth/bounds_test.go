package oauth

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestOneAccountCannotFillTheStoreWithTaps(t *testing.T) {
	s := newSite(t, func(c *Config) { c.Login.URL = "https://app.example.com/in" })
	// keptOf sends each of so many different forms twice, and counts those whose step was kept.
	keptOf := func(user stack.User, forms int) (kept int) {
		s.header.Set("Origin", "https://app.example.com")
		page := s.post(returnPath, "state", s.open().reply().Get("state"), "session_token", user.SessionToken)
		s.header.Del("Origin")
		for i := range forms {
			send := func() string { return s.submit(page, "padding", strconv.Itoa(i)).reply().Get("code") }
			first := send()
			if first == send() {
				kept++
			}
		}
		return kept
	}
	if got := keptOf(signUp(t, s.app, "drummer", nil), 2*maxOwnTaps); got != maxOwnTaps {
		t.Errorf("%d taps of one account were kept, want %d", got, maxOwnTaps)
	}
	if got := keptOf(signUp(t, s.app, "bystander", nil), 1); got != 1 {
		t.Error("another account's tap was not kept")
	}
}

// A stalledWriter is a browser that reads nothing until it is let go.
type stalledWriter struct {
	*httptest.ResponseRecorder
	reached, resume chan struct{}
}

func (w stalledWriter) WriteHeader(status int) {
	w.reached <- struct{}{}
	<-w.resume
	w.ResponseRecorder.WriteHeader(status)
}

func TestReviewsThatAreNotReadAreBoundedForEachUser(t *testing.T) {
	s := newSite(t)
	user, other := signUp(t, s.app, "staller", nil), signUp(t, s.app, "reader", nil)
	link := s.wantLink(user, asking("a"), "")
	s.follow(s.signIn(s.get("/mcp"+accountPath), user.Username)).want(http.StatusOK)

	reached, resume := make(chan struct{}), make(chan struct{})
	var stalled sync.WaitGroup
	for range maxOwnReviews {
		r := s.request(http.MethodGet, link, "")
		stalled.Go(func() { s.Serve(stalledWriter{httptest.NewRecorder(), reached, resume}, r) })
		<-reached
	}
	refused := s.get(link)
	others := s.otherBrowser().review(s.wantLink(other, asking("a"), ""), other)
	close(resume)
	stalled.Wait()

	refused.want(http.StatusTooManyRequests, "still loading", "Try again")
	others.want(http.StatusOK, "Approve")
	s.get(link).want(http.StatusOK, "Approve")
}

func TestAFewAccountsCannotFillTheStoreWithPreviews(t *testing.T) {
	s := newSite(t)
	keyed, err := s.withSealer()
	harness.Check(t, err)
	for account := range 10 {
		greedy := &question{User: fmt.Sprint("greedy-", account), Timeout: time.Minute}
		greedy.Slots.ID = greedy.User
		for range 128 {
			_ = keyed.holdBlock(t.Context(), greedy)
		}
	}
	got := s.propose("newcomer", many("a", 2))
	if got.Outcome != agent.Deferred {
		t.Errorf("a newcomer's change of 10,000 rows got %+v", got)
	}
}
