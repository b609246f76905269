package load

import (
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

func controllerWithMemory(limit int64) *Controller {
	c := NewController()
	c.SetLimits(Limits{Calls: 10, Streams: 10, Memory: limit, HeavyQueries: 1})
	return c
}

func TestACallIsChargedTheMostThatItHeldAtOnce(t *testing.T) {
	ctx, ticket := controllerWithMemory(4*chargeStep).Open(t.Context(), "ann", nil)
	defer ticket.Close()
	ctx, end := CountMemory(ctx)
	for range 10 {
		mark := NewMark(ctx)
		hold := NewHold(ctx, Rows)
		if err := hold.Cover(2 * chargeStep); err != nil {
			t.Fatal(err)
		}
		if err := KeepFilter(ctx, 1); err != nil {
			t.Fatal(err)
		}
		hold.Release()
		mark.Release()
	}
	if got := ticket.Charged(); got != 3*chargeStep {
		t.Errorf("%d bytes are charged", got)
	}
	if err := Keep(ctx, Rows, 4*chargeStep); err != nil {
		t.Errorf("what was let go still counts: %v", err)
	}
	if err := Keep(ctx, Rows, 1); fault.LimitOf(err) != fault.LimitMemory {
		t.Errorf("past the limit: got %v", err)
	}
	if err := NewHold(Detach(ctx), Rows).Add(1); err != nil {
		t.Errorf("shared work is charged: %v", err)
	}
	end()
	if got := ticket.Charged(); got != 0 {
		t.Errorf("%d bytes are left", got)
	}
}

func TestAStreamsReadIsRefundedWhenItEnds(t *testing.T) {
	ctx, ticket := controllerWithMemory(chargeStep).Open(t.Context(), "ann", nil)
	defer ticket.Close()
	hold := NewHold(ctx, Rows)
	for range 2 {
		if err := hold.Add(1); err != nil || ticket.Charged() == 0 {
			t.Errorf("got %v, with %d bytes charged", err, ticket.Charged())
		}
		hold.Release()
		if got := ticket.Charged(); got != 0 {
			t.Errorf("%d bytes are left", got)
		}
	}
}

func TestACallOutsideAServerHasABoundToo(t *testing.T) {
	ctx, end := CountMemory(t.Context())
	defer end()
	if err := NewHold(ctx, Groups).Add(unticketedLimit + 1); fault.LimitOf(err) != fault.LimitMemory {
		t.Errorf("got %v", err)
	}
}

func TestALargeCallWaitsForTheOneThatGaveWay(t *testing.T) {
	c := controllerWithMemory(8 * largeCall)
	displaced, greedy := c.Open(t.Context(), "mallory", nil)
	if err := greedy.Charge(7 * largeCall); err != nil {
		t.Fatal(err)
	}
	ctx, ticket := c.Open(t.Context(), "ann", nil)
	defer ticket.Close()
	go func() {
		<-displaced.Done()
		greedy.Close()
	}()
	if err := NewHold(ctx, Rows).Add(2 * largeCall); err != nil || c.isDraining() {
		t.Errorf("got %v, and draining is %v", err, c.isDraining())
	}
}
