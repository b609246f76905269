package approval

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestTwoHundredApprovalsAtOnceRunExactlyTheAcceptedOnes(t *testing.T) {
	const crowd = 200
	mixed := []*mcp.ElicitResult{
		yes, {Action: "decline"}, {Action: "accept"}, {Action: "cancel"},
		{Action: "accept", Content: map[string]any{"approve": false}},
	}
	isAccepted := func(n int) bool { return n%len(mixed) == 0 || n%len(mixed) == 2 }

	inBothEras(t, func(t *testing.T, version string) {
		w, caddy := sharedWorld(t), sharedCaddy(t)
		ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
		defer cancel()

		// Nobody answers until everybody has been asked.
		var asked atomic.Int64
		everybodyAsked := make(chan struct{})
		person := func(_ context.Context, request *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			if asked.Add(1) == crowd {
				close(everybodyAsked)
			}
			select {
			case <-everybodyAsked:
			case <-ctx.Done():
			}
			preview, err := json.Marshal(request.Params.Meta["parse.preview"])
			return mixed[int(gjson.GetBytes(preview, "args.data.edits").Int())%len(mixed)], err
		}
		sessions := []*mcp.ClientSession{
			connect(t, caddy, w.ann, version, person),
			connect(t, caddy, w.ann, version, person),
			connect(t, caddy, w.ben, version, person),
		}
		var calls sync.WaitGroup
		for n := range crowd {
			calls.Go(func() {
				arguments := fmt.Appendf(nil, `{"class_name":"Task","data":{"status":%q,"edits":%d}}`, version, n)
				params := &mcp.CallToolParams{Name: "create_object", Arguments: json.RawMessage(arguments)}
				got, err := sessions[n%len(sessions)].CallTool(ctx, params)
				if err != nil || got.IsError == isAccepted(n) ||
					(got.IsError && got.Meta["parse.error_code"] != "approval_denied") {
					t.Errorf("call %d: %+v, %v", n, got, err)
				}
			})
		}
		calls.Wait()

		query := stack.Query{Where: stack.Object{"status": version}, Limit: 2 * crowd}
		rows, err := w.app.Master().Find(t.Context(), "Task", query)
		harness.Check(t, err)
		made := map[any]int{}
		for _, row := range rows {
			made[row["edits"]]++
		}
		for n := range crowd {
			if times := made[float64(n)]; times > 1 || (times == 1) != isAccepted(n) {
				t.Errorf("call %d made %d rows", n, times)
			}
		}

		if version == sessionVersion && len(productGoroutines(t, caddy)) == 0 {
			t.Error("the profile does not show the open streams, so it would not show a leak")
		}
		for _, session := range sessions {
			harness.Check(t, session.Close())
		}
		harness.Eventually(t, "the goroutines to end", func() bool { return len(productGoroutines(t, caddy)) == 0 })
	})
}

// productGoroutines returns the stacks of Caddy's goroutines that run or were started by the wire or an agent.
func productGoroutines(t *testing.T, caddy *harness.Caddy) (stacks []string) {
	t.Helper()
	profile := harness.Caller{URL: caddy.AdminURL + "/debug/pprof/goroutine?debug=2"}.Send(t, http.MethodGet, "")
	for trace := range strings.SplitSeq(profile.Body, "\n\n") {
		if strings.Contains(trace, "caddy-parse-mcp/internal/serve/mcp.") ||
			strings.Contains(trace, "caddy-parse-mcp/agent") {
			stacks = append(stacks, trace)
		}
	}
	return stacks
}
