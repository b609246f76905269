package load

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

func TestAGateGivesEachOwnerOnePlace(t *testing.T) {
	controller, gate := NewController(), NewGate(2, 200*time.Millisecond, fault.LimitDecoders)
	as := func(owner string) context.Context {
		ctx, ticket := controller.Open(t.Context(), owner, func() {})
		t.Cleanup(ticket.Close)
		return ctx
	}
	enter := func(owner string) func() {
		leave, err := gate.Enter(as(owner))
		if err != nil {
			t.Fatalf("%s: %v", owner, err)
		}
		return leave
	}
	wantRefused := func(owner string) {
		if _, err := gate.Enter(as(owner)); fault.LimitOf(err) != fault.LimitDecoders {
			t.Fatalf("%s: got %v, want a refusal", owner, err)
		}
	}
	leaveAnn := enter("ann")
	wantRefused("ann")
	leaveBob := enter("bob")
	wantRefused("cy")
	leaveAnn()
	enter("cy")()
	leaveBob()
	if len(gate.owners) > 0 || len(gate.places) > 0 {
		t.Errorf("%d owners and %d places are left", len(gate.owners), len(gate.places))
	}
}

func TestAnOwnerWithNoTicketHasFewRequestsAtAGate(t *testing.T) {
	gate := NewGate(2, time.Hour, fault.LimitNewCallers)
	for _, owner := range []string{"ann", "bob"} {
		leave, err := gate.EnterAs(t.Context(), owner, 1)
		if err != nil {
			t.Fatalf("%s: %v", owner, err)
		}
		defer leave()
		_, err = gate.EnterAs(t.Context(), owner, 1)
		wantLimit(t, err, fault.LimitNewCallers)
	}
}

func TestAPacedGateSlowsOnlyWhoeverKeepsComingBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := NewPacedGate(1, time.Minute, time.Second, fault.LimitSignIns)
		waited := func(owner string, visits int, lasting time.Duration) time.Duration {
			began := time.Now()
			for range visits {
				leave, err := gate.EnterAs(t.Context(), owner, 1)
				if err != nil {
					t.Fatalf("%s: %v", owner, err)
				}
				time.Sleep(lasting)
				leave()
			}
			return time.Since(began) - time.Duration(visits)*lasting
		}
		const work = 50 * time.Millisecond
		// Her last visit begins when the 30 before it are made up for, less the burst.
		ann := waited("ann", 31, work)
		if want := 30*work*paceFactor - paceBurst - 30*work; ann != want {
			t.Errorf("ann waited %s, want %s", ann, want)
		}
		few, slow := waited("bob", 10, work), waited("cy", 30, 2*time.Second)
		if few != 0 || slow != 0 {
			t.Errorf("a few visits waited %s, and visits longer than the spacing %s", few, slow)
		}
		time.Sleep(2 * paceBurst)
		synctest.Wait()
		if len(gate.owners) > 0 {
			t.Errorf("%d owners are left", len(gate.owners))
		}
	})
}
