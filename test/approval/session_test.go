package approval

import (
	"bufio"
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

const acceptResult = `{"action":"accept","content":{"approve":true}}`

// startSession speaks plain JSON-RPC, to send what official clients never would.
func startSession(t *testing.T, caddy *harness.Caddy, user stack.User) harness.Caller {
	t.Helper()
	caller := harness.Caller{URL: caddy.URL + "/mcp", Token: user.SessionToken}
	got := caller.RPC(t, "initialize", `{"protocolVersion":"`+sessionVersion+`","capabilities":{"elicitation":{}}}`)
	return caller.With("Mcp-Session-Id", got.Header.Get("Mcp-Session-Id"))
}

// A waitingCall has asked its question.
type waitingCall struct {
	caller   harness.Caller
	question string // the id, as JSON
	messages chan harness.Message
	hangUp   context.CancelFunc
}

func startCall(t *testing.T, caddy *harness.Caddy, user stack.User, k task) waitingCall {
	t.Helper()
	ctx, hangUp := context.WithCancel(t.Context())
	call := waitingCall{caller: startSession(t, caddy, user), messages: make(chan harness.Message, 10), hangUp: hangUp}
	body := `{"jsonrpc":"2.0","id":7,"method":"tools/call",` +
		`"params":{"name":"update_object","arguments":` + k.closing() + `}}`
	request := call.caller.Request(ctx, t, http.MethodPost, body)
	response, err := http.DefaultClient.Do(request) //nolint:bodyclose // by its reader
	harness.Check(t, err)
	go func() {
		defer close(call.messages)
		defer response.Body.Close()
		for lines := bufio.NewScanner(response.Body); lines.Scan(); {
			var message harness.Message
			if json.Unmarshal([]byte(strings.TrimPrefix(lines.Text(), "data:")), &message) == nil {
				call.messages <- message
			}
		}
	}()
	first := receive(t, "the question", call.messages)
	if first.Method != "elicitation/create" {
		t.Fatalf("want a question, got %s", first.Result)
	}
	call.question = string(first.ID)
	return call
}

func (c waitingCall) answer(t *testing.T, from harness.Caller) harness.Response {
	t.Helper()
	return from.Send(t, http.MethodPost, `{"jsonrpc":"2.0","id":`+c.question+`,"result":`+acceptResult+`}`)
}

func (c waitingCall) result(t *testing.T) (result harness.Result) {
	t.Helper()
	for {
		if message := receive(t, "the result", c.messages); message.Method == "" {
			harness.Check(t, json.Unmarshal(message.Result, &result))
			return result
		}
	}
}

func (c waitingCall) cancel(t *testing.T) {
	t.Helper()
	c.caller.Send(t, http.MethodPost, `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":7}}`)
}

func TestARepeatedAnswerRunsTheChangeOnce(t *testing.T) {
	k := newTask(t)
	call := startCall(t, sharedCaddy(t), k.ann, k)
	for range 3 {
		if got := call.answer(t, call.caller); got.Status != http.StatusAccepted {
			t.Errorf("the answer got HTTP %d", got.Status)
		}
	}
	k.wantOutcome(t, call.result(t), "")
}

func TestAnAnswerThatNobodyAskedForRunsNothing(t *testing.T) {
	k := newTask(t)
	call := startCall(t, sharedCaddy(t), k.ann, k)
	for _, id := range []string{`7`, `"approval"`, `"6f1c1f0e-5b0a-4c55-9d38-2f6f3f1f7a10"`} {
		waitingCall{question: id}.answer(t, call.caller)
	}
	call.caller.Send(t, http.MethodPost, `{"jsonrpc":"2.0","id":`+call.question+`,"result":{"action":"decline"}}`)
	call.answer(t, call.caller)
	k.wantOutcome(t, call.result(t), "rejected")
}

func TestNoOtherSessionAnswersAndACancelledCallStaysSo(t *testing.T) {
	k, caddy := newTask(t), sharedCaddy(t)
	call := startCall(t, caddy, k.ann, k)
	intruder := call.caller
	intruder.Token = k.ben.SessionToken
	if got := call.answer(t, intruder); got.Status != http.StatusForbidden {
		t.Errorf("another principal's answer got HTTP %d", got.Status)
	}
	call.answer(t, startSession(t, caddy, k.ann))
	call.answer(t, startSession(t, caddy, k.ben))
	call.answer(t, call.caller.With("Mcp-Session-Id", ""))

	call.cancel(t)
	got := call.result(t)
	call.answer(t, call.caller)
	k.wantOutcome(t, got, "the call was cancelled")
}

func TestDeleteEndsTheWait(t *testing.T) {
	k := newTask(t)
	call := startCall(t, sharedCaddy(t), k.ann, k)
	call.caller.Send(t, http.MethodDelete, "")
	got := call.result(t)
	call.answer(t, call.caller)
	k.wantOutcome(t, got, "the MCP session ended")
}

func TestALostConnectionEndsTheWait(t *testing.T) {
	k, caddy := newTask(t), sharedCaddy(t)
	call := startCall(t, caddy, k.ann, k)
	call.hangUp()
	harness.Eventually(t, "the wait to end", func() bool {
		return strings.Contains(caddy.Log(), "the connection was lost")
	})
	call.answer(t, call.caller)
	k.wantEdits(t, 0)
}

func TestStoppingCaddyEndsTheWait(t *testing.T) {
	k, caddy := newTask(t), harness.StartCaddy(t, site(t, gatedWriters))
	call := startCall(t, caddy, k.ann, k)
	harness.Check(t, caddy.Stop())
	k.wantOutcome(t, call.result(t), "the server is stopping")
}

func TestACallWithNoWayToAskIsRefused(t *testing.T) {
	k := newTask(t)
	caller := startSession(t, sharedCaddy(t), k.ann)
	k.wantOutcome(t, caller.With("Mcp-Session-Id", "").Call(t, "update_object", k.closing()), "no MCP session id")
	k.wantOutcome(t, caller.With("Accept", "application/json").Call(t, "update_object", k.closing()), "no stream")
}

// onlyJSON makes a client's calls refuse event streams.
type onlyJSON struct{}

func (onlyJSON) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method == http.MethodPost {
		r = r.Clone(r.Context())
		r.Header.Set("Accept", "application/json")
	}
	return http.DefaultTransport.RoundTrip(r)
}

