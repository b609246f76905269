package mcp

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

const waitParams = `{"name":"wait"}`

// A pending is a request in progress, under a fake clock.
type pending struct {
	tb   testing.TB
	done chan response
	drop context.CancelFunc
}

func (c client) start(method, body string) pending {
	ctx, drop := context.WithCancel(c.Context())
	p := pending{c.TB, make(chan response, 1), drop}
	go func() { p.done <- c.do(c.request(ctx, method, strings.NewReader(body))) }()
	p.wantOpen()
	return p
}

func (p pending) wantOpen() {
	p.tb.Helper()
	synctest.Wait()
	if len(p.done) > 0 {
		p.tb.Fatalf("the request has ended: %s", (<-p.done).Body)
	}
}

// ended returns the response, which must need no more time.
func (p pending) ended() response {
	p.tb.Helper()
	synctest.Wait()
	if len(p.done) == 0 {
		p.tb.Fatal("the request is still open")
	}
	return <-p.done
}

func (r response) wantCancelled() {
	r.tb.Helper()
	r.want("result.cancelled", "true")
	r.want("result.isError", "true")
	r.want(`result._meta.parse\.error_code`, `"cancelled"`)
}

func TestOnlyItsOwnSessionCancelsACall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		c := f.client().initialize(latestSessionVersion)
		call := c.start(http.MethodPost, rpcBody(`"7"`, "tools/call", waitParams))
		neighbour := c.start(http.MethodPost, rpcBody(`8`, "tools/call", waitParams))
		stream := c.start(http.MethodGet, "")

		c.post(cancelBody(`7`)).wantStatus(202, 0)
		c.post(cancelBody(`""`)).wantStatus(202, 0)
		c.post(cancelBody(`null`)).wantStatus(202, 0)
		c.with("Authorization", "Bearer bob").post(cancelBody(`"7"`)).wantStatus(403, codeInvalidRequest)
		f.client().post(cancelBody(`"7"`)).wantStatus(202, 0)
		f.client().initialize(latestSessionVersion).post(cancelBody(`"7"`)).wantStatus(202, 0)
		call.wantOpen()

		c.on(f.newNode()).post(cancelBody(`"\u0037"`)).wantStatus(202, 0)
		call.ended().wantCancelled()
		neighbour.wantOpen()
		stream.wantOpen()

		c.on(f.newNode()).send(http.MethodDelete, "").wantStatus(204, 0)
		neighbour.ended().wantCancelled()
		stream.ended()
		if left := f.server.activity.sessions; len(left) != 0 {
			t.Errorf("still tracked: %v", left)
		}
	})
}

func TestWithoutASessionDroppingCancels(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newFixture(t).client()
		for _, call := range []pending{
			c.start(http.MethodPost, rpcBody("1", "tools/call", waitParams)),
			c.stateless("tools/call", "wait").
				start(http.MethodPost, rpcBody("1", "tools/call", `{"name":"wait",`+statelessMeta+`}`)),
		} {
			call.drop()
			call.ended().wantCancelled()
		}
	})
}

func TestCallsAndStreamsHaveSeparateCaps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, func(f *fixture) { f.config.MaxStreams, f.config.MaxConcurrentCalls = 1, 1 })
		c := f.client().initialize(latestSessionVersion)
		stream := c.start(http.MethodGet, "")
		call := c.start(http.MethodPost, rpcBody("1", "tools/call", waitParams))
		for _, got := range []response{c.send(http.MethodGet, ""), c.post(pingBody)} {
			got.wantStatus(503, codeTryLater)
			got.wantHeader("Retry-After", "1")
		}
		c.post(cancelBody("1")).wantStatus(202, 0)
		call.ended().wantCancelled()
		c.post(pingBody).wantStatus(200, 0)
		stream.drop()
		stream.ended()
		c.start(http.MethodGet, "")
	})
}

func TestOnePrincipalCannotHoldEveryStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, func(f *fixture) { f.config.MaxStreams = 3 })
		alice, bob := f.client(), f.client().with("Authorization", "Bearer bob")
		for range 2 {
			alice.initialize(latestSessionVersion).start(http.MethodGet, "")
		}
		// A stream that was let in would end with this context, as HTTP 200.
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		third := alice.initialize(latestSessionVersion)
		third.do(third.request(ctx, http.MethodGet, nil)).wantStatus(503, codeTryLater)
		bob.initialize(latestSessionVersion).start(http.MethodGet, "")
		if got := f.server.Usage().Streams; got != 3 {
			t.Errorf("%d streams are open, want 3", got)
		}
	})
}

