package bulk

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// A door admits requests as a server does, and notes the refusals that are reported.
type door struct {
	*load.Controller

	mu      sync.Mutex
	refused []fault.Limit
}

func newDoor(memory int64) *door {
	d := &door{Controller: load.NewController()}
	d.SetLimits(load.Limits{Calls: 10, Streams: 10, Memory: memory, HeavyQueries: 2})
	return d
}

func (d *door) execute(ctx context.Context, tb testing.TB, c caller, request agent.Request) gjson.Result {
	tb.Helper()
	ctx, ticket := d.Open(ctx, "ann", nil)
	defer ticket.Close()
	result, err := c.Execute(load.WithReport(ctx, func(_ context.Context, limit fault.Limit) {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.refused = append(d.refused, limit)
	}), request)
	harness.Check(tb, err)
	return gjson.ParseBytes(result)
}

func (d *door) wantRefused(tb testing.TB, want ...fault.Limit) {
	tb.Helper()
	d.mu.Lock()
	defer d.mu.Unlock()
	if !slices.Equal(d.refused, want) {
		tb.Errorf("the refusals were %v, want %v", d.refused, want)
	}
}

func updateOf(args string, progress func()) agent.Request {
	return agent.Request{
		Tool: "update_objects", Arguments: json.RawMessage(args), Progress: func(int, int) { progress() },
	}
}

func TestAJobCountsTowardsItsOwner(t *testing.T) {
	w, d := onMongoDB(t), newDoor(64<<20)
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	returned, held := make(chan struct{}), make(chan int64, 10)
	config := w.config()
	config.ServerURL = w.through(t, func(out http.ResponseWriter, pass func(http.ResponseWriter)) {
		if ctx.Err() != nil {
			<-returned
			held <- d.Usage().Memory
		}
		pass(out)
	})
	app := newApp(t, config)
	ann := admit(t, app, w.ann, admin)
	args := w.lot(t, "Task", 60, stack.Object{"secret": strings.Repeat("x", 5000)}).args(data(increment), key("job"))
	d.execute(ctx, t, ann, updateOf(args, leave))
	close(returned)
	ann.call(t, "update_objects", args, `{"status":"done","changed":60}`)
	if bytes := <-held; bytes < 10*5000 {
		t.Errorf("the job's batch counted as %d bytes", bytes)
	}
	harness.Check(t, app.Close())
	if bytes := d.Usage().Memory; bytes != 0 {
		t.Errorf("%d bytes still count", bytes)
	}
}

func TestAJobThatOutgrowsItsMemoryIsReported(t *testing.T) {
	w, d := onMongoDB(t), newDoor(2<<20)
	l := w.lot(t, "Task", 51, nil)
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	args := l.args(data(increment), key("grown"))
	ann := w.annUnder(t, w.config())
	d.execute(ctx, t, ann, updateOf(args, func() {
		// Rows go in the order of their ids, so the first batch has left this one.
		l.edit(t, slices.Index(l.ids, slices.Max(l.ids)), stack.Object{"secret": strings.Repeat("x", 900<<10)})
		leave()
	}))
	// The repeat waits for the job, and then has no such limit.
	ann.call(t, "update_objects", args, `{"status":"done","changed":50}`)
	d.wantRefused(t, fault.LimitMemory)
}

func TestAChangeWithNoPlaceForAJobIsReportedAndGoesOnInItsCall(t *testing.T) {
	w, d := onMongoDB(t), newDoor(64<<20)
	app := newApp(t, w.config())
	ann := admit(t, app, w.ann, admin)
	resume := make(chan struct{})
	var args string
	var last gjson.Result
	for i := range 3 {
		ctx, leave := context.WithCancel(t.Context())
		args = w.lot(t, "Task", 51, nil).args(data(increment), key(fmt.Sprint("place", i)))
		request := updateOf(args, leave)
		request.Readmit = func(context.Context) (*agent.Agent, error) {
			if ctx.Err() != nil {
				<-resume
			}
			return ann.Agent, nil
		}
		last = d.execute(ctx, t, ann, request)
		leave()
	}
	close(resume)
	if last.Get("status").Str != "interrupted" || !strings.Contains(last.Get("note").Str, "no room") {
		t.Errorf("got %s", last.Raw)
	}
	d.wantRefused(t, fault.LimitBulkJobs)
	ann.call(t, "update_objects", args, `{"status":"done","changed":51}`)
}
