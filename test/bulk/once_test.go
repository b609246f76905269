package bulk

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/internal/journal"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

func TestEveryToolThatChangesDataTakesAKey(t *testing.T) {
	w := onMongoDB(t)
	for _, tool := range w.annUnder(t, w.config()).Tools() {
		hasKey := slices.ContainsFunc(tool.Args, func(arg agent.Arg) bool { return arg.Name == "idempotency_key" })
		if hasKey != (tool.Effect != agent.Reads) {
			t.Errorf("%s takes a key: %t", tool.Name, hasKey)
		}
	}
}

func TestARepeatGetsTheFirstOutcomeHoweverItIsSpelled(t *testing.T) {
	w := onMongoDB(t)
	app := newApp(t, w.config())
	ann, bob := admit(t, app, w.ann, admin), admit(t, app, w.bob, admin)
	l := w.lot(t, "Task", 1, nil)
	first := ann.call(t, "update_object", l.row(0, key("k"), data(increment)), `{"replayed":null}`)
	same := fmt.Sprintf(`{"replayed":true,"updated_at":%s,"change_id":%s}`,
		first.Get("updated_at").Raw, first.Get("change_id").Raw)
	for _, respelled := range []string{
		data(increment),
		data(`{ "points": {"amount": 1.0, "__op": "\u0049ncrement"} }`),
		fmt.Sprintf(`"fields":%q`, increment),
	} {
		ann.call(t, "update_object", l.row(0, respelled, key("k")), same)
	}
	ann.refused(t, "update_object", l.row(0, key("k"), data(`{"points":5}`)), security.InvalidArgument, "new key")
	ann.refused(t, "delete_object", l.row(0, key("k")), security.InvalidArgument, "new key")
	ann.refused(t, "delete_object", l.row(0, key(strings.Repeat("k", 256))), security.InvalidArgument, "at most 255")
	l.wantCount(t, 1, `"points":1`)

	bob.call(t, "update_object", l.row(0, key("k"), data(increment)), `{"replayed":null}`)
	l.wantCount(t, 1, `"points":2`)

	ann.call(t, "delete_object", l.row(0, key("gone")), `{"deleted":true}`)
	ann.call(t, "delete_object", l.row(0, key("gone")), `{"deleted":true,"replayed":true}`)
}

func TestConcurrentRepeatsAskOnceAndRunOnce(t *testing.T) {
	w := onMongoDB(t)
	config := w.config()
	config.RequireApproval = []agent.Tier{agent.Write}
	ann := w.annUnder(t, config)
	l := w.lot(t, "Task", 60, nil)
	for tool, args := range map[string]string{
		"update_object":  l.row(0, key("one"), data(increment)),
		"update_objects": l.args(key("many"), data(increment)),
	} {
		var asked, fresh atomic.Int32
		ann.approver = func(context.Context, agent.Proposal) agent.Verdict {
			asked.Add(1)
			return agent.Verdict{Outcome: agent.Approved}
		}
		var repeats sync.WaitGroup
		for range 200 {
			repeats.Go(func() {
				got, err := ann.try(journal.AwaitWhole(t.Context()), tool, args)
				if err != nil {
					t.Error(err)
				} else if !got.Get("replayed").Bool() {
					fresh.Add(1)
				}
			})
		}
		repeats.Wait()
		if asked.Load() != 1 || fresh.Load() != 1 {
			t.Errorf("%s asked %d times and ran %d times", tool, asked.Load(), fresh.Load())
		}
	}
	l.wantCount(t, 1, `"points":2`)
	l.wantCount(t, 59, `"points":1`)
}

