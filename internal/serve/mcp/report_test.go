package mcp

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
)

func TestARefusalIsReportedAfterItsRequestHasEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var refused refusals
		answered := make(chan struct{})
		start := func(ctx context.Context, _ *agent.Call) (any, error) {
			ctx, end := load.StartJob(ctx, 100)
			go func() {
				defer end()
				<-answered
				load.Report(ctx, fault.LimitJournal.Refusal(time.Second, "It is full."))
			}()
			return struct{}{}, nil
		}
		f := newFixture(t, refused.watch, withTools(&agent.Tool{Name: "start", Run: start}))
		f.as("alice").rpc("tools/call", `{"name":"start"}`)
		close(answered)
		refused.want(t, fault.LimitJournal)
		_, principal, _ := strings.Cut(f.log.String(), "limit=journal principal=")
		if !strings.Contains(principal, "alice") {
			t.Errorf("the log is %s", f.log.String())
		}
		f.wantIdle()
	})
}
