package mcp

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidwall/gjson"
)

// propose calls "change" from a stateless client that shows forms. Any further members end in a comma.
func (c client) propose(text, members string) response {
	meta := strings.Replace(statelessMeta, "{}", `{"elicitation":{"form":{}}}`, 1)
	params := fmt.Sprintf(`{"name":"change","arguments":{"text":%q},%s%s}`, text, members, meta)
	return c.stateless("tools/call", "change").rpc("tools/call", params)
}

// question returns the requestState of a new question about the text "a".
func (c client) question() string {
	c.Helper()
	got := c.propose("a", "")
	got.want("result.resultType", `"input_required"`)
	return got.get("result.requestState").Str
}

func (c client) repeat(text, state, result string) response {
	return c.propose(text, fmt.Sprintf(`"requestState":%q,"inputResponses":{"approval":%s},`, state, result))
}

func TestAStatelessCallEndsWithItsQuestion(t *testing.T) {
	g := newGated(t)
	got := g.client().propose("a", "")
	got.want("result.inputRequests", `{"approval":{"method":"elicitation/create","params":`+wantElicitation+`}}`)
	got.want("result.@keys", `["inputRequests","requestState","resultType","_meta"]`)

	for _, offered := range []string{`{}`, `{"elicitation":{"url":{}}}`} {
		params := `{"name":"change",` + strings.Replace(statelessMeta, "{}", offered, 1) + `}`
		g.wantOutcome(g.client().stateless("tools/call", "change").rpc("tools/call", params), noCapability.Reason)
	}
}

func TestAStateServesOneAnswer(t *testing.T) {
	g := newGated(t)
	c := g.client()
	for result, reason := range verdicts {
		state := c.question()
		g.wantOutcome(c.on(g.newNode()).repeat("a", state, result), reason)
		if reason != "" {
			g.wantOutcome(c.repeat("a", state, accept), notAsked.Reason)
			continue
		}
		c.repeat("a", state, accept).want("result.structuredContent", `{"replayed":true}`)
		g.wantOutcome(c.repeat("b", state, accept), notAsked.Reason)
	}

	state := c.question()
	var replays sync.WaitGroup
	for range 20 {
		node := g.newNode()
		replays.Go(func() { c.on(node).repeat("a", state, accept) })
	}
	replays.Wait()
	if applied := g.applied.Load(); applied != 1 {
		t.Errorf("%d changes were made", applied)
	}
}

func TestAStateIsBoundToWhatWasAsked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGated(t)
		c := g.client()
		g.wantOutcome(c.propose("a", `"inputResponses":{"approval":`+accept+`},`), notAsked.Reason)
		g.wantOutcome(c.propose("a", `"requestState":7,`), notAsked.Reason)
		g.wantOutcome(c.propose("a", `"requestState":"`+c.question()+`",`), "cancelled")
		g.wantOutcome(c.repeat("a", c.question()+"A", accept), notAsked.Reason)
		c.propose("a", `"requestState":"a","requestState":"b",`).wantStatus(200, codeInvalidRequest)

		state := c.question()
		g.wantOutcome(c.with("Authorization", "Bearer bob").repeat("a", state, accept), notAsked.Reason)
		g.wantOutcome(c.repeat("a", state, accept), "")

		state = c.question()
		g.wantOutcome(c.repeat("b", state, accept), otherChange.Reason)
		g.wantOutcome(c.repeat("a", state, accept), notAsked.Reason)

		state = c.question()
		g.row = "edited"
		g.wantOutcome(c.repeat("a", state, accept), otherChange.Reason)

		inTime, late := c.question(), c.question()
		time.Sleep(approvalTimeout - time.Second)
		g.wantOutcome(c.repeat("a", inTime, accept), "")
		time.Sleep(time.Second)
		g.wantOutcome(c.repeat("a", late, accept), timedOut.Reason)
	})
}

func TestAStateObeysAReload(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGated(t)
		c := g.client()
		declined, accepted, late := c.question(), c.question(), c.question()
		g.reload(func(f *fixture) { f.app.RequireApproval, f.app.ApprovalTimeout = nil, time.Minute })
		g.wantOutcome(c.repeat("a", declined, `{"action":"decline"}`), "rejected")
		g.wantOutcome(c.repeat("a", accepted, accept), "")
		time.Sleep(time.Minute)
		g.wantOutcome(c.repeat("a", late, accept), timedOut.Reason)
	})
}

func TestWithoutTheStoreAStateApprovesNothing(t *testing.T) {
	g := newGated(t)
	faulty := g.onFaultyStore()
	c := g.client()
	state := c.question()
	for _, faulty.failing = range []string{"Hold", "Set"} {
		g.wantOutcome(c.propose("a", ""), storeFailed.Reason)
	}
	for _, faulty.failing = range []string{"Get", "Swap"} {
		g.wantOutcome(c.repeat("a", state, accept), storeFailed.Reason)
	}
}

func FuzzReadVerdict(f *testing.F) {
	for result := range verdicts {
		f.Add(result)
	}
	f.Fuzz(func(t *testing.T, result string) {
		if !gjson.Valid(result) {
			return
		}
		parsed := gjson.Parse(result)
		approve := parsed.Get("content.approve")
		saysYes := parsed.Get("action").Str == "accept" && (!approve.Exists() || approve.Raw == "true")
		if readVerdict(parsed) == approved && !saysYes {
			t.Errorf("approved: %s", result)
		}
	})
}