func TestAnAttemptThatChangedNothingLeavesItsKeyFree(t *testing.T) {
	w := onMongoDB(t)
	config := w.config()
	config.RequireApproval = []agent.Tier{agent.Write}
	ann := w.annUnder(t, config)
	l := w.lot(t, "Tidy", 1, nil)
	var asked []agent.Proposal
	for _, outcome := range []agent.Outcome{agent.Denied, agent.Unanswered, agent.Deferred} {
		ann.approver = answering(outcome, &asked, nil)
		ann.refused(t, "update_object", l.row(0, key("k"), data(increment)), security.ApprovalDenied)
	}
	ann.approver = answering(agent.Approved, &asked, nil)
	ann.refused(t, "update_object", l.row(0, key("k"), data(`{"titel":"x"}`)), security.InvalidArgument)
	ann.refused(t, "update_object", l.row(0, key("k"), data(`{"title":"forbidden"}`)), security.ParseError)
	ann.call(t, "update_objects", l.args(key("k"), data(increment), `"dry_run":true`), `{"would_change":1}`)
	ann.call(t, "update_object", l.row(0, key("k"), data(increment)), `{"replayed":null}`)
	l.wantCount(t, 1, `"points":1`)
	ann.call(t, "list_changes", `{}`, `{"changes.#":1}`)
}

func TestAnUnknownOutcomeIsNeverSentAgain(t *testing.T) {
	w := onMongoDB(t)
	var sent atomic.Int32
	config := w.config()
	config.ServerURL = w.through(t, func(out http.ResponseWriter, pass func(http.ResponseWriter)) {
		if sent.Add(1) > 1 {
			pass(out)
			return
		}
		pass(httptest.NewRecorder())
		out.WriteHeader(http.StatusBadGateway)
	})
	ann := w.annUnder(t, config)
	l := w.lot(t, "Task", 1, nil)
	args := l.row(0, key("k"), data(increment))
	ann.refused(t, "update_object", args, security.Unavailable, "unknown")
	ann.refused(t, "update_object", args, security.Unavailable, "unknown", "Replayed")
	l.wantCount(t, 1, `"points":1`)

	listed := ann.call(t, "list_changes", `{}`, `{"changes.0.unknown":1,"changes.0.can_undo":true}`)
	ann.call(t, "undo_change", undoOf(listed.Get("changes.0")), `{"changed":1}`)
	l.wantCount(t, 1, `"points":0`)
}

func TestAMethodRunsOnceAndItsResultFollowsTheCallersRights(t *testing.T) {
	w := onMongoDB(t)
	ann := w.annUnder(t, w.config())
	l := w.lot(t, "Task", 1, stack.Object{"title": "Plans"})
	failing := l.row(0, key("fails"), `"method_name":"bump","arguments":{"thenFail":true}`)
	ann.refused(t, "call_method", failing, security.ParseError, "Too late")
	ann.refused(t, "call_method", failing, security.ParseError, "Too late", "Replayed")
	l.wantCount(t, 1, `"points":1`)

	args := l.row(0, key("k"), `"method_name":"bump"`)
	ann.call(t, "call_method", args, `{"result.title":"Plans"}`)
	ann.call(t, "call_method", args, `{"result.title":"Plans","replayed":true}`)
	l.edit(t, 0, stack.Object{"ACL": stack.ReadableBy(w.bob.ID)})
	if got := ann.call(t, "call_method", args, `{"replayed":true}`); strings.Contains(got.Raw, "Plans") {
		t.Errorf("the replay shows a row that is out of reach: %s", got.Raw)
	}
	l.wantCount(t, 1, `"points":2`)
}

func TestAPluginsToolRunsOnce(t *testing.T) {
	w := onMongoDB(t)
	runs := 0
	run := func(context.Context) (any, error) {
		runs++
		return map[string]int{"run": runs}, nil
	}
	config := w.config()
	config.Tools = []*agent.Tool{
		{Name: "plans", Effect: agent.Unknown, Run: func(context.Context, *agent.Call) (any, error) {
			return &agent.Change{Apply: run}, nil
		}},
		{Name: "acts", Effect: agent.Unknown, Run: func(ctx context.Context, _ *agent.Call) (any, error) {
			return run(ctx)
		}},
	}
	ann := w.annUnder(t, config)
	for i, tool := range []string{"plans", "acts"} {
		ann.call(t, tool, object(key(tool)), fmt.Sprintf(`{"run":%d}`, i+1))
		ann.call(t, tool, object(key(tool)), fmt.Sprintf(`{"run":%d,"replayed":true}`, i+1))
	}
}
