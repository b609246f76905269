package approval

import (
	"encoding/json"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// A manualClient is a stateless client that leaves it to the test to repeat a call.
type manualClient struct{ *mcp.ClientSession }

func connectManually(t *testing.T, user stack.User) manualClient {
	t.Helper()
	return manualClient{harness.Connect(t, sharedCaddy(t).URL+"/mcp", harness.SDKOptions{
		Version: statelessVersion, Token: user.SessionToken,
		Client: &mcp.ClientOptions{
			ElicitationHandler: answers(yes),
			MultiRoundTrip:     &mcp.MultiRoundTripOptions{Disabled: true},
		},
	})}
}

func (c manualClient) ask(t *testing.T, k task) (state string) {
	t.Helper()
	got, err := c.CallTool(t.Context(), &mcp.CallToolParams{
		Name: "update_object", Arguments: json.RawMessage(k.closing()),
	})
	harness.Check(t, err)
	if !got.NeedsInput() || got.InputRequests["approval"] == nil {
		t.Fatalf("want a question, got %+v", got)
	}
	return got.RequestState
}

func (c manualClient) accept(t *testing.T, k task, state string) (result harness.Result) {
	t.Helper()
	got, err := c.CallTool(t.Context(), &mcp.CallToolParams{
		Name: "update_object", Arguments: json.RawMessage(k.closing()),
		RequestState: state, InputResponses: mcp.InputResponseMap{"approval": yes},
	})
	harness.Check(t, err)
	encoded, err := json.Marshal(got)
	harness.Check(t, err)
	harness.Check(t, json.Unmarshal(encoded, &result))
	return result
}

func TestAStateApprovesOneChangeOnce(t *testing.T) {
	const notAsked = "no open question"
	k, other := newTask(t), newTask(t)
	ann, ben := connectManually(t, k.ann), connectManually(t, k.ben)

	k.wantOutcome(t, ann.accept(t, k, ""), notAsked)
	k.wantOutcome(t, ann.accept(t, k, "made up"), notAsked)

	state := ann.ask(t, k)
	other.wantOutcome(t, ann.accept(t, other, state), "differ from those shown")
	k.wantOutcome(t, ann.accept(t, k, state), notAsked)

	state = ann.ask(t, k)
	k.wantOutcome(t, ben.accept(t, k, state), notAsked)
	k.wantOutcome(t, ann.accept(t, k, state), "")
	var again struct{ Replayed bool }
	ann.accept(t, k, state).Decode(t, &again)
	if !again.Replayed {
		t.Error("a used state does not report what happened")
	}
	k.wantEdits(t, 1)
}
