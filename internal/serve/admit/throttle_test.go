package admit

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"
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
		throttle := NewThrottle()
		throttled := func(peer string) bool {
			return errors.Is(throttle.fail(netip.MustParseAddrPort(peer).Addr(), quiet), errThrottled)
		}
		for i := range maxFailures {
			for _, peer := range []string{"[2001:db8::" + strconv.Itoa(i) + "]:9", "192.0.2.1:9"} {
				if throttled(peer) {
					t.Fatalf("%s is throttled after %d failures", peer, i)
				}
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
			throttle := NewThrottle()
			var checked atomic.Int64
			check := func(context.Context) (*agent.Agent, error) {
				checked.Add(1)
				time.Sleep(10 * time.Millisecond)
				return nil, c.verdict
			}
			var callers sync.WaitGroup
			for i := range burst {
				callers.Go(func() {
					_, _ = throttle.try(t.Context(), netip.MustParseAddr("192.0.2.1"), strconv.Itoa(i), quiet, check)
				})
			}
			callers.Wait()
			if got := checked.Load(); got < c.least || got > c.most {
				t.Errorf("%s: %d were checked, want %d to %d", name, got, c.least, c.most)
			}
		})
	}
}
