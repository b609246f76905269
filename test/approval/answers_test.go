package approval

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestOnlyAYesChangesTheRow(t *testing.T) {
	inBothEras(t, func(t *testing.T, version string) {
		for name, test := range map[string]struct {
			person person
			reason string
		}{
			"accept":      {answers(yes), ""},
			"bare accept": {answers(&mcp.ElicitResult{Action: "accept"}), ""},
			"unticked": {
				answers(&mcp.ElicitResult{Action: "accept", Content: map[string]any{"approve": false}}), "rejected",
			},
			"decline":        {answers(&mcp.ElicitResult{Action: "decline"}), "rejected"},
			"cancel":         {answers(&mcp.ElicitResult{Action: "cancel"}), "cancelled"},
			"another action": {answers(&mcp.ElicitResult{Action: "maybe"}), "cancelled"},
			"no action":      {answers(&mcp.ElicitResult{Content: yes.Content}), "cancelled"},
			"no capability":  {nil, "no elicitation capability"},
		} {
			t.Run(name, func(t *testing.T) {
				k := newTask(t)
				k.wantOutcome(t, k.close(t, connect(t, sharedCaddy(t), k.ann, version, test.person)), test.reason)
			})
		}
	})
}

// garbling puts this text in the place of a client's yes, since official clients check what they send.
type garbling string

func (g garbling) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method != http.MethodPost {
		return http.DefaultTransport.RoundTrip(r)
	}
	body, err := io.ReadAll(r.Body)
	if err := errors.Join(err, r.Body.Close()); err != nil {
		return nil, err
	}
	garbled := strings.Replace(string(body), acceptResult, string(g), 1)
	r = r.Clone(r.Context())
	r.Body, r.GetBody, r.ContentLength = io.NopCloser(strings.NewReader(garbled)), nil, int64(len(garbled))
	return http.DefaultTransport.RoundTrip(r)
}

func TestAMalformedAnswerIsNoYes(t *testing.T) {
	inBothEras(t, func(t *testing.T, version string) {
		for answer, reason := range map[garbling]string{
			`null`:                                   "cancelled",
			`"accept"`:                               "cancelled",
			`{"action":"ACCEPT"}`:                    "cancelled",
			`{"action":"accept","content":[]}`:       "cancelled",
			`{"action":"accept","action":"decline"}`: "cancelled",
			`{"action":"accept","content":{"approve":"true"}}`: "rejected",
			`{"action":"accept","content":{"approve":null}}`:   "rejected",
		} {
			t.Run(string(answer), func(t *testing.T) {
				k := newTask(t)
				k.wantOutcome(t, k.close(t, harness.Connect(t, sharedCaddy(t).URL+"/mcp", harness.SDKOptions{
					Version: version, Token: k.ann.SessionToken, Transport: answer,
					Client: &mcp.ClientOptions{ElicitationHandler: answers(yes)},
				})), reason)
			})
		}
	})
}

// A stateless client keeps such an error to itself, and never repeats the call.
func TestAnErrorReplyCancels(t *testing.T) {
	k := newTask(t)
	broken := func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
		return nil, errors.New("no window")
	}
	k.wantOutcome(t, k.close(t, connect(t, sharedCaddy(t), k.ann, sessionVersion, broken)), "cancelled")
}

func TestTheJavaScriptClientsAsk(t *testing.T) {
	for _, client := range []harness.JSOptions{
		{Client: harness.TypeScriptV2, Version: statelessVersion},
		{Client: harness.TypeScriptV2, Version: sessionVersion},
		{Client: harness.TypeScriptV1, Version: sessionVersion},
		{Client: harness.MCPRemote},
	} {
		for answer, reason := range map[string]string{"accept": "", "decline": "rejected"} {
			t.Run(client.Client+" "+client.Version+" "+answer, func(t *testing.T) {
				k := newTask(t)
				client.URL, client.Token, client.Elicit = sharedCaddy(t).URL+"/mcp", k.ann.SessionToken, answer
				js := harness.ConnectJS(t, client)
				k.wantOutcome(t, js.Call(t, "update_object", k.closing()), reason)
				if len(js.Events) != 1 {
					t.Fatalf("want one question, got %d messages", len(js.Events))
				}
				k.wantQuestion(t, (<-js.Events).Params)
			})
		}
	}
}

func (k task) wantQuestion(t *testing.T, params json.RawMessage) {
	t.Helper()
	message := gjson.GetBytes(params, "message").Str
	for _, part := range []string{"Update task", "Answer within", k.id, `"open"`, `"closed"`} {
		if !strings.Contains(message, part) {
			t.Errorf("the message lacks %s:\n%s", part, message)
		}
	}
	const parts = `_meta.[parse\.tool,parse\.permission,parse\.preview.before.status,parse\.preview.after.status]`
	if got := gjson.GetBytes(params, parts).Raw; got != `["update_object","write","open","closed"]` {
		t.Errorf("got %s from %s", got, params)
	}
}

func TestTheQuestionShowsTheChangeAndTheLogItsOutcome(t *testing.T) {
	inBothEras(t, func(t *testing.T, version string) {
		k, caddy := newTask(t), sharedCaddy(t)
		rejections := func() (count int) {
			for line := range strings.Lines(caddy.Log()) {
				if gjson.Get(line, "[msg,outcome,reason]").Raw == `["parse.agent.approval","deny","rejected"]` {
					count++
				}
			}
			return count
		}
		before, questions := rejections(), make(chan *mcp.ElicitParams, 1)
		decline := func(_ context.Context, request *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			questions <- request.Params
			return &mcp.ElicitResult{Action: "decline"}, nil
		}
		k.wantOutcome(t, k.close(t, connect(t, caddy, k.ann, version, decline)), "rejected")
		params, err := json.Marshal(<-questions)
		harness.Check(t, err)
		k.wantQuestion(t, params)
		harness.Eventually(t, "the event", func() bool { return rejections() == before+1 })
	})
}
