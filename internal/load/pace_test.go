package load

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestSessionsArePacedOnlyBesideOtherOwners(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		controller := newTestController()
		start := func(owner string, isTrusted bool, sessions int) time.Duration {
			began := time.Now()
			for range sessions {
				ctx, ticket := controller.Open(t.Context(), owner, nil)
				if isTrusted {
					ticket.Trust()
				}
				if err := ticket.PaceSession(ctx); err != nil {
					t.Fatal(err)
				}
				ticket.Close()
			}
			return time.Since(began).Round(time.Millisecond)
		}
		const many = sessionsAtOnce + 2*sessionsPerSecond
		alone, newcomer := start("ann", false, many), start("bob", false, 1)
		beside, shared := start("ann", false, many), start("token", true, many)
		if alone != 0 || newcomer != 0 || beside != 2*time.Second || shared != 0 {
			t.Errorf("alone %s, a newcomer %s, beside him %s, a shared token %s", alone, newcomer, beside, shared)
		}
	})
}
