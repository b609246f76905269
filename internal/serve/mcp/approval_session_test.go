package mcp

import (
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
)

var changeBody = rpcBody("1", "tools/call", `{"name":"change","arguments":{"text":"a"}}`)

// whileAsking runs test with a call that awaits its answer.
func whileAsking(t *testing.T, name string, test func(g *gated, c client, call watched)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			g := newGated(t)
			c := g.client().initializeWithForms(latestSessionVersion)
			test(g, c, c.watch(http.MethodPost, changeBody))
		})
	})
}

func TestTheFirstAnswerInASessionDecides(t *testing.T) {
	for result, reason := range verdicts {
		whileAsking(t, result, func(g *gated, c client, call watched) {
			call.output.want("params", wantElicitation)
			first, second := call.answer(result), call.answer(accept)
			c.on(g.newNode()).post(first).wantStatus(202, 0)
			c.post(second).wantStatus(202, 0)
			g.wantOutcome(call.ended(), reason)
		})
	}
	whileAsking(t, "an error", func(g *gated, c client, call watched) {
		c.post(strings.Replace(call.answer(accept), `"result"`, `"error"`, 1)).wantStatus(202, 0)
		g.wantOutcome(call.ended(), "cancelled")
	})
}

func TestOnlyItsOwnSessionAnswersAQuestion(t *testing.T) {
	whileAsking(t, "others", func(g *gated, c client, call watched) {
		yes, bob := call.answer(accept), g.client().with("Authorization", "Bearer bob")
		c.with("Authorization", "Bearer bob").post(yes).wantStatus(403, codeInvalidRequest)
		bob.initializeWithForms(latestSessionVersion).post(yes).wantStatus(202, 0)
		g.client().initializeWithForms(latestSessionVersion).post(yes).wantStatus(202, 0)
		g.client().post(yes).wantStatus(202, 0)
		c.post(`{"jsonrpc":"2.0","id":1,"result":`+accept+`}`).wantStatus(202, 0)
		time.Sleep(approvalTimeout)
		g.wantOutcome(call.ended(), timedOut.Reason)
	})
}

func TestAWaitThatEndsRunsNothingLater(t *testing.T) {
	for want, end := range map[agent.Verdict]func(*gated, client, watched){
		timedOut:       func(*gated, client, watched) { time.Sleep(approvalTimeout) },
		callCancelled:  func(g *gated, c client, _ watched) { c.on(g.newNode()).post(cancelBody("1")) },
		sessionEnded:   func(g *gated, c client, _ watched) { c.on(g.newNode()).send(http.MethodDelete, "") },
		serverStopping: func(g *gated, _ client, _ watched) { g.server.Close() },
		connectionLost: func(_ *gated, _ client, call watched) { call.drop() },
	} {
		whileAsking(t, want.Reason, func(g *gated, c client, call watched) {
			end(g, c, call)
			got := call.ended()
			c.on(g.newNode()).post(call.answer(accept))
			synctest.Wait()
			g.wantOutcome(got, want.Reason)
			if want != sessionEnded {
				withdrawn := call.sent(notifyCancelled).Get("params.requestId").Raw
				if withdrawn != call.sent(methodElicit).Get("id").Raw {
					g.Errorf("the question was not withdrawn: %s", got.Body)
				}
			}
		})
	}
}

func TestACallThatCannotAskIsRefusedAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGated(t)
		g.wantOutcome(g.client().post(changeBody), noSession.Reason)
		g.wantOutcome(g.client().initialize(latestSessionVersion).post(changeBody), noCapability.Reason)
		jsonOnly := g.client().initializeWithForms(latestSessionVersion).with("Accept", typeJSON)
		g.wantOutcome(jsonOnly.post(changeBody), noStream.Reason)
	})
}

func TestALongWaitIsNeverSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGated(t)
		c := g.client().initializeWithForms(latestSessionVersion)
		call := c.watch(http.MethodPost, rpcBody("1", "tools/call", `{"name":"change","_meta":{"progressToken":1}}`))
		time.Sleep(approvalTimeout - time.Second)
		call.sent("notifications/progress")
		c.post(call.answer(accept))
		got := call.ended()
		g.wantOutcome(got, "")
		if comments := strings.Count(got.Body.String(), ": keep-alive\n\n"); comments != 19 {
			t.Errorf("got %d comments", comments)
		}
	})
}

func TestEverythingIsCheckedAgainAfterTheWait(t *testing.T) {
	for reason, change := range map[string]func(*gated){
		"": func(g *gated) { g.reload(func(*fixture) {}) },
		"the data changed during the wait; read it and ask again": func(g *gated) { g.row = "edited" },
		"your credential ended during the wait": func(g *gated) {
			g.reconfigure(func(c *Config) {
				c.Authenticate = func(*http.Request) (*agent.Agent, error) { return nil, agent.ErrUnauthenticated }
			})
		},
		sessionEnded.Reason: func(g *gated) { g.reconfigure(func(c *Config) { c.Secret = []byte("another") }) },
	} {
		whileAsking(t, reason, func(g *gated, c client, call watched) {
			other := g.newNode()
			change(g)
			c.on(other).post(call.answer(accept)).wantStatus(202, 0)
			g.wantOutcome(call.ended(), reason)
		})
	}
	whileAsking(t, "a lower tier", func(g *gated, c client, call watched) {
		g.reload(func(f *fixture) { f.limits.Permissions = agent.Readonly })
		c.post(call.answer(accept))
		call.ended().want(`result._meta.parse\.error_code`, `"permission_denied"`)
	})
}

func TestWithoutTheStoreASessionApprovesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGated(t)
		healthy, faulty := g.newNode(), g.onFaultyStore()
		c := g.client().initializeWithForms(latestSessionVersion)
		c.post(pingBody).wantStatus(200, 0)
		for _, faulty.failing = range []string{"Hold", "Subscribe"} {
			g.wantOutcome(c.post(changeBody), storeFailed.Reason)
		}
		if !strings.Contains(g.log.String(), errInjected.Error()) {
			t.Errorf("the log lacks the cause: %s", g.log.String())
		}

		faulty.failing = ""
		call := c.watch(http.MethodPost, changeBody)
		faulty.failing = "Publish"
		c.post(call.answer(accept)).wantStatus(503, codeTryLater)
		call.wantOpen()
		faulty.failing = "Get"
		c.on(healthy).post(call.answer(accept)).wantStatus(202, 0)
		call.ended().want(`result._meta.parse\.error_code`, `"unavailable"`)
		if applied := g.applied.Load(); applied != 0 {
			t.Errorf("%d changes were made", applied)
		}
	})
}
