package siege

import (
	"context"
	"html"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"golang.org/x/oauth2"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

const (
	password = "correct horse"
	callback = "https://client.example/callback"
	verifier = "a-verifier-of-at-least-forty-three-characters"
)

// at returns a client of one of the sign-in's routes, which sends forms and no credential.
func (c client) at(path string) client {
	c = c.with("Content-Type", "application/x-www-form-urlencoded")
	c.header.Del("Authorization")
	c.endpoint += path
	return c
}

// keeping returns a client that also sends the cookies of an answer.
func (c client) keeping(got answer) client {
	cookies := c.header.Values("Cookie")
	for _, line := range got.header.Values("Set-Cookie") {
		pair, _, _ := strings.Cut(line, ";")
		cookies = append(cookies, pair)
	}
	return c.with("Cookie", strings.Join(cookies, "; "))
}

var statePattern = regexp.MustCompile(`name="state" value="([^"]+)"`)

// signIn opens a page, and fills in its form. It returns the client with its cookies, and the last answer.
func (c client) signIn(ctx context.Context, path, name string) (client, answer) {
	page := c.at(path).send(ctx, http.MethodGet, "")
	state := statePattern.FindStringSubmatch(page.body)
	if state == nil {
		return c, page
	}
	c = c.keeping(page)
	form := url.Values{"state": {html.UnescapeString(state[1])}, "username": {name}, "password": {password}}
	got := c.at("/oauth/sign-in").send(ctx, http.MethodPost, form.Encode())
	return c.keeping(got), got
}

// withPassword returns the name of a new account that has one.
func withPassword(tb testing.TB, s *server, owner stack.User) string {
	tb.Helper()
	user, err := s.world.app.Master().SignUp(tb.Context(), owner.Username+"-login", password, nil)
	harness.Check(tb, err)
	return user.Username
}

// visiting returns the cookies of a new account that has signed in to the pages.
func visiting(tb testing.TB, s *server, owner stack.User) string {
	tb.Helper()
	c, got := s.client(owner, overHTTP1).signIn(tb.Context(), "/account", withPassword(tb, s, owner))
	if got.status != http.StatusSeeOther {
		tb.Fatalf("signing in got HTTP %d: %v", got.status, got.err)
	}
	return c.header.Get("Cookie")
}

// connecting returns the form with which a new account's client refreshes its token.
func connecting(tb testing.TB, s *server, owner stack.User) string {
	tb.Helper()
	ctx, c := tb.Context(), s.client(owner, overHTTP1)
	registered := c.at("/oauth/register").send(ctx, http.MethodPost, `{"redirect_uris":["`+callback+`"]}`)
	id := gjson.Get(registered.body, "client_id").Str
	query := url.Values{
		"response_type": {"code"}, "client_id": {id}, "redirect_uri": {callback},
		"code_challenge": {oauth2.S256ChallengeFromVerifier(verifier)}, "code_challenge_method": {"S256"},
	}
	_, sent := c.signIn(ctx, "/oauth/authorize?"+query.Encode(), withPassword(tb, s, owner))
	back, err := url.Parse(sent.header.Get("Location"))
	harness.Check(tb, err)
	exchange := url.Values{
		"grant_type": {"authorization_code"}, "client_id": {id},
		"code": {back.Query().Get("code")}, "code_verifier": {verifier},
	}
	tokens := c.at("/oauth/token").send(ctx, http.MethodPost, exchange.Encode())
	harness.Check(tb, tokens.problem(""))
	token := gjson.Get(tokens.body, "refresh_token").Str
	return url.Values{"grant_type": {"refresh_token"}, "client_id": {id}, "refresh_token": {token}}.Encode()
}

// repeating returns a flood of n requests at once, each sent again when it is answered. They are given
// what the flood has prepared.
func repeating(n int, send func(context.Context, client, string) answer) func(context.Context, *flooder) {
	return func(ctx context.Context, f *flooder) {
		f.onManyConnections(0, n, overHTTP2, 0, func(c client, _ int) {
			for ctx.Err() == nil {
				f.count(ctx, send(ctx, c, f.RowID))
			}
		})
	}
}

func opening(path string) func(context.Context, client, string) answer {
	return func(ctx context.Context, c client, cookies string) answer {
		return c.at(path).with("Cookie", cookies).send(ctx, http.MethodGet, "")
	}
}

func refreshing(ctx context.Context, c client, form string) answer {
	return c.at("/oauth/token").send(ctx, http.MethodPost, form)
}

func signingIn(ctx context.Context, c client, name string) answer {
	_, got := c.signIn(ctx, "/account", name)
	return got
}

func stallForms(ctx context.Context, f *flooder) {
	const requests = 2000
	almost := strings.Repeat("a", 32<<10-1)
	f.onManyConnections(0, requests, overHTTP2, 0, func(c client, _ int) {
		body := io.MultiReader(strings.NewReader(almost), stall{ctx.Done()})
		f.count(ctx, readAnswer(c.at("/oauth/token").start(ctx, http.MethodPost, body, len(almost)+1)))
	})
}

func leavePagesUnread(ctx context.Context, f *flooder) {
	const requests, window = 2000, 1024
	f.onManyConnections(0, requests, overHTTP2, window, func(c client, _ int) {
		_, _ = c.at("/account").start(ctx, http.MethodGet, http.NoBody, 0) //nolint:bodyclose // never read
	})
	<-ctx.Done()
}

func signInFloods() []flood {
	const requests, user, address = 500, "user:", "unknown@127.0.0.1"
	pages := repeating(requests, opening("/account"))
	links := repeating(requests, opening("?download=x"))
	refreshes := repeating(requests, refreshing)
	logins := repeating(perConnection, signingIn)
	// A form's refusal is a page with no Retry-After.
	signedIn := []outcome{"HTTP 303 ", "HTTP 429 "}
	all := []flood{
		{name: "account_pages", prepare: visiting, send: pages, outcomes: []outcome{served}, principal: user},
		{name: "false_links", prepare: visiting, send: links, outcomes: []outcome{"HTTP 404 "}, principal: user},
		{name: "refreshes", prepare: connecting, send: refreshes, outcomes: []outcome{served}, principal: user},
		{name: "sign_ins", prepare: withPassword, send: logins, outcomes: signedIn, principal: address},
		{name: "stalled_forms", send: stallForms, outcomes: []outcome{"HTTP 400 "}, principal: address},
		{name: "unread_pages", send: leavePagesUnread, principal: address},
	}
	for i := range all {
		all[i].hasArrived = refusedFor("sign_ins")
		// They share an address, whose oldest transfers give way.
		all[i].outcomes = append(all[i].outcomes, dropped)
	}
	return all
}
