package bulk

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/journal"
)

func TestAChangeThatIsAwaitedWholeOutlastsTheTimeOfItsCall(t *testing.T) {
	w := onMongoDB(t)
	l := w.lot(t, "Task", 160, nil)
	ctx, runOut := context.WithCancel(journal.AwaitWhole(t.Context()))
	defer runOut()
	arguments := json.RawMessage(l.args(data(increment)))
	request := agent.Request{Tool: "update_objects", Arguments: arguments, Progress: func(int, int) { runOut() }}
	result, err := w.annUnder(t, w.config()).Execute(ctx, request)
	if err != nil || gjson.GetBytes(result, "status").Str != "done" {
		t.Fatalf("got %s, %v", result, err)
	}
	l.wantCount(t, 160, `"points":1`)
}

func TestAChangeIsNoLongerAwaitedOnceItsWaiterLeaves(t *testing.T) {
	w := onMongoDB(t)
	ann := w.annUnder(t, w.config())
	args := w.lot(t, "Task", 160, nil).args(data(increment), key("awaited"))
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	result, err := ann.Execute(journal.AwaitWhole(ctx), agent.Request{
		Tool: "update_objects", Arguments: json.RawMessage(args), Progress: func(int, int) { leave() },
	})
	if err != nil || gjson.GetBytes(result, "status").Str != "running" {
		t.Fatalf("got %s, %v", result, err)
	}
	ann.call(t, "update_objects", args, `{"status":"done","changed":160}`)
}
