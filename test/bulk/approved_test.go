package bulk

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/calendar"
	"github.com/parse-mcp/caddy-parse-mcp/internal/journal"
	"github.com/parse-mcp/caddy-parse-mcp/security"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestAJobStopsWhenItsCredentialEnds(t *testing.T) {
	w := onMongoDB(t)
	ann := w.annUnder(t, w.config())
	l := w.lot(t, "Task", 160, nil)
	args := l.args(data(increment), key("k"))
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	var refusals atomic.Int32
	result, err := ann.Execute(ctx, agent.Request{
		Tool: "update_objects", Arguments: json.RawMessage(args), Progress: func(int, int) { leave() },
		Readmit: func(context.Context) (*agent.Agent, error) {
			if ctx.Err() == nil {
				return ann.Agent, nil
			}
			refusals.Add(1)
			return nil, agent.ErrUnauthenticated
		},
	})
	if err != nil || gjson.GetBytes(result, "status").Str != "running" {
		t.Fatalf("got %s, %v", result, err)
	}
	for ann.call(t, "list_changes", `{}`, `{}`).Get("changes.0.status").Str == "running" {
		time.Sleep(20 * time.Millisecond)
	}
	if refusals.Load() != 1 {
		t.Errorf("the job was refused %d times", refusals.Load())
	}
	l.wantCount(t, 50, `"points":1`)
	ann.call(t, "update_objects", args, `{"status":"done","changed":160}`)
	l.wantCount(t, 160, `"points":1`)
}

// The first agent admits its callers for as long as a file is there. The second lets the test look on.
const whileTheFileLasts = `parse_mcp {
	server_url %s
	app_id %s
	master_key %s
	allow write_tools raw_crud bulk
	undo_window 1h
	rate_limit off
	agent admitted {
		auth parse_session
		match {
			file {
				root %q
				try_files admitted
			}
		}
		principal ann
		permissions write
	}
	agent onlooker {
		auth parse_session
		match {
			header X-Onlooker yes
		}
		principal ann
		permissions write
	}
}`

func TestAJobLastsAsLongAsItsRequestWouldBeAdmitted(t *testing.T) {
	w := onMongoDB(t)
	l := w.lot(t, "Task", 400, nil)
	file := filepath.Join(t.TempDir(), "admitted")
	harness.Check(t, os.WriteFile(file, nil, 0o600))
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	var batches atomic.Int32
	serverURL := w.through(t, func(out http.ResponseWriter, pass func(http.ResponseWriter)) {
		leave()
		if batches.Add(1) == 3 {
			_ = os.Remove(file) // If it stays, the count below is wrong.
			// The caller is admitted again once a second.
			time.Sleep(time.Second)
		}
		pass(out)
	})
	handler := fmt.Sprintf(whileTheFileLasts, serverURL, w.AppID, w.MasterKey, filepath.Dir(file))
	ann := harness.Caller{URL: harness.StartCaddy(t, harness.Site(handler)).URL + "/mcp", Token: w.ann.SessionToken}
	call := `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"update_objects","arguments":%s}}`
	request := ann.Request(ctx, t, http.MethodPost, fmt.Sprintf(call, l.args(data(increment))))
	response, err := http.DefaultClient.Do(request)
	if err == nil {
		_ = response.Body.Close()
	}
	var listing journal.Listing
	harness.Eventually(t, "the job to end", func() bool {
		ann.With("X-Onlooker", "yes").Call(t, "list_changes", nil).Decode(t, &listing)
		return len(listing.Changes) == 1 && listing.Changes[0].Status != journal.Running
	})
	if got := listing.Changes[0]; got.Status != journal.Interrupted || batches.Load() != 3 {
		t.Errorf("after %d batches the change is %+v", batches.Load(), got)
	}
	l.wantCount(t, listing.Changes[0].Changed, `"points":1`)
}

var printedTime = regexp.MustCompile(calendar.PrintedPattern[1 : len(calendar.PrintedPattern)-1])

// Each way to answer makes a call that is approved, and returns the first question and the result.
var waysToAnswer = map[string]func(*testing.T, caller, agent.Request) (agent.Proposal, json.RawMessage){
	"in the call": func(t *testing.T, c caller, request agent.Request) (agent.Proposal, json.RawMessage) {
		var asked []agent.Proposal
		request.Approver = answering(agent.Approved, &asked, nil)
		result, err := c.Execute(t.Context(), request)
		harness.Check(t, err)
		return asked[0], result
	},
	"by a repeat": func(t *testing.T, c caller, request agent.Request) (agent.Proposal, json.RawMessage) {
		shown := deferred(t, c, request, "")
		request.RequireApproval = true
		return shown, redeem(t, c, request, shown)
	},
	"by a link": func(t *testing.T, c caller, request agent.Request) (agent.Proposal, json.RawMessage) {
		shown := deferred(t, c, request, "Open the link.")
		return shown, redeem(t, c, request, shown)
	},
}

