package admit

import (
	"context"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/ctxtime"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

const lookUpTime = time.Second

var (
	here      = netip.MustParseAddr("192.0.2.1")
	elsewhere = netip.MustParseAddr("192.0.2.2")
)

// A sender has callers looked up through a Throttle, on synctest's clock.
type sender struct {
	throttle         *Throttle
	requests         sync.WaitGroup
	started, refused atomic.Int32
}

func (s *sender) send(ctx context.Context, from netip.Addr, token string, n int) {
	for range n {
		s.requests.Go(func() {
			leave, err := s.throttle.joinBurst(ctx, from, agent.SessionScope(token))
			if fault.LimitOf(err) == fault.LimitNewCallers {
				s.refused.Add(1)
			}
			if err != nil {
				return
			}
			defer leave()
			s.started.Add(1)
			_ = ctxtime.Sleep(ctx, lookUpTime) // a hang-up ends it early
		})
	}
}

func (s *sender) wantStarted(t *testing.T, when string, want int32) {
	t.Helper()
	synctest.Wait()
	if got := s.started.Swap(0); got != want {
		t.Errorf("%s, %d requests started, want %d", when, got, want)
	}
}

func (s *sender) wantEnd(t *testing.T, started, refused int32) {
	t.Helper()
	s.requests.Wait()
	s.wantStarted(t, "in the end", started)
	if got := s.refused.Load(); got != refused {
		t.Errorf("%d requests were refused, want %d", got, refused)
	}
	if left := len(s.throttle.bursts.open); left != 0 {
		t.Errorf("%d bursts are still there", left)
	}
	for free := range maxWaiting {
		_, leave, hasPlace := s.throttle.attemptsFrom(here).behind.Enter(t.Context(), agent.SessionScope("r:ann"))
		if !hasPlace {
			t.Fatalf("%d places are still taken", maxWaiting-free)
		}
		defer leave()
	}
}

func TestOneCallersBurstWaitsApartAndGoesOnSpacedOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const surplus = 5
		s := &sender{throttle: NewThrottle()}
		s.send(t.Context(), here, "r:ann", burstFront+maxWaiting+surplus)
		s.wantStarted(t, "at first", burstFront)
		s.send(t.Context(), here, "r:bob", burstFront)
		s.wantStarted(t, "for another caller at the address", burstFront)
		time.Sleep(lookUpTime + 10*burstSpacing)
		s.wantStarted(t, "soon after the look-up", 10)
		s.send(t.Context(), here, "r:ann", 1)
		s.wantStarted(t, "for a later request", 1)
		s.wantEnd(t, maxWaiting-10, surplus)
	})
}

func TestABurstGivesWayToASmallerOneAtItsAddress(t *testing.T) {
	for name, wait := range map[string]time.Duration{"before its answer": 0, "after it": lookUpTime} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				const few = 100
				s := &sender{throttle: NewThrottle()}
				s.send(t.Context(), here, "r:ann", burstFront+maxWaiting)
				time.Sleep(wait)
				synctest.Wait()
				bob := &sender{throttle: s.throttle}
				bob.send(t.Context(), here, "r:bob", burstFront+few)
				bob.requests.Wait()
				s.wantEnd(t, burstFront+maxWaiting-few, few)
				bob.wantEnd(t, burstFront+few, 0)
			})
		})
	}
}

func TestEqualBurstsShareTheirAddress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ann := &sender{throttle: NewThrottle()}
		bob := &sender{throttle: ann.throttle}
		ann.send(t.Context(), here, "r:ann", burstFront+maxWaiting)
		synctest.Wait()
		bob.send(t.Context(), here, "r:bob", burstFront+maxWaiting)
		bob.requests.Wait()
		ann.wantEnd(t, burstFront+maxWaiting/2, maxWaiting/2)
		bob.wantEnd(t, burstFront+maxWaiting/2, maxWaiting/2)
	})
}

func TestARequestThatHangsUpHandsOnOnlyItsOwnPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &sender{throttle: NewThrottle()}
		impatient, hangUp := context.WithCancel(t.Context())
		s.send(impatient, here, "r:ann", 1)
		s.send(t.Context(), here, "r:ann", burstFront-1)
		s.wantStarted(t, "at first", burstFront)
		s.send(t.Context(), here, "r:ann", 100)
		s.wantStarted(t, "behind them", 0)

		hangUp()
		time.Sleep(lookUpTime / 2)
		s.send(t.Context(), here, "r:ann", 100)
		s.wantStarted(t, "after one hung up", 1)
		s.wantEnd(t, 199, 0)
	})
}

func TestRequestsThatHungUpKeepNoPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &sender{throttle: NewThrottle()}
		s.send(t.Context(), here, "r:ann", burstFront)
		s.wantStarted(t, "at first", burstFront)
		impatient, hangUp := context.WithCancel(t.Context())
		s.send(impatient, here, "r:ann", maxWaiting)
		synctest.Wait()
		hangUp()
		synctest.Wait()

		s.send(t.Context(), here, "r:ann", 1)
		time.Sleep(lookUpTime + burstSpacing)
		s.wantStarted(t, "just after the look-up", 1)
		s.wantEnd(t, 0, 0)
	})
}

func TestABurstEndsWhenAllHaveHungUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &sender{throttle: NewThrottle()}
		impatient, hangUp := context.WithCancel(t.Context())
		s.send(impatient, here, "r:ann", burstFront)
		s.wantStarted(t, "at first", burstFront)
		hangUp()
		s.wantEnd(t, 0, 0)
	})
}

func TestABurstHoldsUpNobodyElsewhereWhoSharesItsScope(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &sender{throttle: NewThrottle()}
		s.send(t.Context(), here, "r:kiosk", burstFront+maxWaiting)
		s.wantStarted(t, "at first", burstFront)
		s.send(t.Context(), elsewhere, "r:kiosk", burstFront+1)
		s.wantStarted(t, "from another address", burstFront)
		s.wantEnd(t, maxWaiting+1, 0)
	})
}
