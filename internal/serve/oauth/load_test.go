package oauth

import (
	"context"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestParseServerIsAskedAboutAnAccountOnceAtATime(t *testing.T) {
	var stall atomic.Pointer[chan struct{}]
	var stalled, refusals atomic.Int32
	// The proxy holds every request but the bystander's.
	var bystander atomic.Value
	app := sharedApp(t).Behind(t, func(r *http.Request) bool {
		if resume := stall.Load(); resume != nil && r.Header.Get("X-Parse-Session-Token") != bystander.Load() {
			stalled.Add(1)
			<-*resume
		}
		return true
	})
	client, err := parse.New(parse.Config{ServerURL: app.URL, AppID: app.AppID})
	harness.Check(t, err)
	s := newSite(t, func(c *Config) {
		c.Parse = client
		c.Refused = func(*http.Request, error) { refusals.Add(1) }
	})
	othersToken := s.redeem(s.newCode("ann")).tokens()
	bystander.Store(s.mustAccess(othersToken).SessionToken)
	user := signUp(t, s.app, "hammerer", nil)
	token := s.redeem(s.newCode(user.Username)).tokens()
	login := with(url.Values{}, "state", s.get(account).state(), "username", user.Username, "password", password)
	s.visit(user)

	refresh := with(url.Values{}, "grant_type", grantByRefresh, "client_id", s.client,
		"refresh_token", token.RefreshToken)
	for name, request := range map[string]func() Request{
		"account page": func() Request { return s.request(http.MethodGet, account, "") },
		"refresh":      func() Request { return s.request(http.MethodPost, "/mcp"+tokenPath, refresh.Encode()) },
		"copied form":  func() Request { return s.request(http.MethodPost, "/mcp"+signInPath, login.Encode()) },
	} {
		const extra = 5
		resume := make(chan struct{})
		stalled.Store(0)
		refusals.Store(0)
		stall.Store(&resume)
		var served atomic.Int32
		var all sync.WaitGroup
		for range maxOwnWaiting + extra {
			all.Go(func() {
				w := httptest.NewRecorder()
				s.Serve(w, request())
				if w.Code < http.StatusBadRequest {
					served.Add(1)
				}
			})
		}
		harness.Eventually(t, "the requests to arrive", func() bool { return stalled.Load()+refusals.Load() > extra })
		others := s.renew(othersToken)
		atOnce := stalled.Load()
		stall.Store(nil)
		close(resume)
		all.Wait()
		others.want(http.StatusOK)
		if atOnce != 1 || served.Load() != maxOwnWaiting {
			t.Errorf("%s: %d reached Parse Server at once, and %d were served", name, atOnce, served.Load())
		}
	}
}

func TestLoginsDoNotTakeThePlacesOfThoseWhoAreSignedIn(t *testing.T) {
	s := newSite(t)
	token := s.redeem(s.newCode("ann")).tokens()
	for i := range maxChecks {
		leave, err := enter(t.Context(), s.logins, "name "+strconv.Itoa(i))
		harness.Check(t, err)
		defer leave()
	}
	s.renew(token).want(http.StatusOK)
}

func TestHangingUpEndsOnlyTheWaitForAPlace(t *testing.T) {
	gate := load.NewGate(1, time.Hour, fault.LimitSignIns)
	sender, hangUp := context.WithCancel(t.Context())
	ctx := outlastSender(sender)
	hangUp()
	leave, err := enter(ctx, gate, "ann")
	harness.Check(t, err)
	defer leave()
	_, err = enter(ctx, gate, "ann")
	if fault.LimitOf(err) != fault.LimitSignIns || ctx.Err() != nil {
		t.Errorf("the wait ended with %v, and the request with %v", err, ctx.Err())
	}
}