// deferred returns the question of a call whose answer is to come later.
func deferred(t *testing.T, c caller, request agent.Request, reason string) (shown agent.Proposal) {
	t.Helper()
	request.Approver = func(_ context.Context, proposal agent.Proposal) agent.Verdict {
		shown = proposal
		return agent.Verdict{Outcome: agent.Deferred, Reason: reason}
	}
	if _, err := c.Execute(t.Context(), request); shown.Digest == "" {
		t.Fatalf("nobody was asked: %v", err)
	}
	return shown
}

func redeem(t *testing.T, c caller, request agent.Request, shown agent.Proposal) json.RawMessage {
	t.Helper()
	request.Approver = func(_ context.Context, proposal agent.Proposal) agent.Verdict {
		if proposal.Digest != shown.Digest {
			return agent.Verdict{Outcome: agent.Unanswered, Reason: "it is another change"}
		}
		return agent.Verdict{Outcome: agent.Approved}
	}
	result, err := c.Execute(t.Context(), request)
	harness.Check(t, err)
	return result
}

func TestARelativeDateIsWrittenAsItWasShown(t *testing.T) {
	w := onMongoDB(t)
	params := []security.Param{{Name: "value", Type: "date", Default: "in 2 hours"}}
	config := withFunction(w.config(), security.Method{Name: "echo", Params: params})
	config.RequireApproval = []agent.Tier{agent.Write}
	ann := w.annUnder(t, config)
	for way, approve := range waysToAnswer {
		t.Run(way, func(t *testing.T) {
			run := func(tool, args string) (shown string, result json.RawMessage) {
				asked, result := approve(t, ann, agent.Request{Tool: tool, Arguments: json.RawMessage(args)})
				// An old value comes before the new one.
				for _, at := range printedTime.FindAllString(asked.Message, -1) {
					shown = at
				}
				return shown, result
			}
			l := w.lot(t, "Task", 1, nil)
			values := fmt.Sprintf(`{"lot":%q,"due":"in 2 hours"}`, l.name)
			// The second update is a new question, which counts from its own time.
			var earlier string
			for _, call := range [][2]string{
				{"update_object", l.row(0, data(values))},
				{"update_object", l.row(0, data(values))},
				{"update_objects", object(`"class_name":"Task"`, `"where":{"lot":"`+l.name+`"}`, data(values))},
				{"create_object", object(`"class_name":"Task"`, data(values))},
				{"create_objects", object(`"class_name":"Task"`, `"rows":[`+values+`]`)},
			} {
				shown, _ := run(call[0], call[1])
				if shown <= earlier {
					t.Errorf("%s showed %q after %q", call[0], shown, earlier)
				}
				earlier = shown
				l.wantCount(t, 1, fmt.Sprintf(`"due":{"__type":"Date","iso":%q}`, shown))
			}
			shown, result := run("echo", `{}`)
			if shown == "" || printedTime.FindString(string(result)) != shown {
				t.Errorf("the function was shown with %q, and returned %s", shown, result)
			}
		})
	}
}

func TestAnAnswerIsForOneUserAndOneTenant(t *testing.T) {
	w := onMongoDB(t)
	config := withFunction(w.config(), security.Method{Name: "echo"})
	config.RequireApproval = []agent.Tier{agent.Write}
	app := newApp(t, config)
	factory, err := app.Define(admin)
	harness.Check(t, err)
	actingAs := func(scope agent.Scope) caller {
		admitted, err := factory.Admit(t.Context(), agent.Caller{Scope: scope, Identity: "token"})
		harness.Check(t, err)
		return caller{Agent: admitted}
	}
	digestOf := func(c caller) string { return deferred(t, c, agent.Request{Tool: "echo"}, "").Digest }
	ann := digestOf(actingAs(agent.ImpersonateScope(w.ann.ID, false)))
	bob := digestOf(actingAs(agent.ImpersonateScope(w.bob.ID, false)))
	if ann == bob || ann != digestOf(actingAs(agent.SessionScope(w.ann.SessionToken))) {
		t.Error("the digest does not go by the user")
	}
	first := digestOf(serving(t, app, "a"))
	if first == digestOf(serving(t, app, "b")) || first != digestOf(serving(t, app, "a")) {
		t.Error("the digest does not go by the tenant")
	}
}
