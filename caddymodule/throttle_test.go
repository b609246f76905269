package caddymodule

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
)

var quiet = slog.New(slog.DiscardHandler)

func TestThrottlingIsBySubnetAndEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		throttle := newThrottle()
		throttled := func(peer string) bool {
			return errors.Is(throttle.fail(request(t, peer, "example.com"), quiet), errThrottled)
		}
		for i := range maxFailures {
			if throttled("[2001:db8::"+strconv.Itoa(i)+"]:9") || throttled("192.0.2.1:9") {
				t.Fatalf("throttled after %d failures", i)
			}
		}
		for peer, want := range map[string]bool{
			"[2001:db8::ffff]:9": true, "[2001:db8:0:1::]:9": false,
			"192.0.2.1:10": true, "[::ffff:192.0.2.1]:9": true, "192.0.2.2:9": false,
		} {
			if got := throttled(peer); got != want {
				t.Errorf("%s: throttled is %t", peer, got)
			}
		}
		time.Sleep(failureWindow)
		if throttled("192.0.2.1:9") {
			t.Error("still throttled when the window is over")
		}
	})
}

func TestABurstOfTokensFromOneAddress(t *testing.T) {
	const burst = 200
	for name, c := range map[string]struct {
		verdict     error
		least, most int64
	}{
		"wrong ones stop at the limit": {agent.ErrUnauthenticated, maxFailures, maxFailures + maxChecks},
		"good ones all pass":           {nil, burst, burst},
	} {
		synctest.Test(t, func(t *testing.T) {
			throttle := newThrottle()
			var checked atomic.Int64
			var callers sync.WaitGroup
			for i := range burst {
				callers.Go(func() {
					_ = throttle.try(request(t, "192.0.2.1:9", "example.com"), strconv.Itoa(i), quiet, func(context.Context) error {
						checked.Add(1)
						time.Sleep(10 * time.Millisecond)
						return c.verdict
					})
				})
			}
			callers.Wait()
			if got := checked.Load(); got < c.least || got > c.most {
				t.Errorf("%s: %d were checked, want %d to %d", name, got, c.least, c.most)
			}
		})
	}
}