func TestAClientThatTakesOnlyJSONIsAskedOnItsListeningStream(t *testing.T) {
	k := newTask(t)
	session := harness.Connect(t, sharedCaddy(t).URL+"/mcp", harness.SDKOptions{
		Version: sessionVersion, Token: k.ann.SessionToken, Transport: onlyJSON{},
		Client: &mcp.ClientOptions{ElicitationHandler: answers(yes)},
	})
	k.wantOutcome(t, k.close(t, session), "")
}

// A client whose own timeout has passed may still deliver the person's answer.
func TestAnAnswerAfterTheClientGaveUpRunsNothing(t *testing.T) {
	k, caddy := newTask(t), sharedCaddy(t)
	const event = `"outcome":"unavailable"`
	before := strings.Count(caddy.Log(), event)
	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	waitEnded := make(chan struct{})
	session := connect(t, caddy, k.ann, sessionVersion, acceptsAfter(t, func(test context.Context) error {
		giveUp()
		select {
		case <-waitEnded:
		case <-test.Done():
		}
		return nil
	}))
	params := &mcp.CallToolParams{Name: "update_object", Arguments: json.RawMessage(k.closing())}
	if _, err := session.CallTool(ctx, params); err == nil {
		t.Fatal("the call outlived its context")
	}
	harness.Eventually(t, "the wait to end", func() bool { return strings.Count(caddy.Log(), event) > before })
	close(waitEnded)
	harness.Check(t, session.Close()) // which waits until the answer has been sent
	k.wantEdits(t, 0)
}
