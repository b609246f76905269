package admit

import (
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

func TestOneCallersBurstWaitsApartAndGoesOnSpacedOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const surplus, lookUpTime = 5, time.Second
		throttle, from := NewThrottle(), netip.MustParseAddr("192.0.2.1")
		var started, refused atomic.Int32
		var requests sync.WaitGroup
		send := func(token string, n int) {
			for range n {
				requests.Go(func() {
					leave, err := throttle.joinBurst(t.Context(), from, agent.SessionScope(token))
					if fault.LimitOf(err) == fault.LimitNewCallers {
						refused.Add(1)
						return
					}
					defer leave()
					started.Add(1)
					time.Sleep(lookUpTime)
				})
			}
		}
		wantStarted := func(when string, want int32) {
			t.Helper()
			synctest.Wait()
			if got := started.Swap(0); got != want {
				t.Errorf("%s, %d requests started, want %d", when, got, want)
			}
		}

		send("r:ann", burstFront+maxWaiting+surplus)
		wantStarted("at first", burstFront)
		send("r:bob", 1)
		wantStarted("for another caller at the address", 1)
		time.Sleep(lookUpTime + 10*burstSpacing)
		wantStarted("soon after the look-up", 10)
		send("r:ann", 1)
		wantStarted("for a later request", 1)
		requests.Wait()
		wantStarted("in the end", maxWaiting-10)
		if refused.Load() != surplus {
			t.Errorf("%d requests were refused, want %d", refused.Load(), surplus)
		}
		for scope := range throttle.bursts.Range {
			t.Errorf("the burst of %v is still there", scope)
		}
	})
}