func TestProgress(t *testing.T) {
	const withToken = `{"name":"steps","_meta":{"progressToken":"t"}}`
	for _, test := range []struct {
		name, params, accept string
		want                 []string
	}{
		{"the tool's own, then ticks", withToken, "*/*", []string{
			`{"progressToken":"t","progress":1,"total":3}`,
			`{"progressToken":"t","progress":2,"total":3}`,
			`{"progressToken":"t","progress":2.5,"total":3}`,
		}},
		{
			"ticks alone", `{"name":"wait","_meta":{"progressToken":0}}`, "*/*",
			[]string{`{"progressToken":0,"progress":0.5}`},
		},
		{"no token", `{"name":"steps"}`, "*/*", nil},
		{"JSON only", withToken, typeJSON, nil},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFixture(t)
				call := f.client().with("Accept", test.accept).
					start(http.MethodPost, rpcBody("1", "tools/call", test.params))
				time.Sleep(tickInterval * 3 / 2)
				close(f.release)
				time.Sleep(time.Minute)
				answer := call.ended()
				answer.want("result.isError", "false")
				var got []string
				for _, message := range answer.messages() {
					if gjson.Get(message, "method").Str == "notifications/progress" {
						got = append(got, gjson.Get(message, "params").Raw)
					}
				}
				isJSON := answer.Header().Get("Content-Type") == typeJSON
				if !slices.Equal(got, test.want) || isJSON != (got == nil) {
					t.Errorf("got %s", answer.Body)
				}
			})
		})
	}
}

func TestAQuickCallWithATokenStaysJSON(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		got := newFixture(t).client().rpc("tools/call", `{"name":"echo","_meta":{"progressToken":1}}`)
		got.wantHeader("Content-Type", typeJSON)
	})
}

func TestAStreamSpeaksAtOnceAndAtIntervals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		c := f.client().initialize(latestSessionVersion)
		c.with("Accept", typeJSON).send(http.MethodGet, "").wantStatus(406, codeInvalidRequest)
		stream := c.start(http.MethodGet, "")
		time.Sleep(31 * time.Second)
		f.server.Close()
		got := stream.ended()
		got.wantHeader("Content-Type", typeStream)
		if got.Body.String() != strings.Repeat(": keep-alive\n\n", 3) || !got.Flushed {
			t.Errorf("got %q", got.Body)
		}
	})
}

func TestAStreamObeysTheCurrentSettings(t *testing.T) {
	failWith := func(err error) func(*Config) {
		return func(c *Config) { c.Authenticate = func(*http.Request) (*agent.Agent, error) { return nil, err } }
	}
	asBob := func(c *Config) {
		authenticate := c.Authenticate
		c.Authenticate = func(r *http.Request) (*agent.Agent, error) {
			r.Header.Set("Authorization", "Bearer bob")
			return authenticate(r)
		}
	}
	for _, test := range []struct {
		name   string
		change func(*Config)
		open   bool
	}{
		{"an unrelated change", func(c *Config) { c.MaxStreams = 5 }, true},
		{"an outage", failWith(fault.ParseServer.Outage(nil)), true},
		{"a refusal for load", failWith(fault.LimitNewCallers.Refusal(time.Second, "Too many.")), true},
		{"a revoked credential", failWith(agent.ErrUnauthenticated), false},
		{"a broken authenticator", failWith(errors.New("broken")), false},
		{"another principal", asBob, false},
		{"a new secret", func(c *Config) { c.Secret = []byte("another") }, false},
		{"an origin no longer allowed", func(c *Config) { c.AllowedOrigins = nil }, false},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFixture(t, func(f *fixture) { f.config.AllowedOrigins = []string{anyOrigin} })
				c := f.client().with("Origin", "https://app.example.com").initialize(latestSessionVersion)
				stream := c.start(http.MethodGet, "")
				f.reconfigure(test.change)
				time.Sleep(streamInterval)
				if test.open {
					stream.wantOpen()
				} else {
					stream.ended()
				}
			})
		})
	}
}

func TestAListenForNothingOnOfferEnds(t *testing.T) {
	const method, id = "subscriptions/listen", `io\.modelcontextprotocol/subscriptionId`
	const wanted = `{"promptsListChanged":true,"resourceSubscriptions":["parse://Team/count"]}`
	got := newFixture(t).client().stateless(method, "").rpc(method, `{"notifications":`+wanted+`,`+statelessMeta+`}`)
	got.want("result._meta."+id, "1")
	first := gjson.Parse(got.messages()[0])
	if first.Get("method").Str != "notifications/subscriptions/acknowledged" ||
		first.Get("params.notifications").Raw != "{}" || first.Get("params._meta."+id).Raw != "1" {
		t.Errorf("got %s", got.Body)
	}
}
