package agent

import (
	"context"
	"fmt"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/journal"
	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
)

func TestAFewCallersLeaveANewcomerAPlaceForAJob(t *testing.T) {
	j := newJobs()
	for greedy := range 13 {
		var err error
		for err == nil {
			err = j.take(fmt.Sprint(greedy))
		}
		if fault.LimitOf(err) != fault.LimitBulkJobs {
			t.Fatalf("got %v", err)
		}
	}
	if err := j.take("ann"); err != nil {
		t.Error(err)
	}
}

func TestAWaitForABatchThatRunsOutNamesItsLimit(t *testing.T) {
	app := admit(t, Config{}, Definition{}).app
	for _, owner := range []string{"ann", "bob"} {
		leave, err := app.awaitBatchTurn(t.Context(), owner)
		if err != nil {
			t.Fatal(err)
		}
		defer leave()
	}
	late, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()
	for _, owner := range []string{"ann", "eve"} {
		if _, err := app.awaitBatchTurn(late, owner); fault.LimitOf(err) != fault.LimitBulkBatches {
			t.Errorf("%s got %v", owner, err)
		}
	}
}

func TestAnOfferThatFindsNoRoomIsReported(t *testing.T) {
	var refused []fault.Limit
	ctx := load.WithReport(t.Context(), func(_ context.Context, limit fault.Limit) { refused = append(refused, limit) })
	later := func(context.Context, Proposal) Verdict { return Verdict{Outcome: Deferred} }
	call := admit(t, Config{}, Definition{}).newCall(Request{Approver: later})
	call.keepWhileOpen("digest", &journal.Plan{Targets: make([]journal.Target, 100_000)}, nil)
	call.request.Approver(ctx, Proposal{})
	if len(refused) != 1 || refused[0] != fault.LimitJournal {
		t.Errorf("the refusals were %v", refused)
	}
}

func TestNoRowIsWorkedOnOnceTheTimeIsUp(t *testing.T) {
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if err := new(bulk).checkOne(ended, journal.Target{}, nil, new(checkedRow)); err == nil {
		t.Error("a row was checked")
	}
	if _, err := new(planner).entriesFor(ended, []*rowEdit{{}}, false); err == nil {
		t.Error("an entry was made")
	}
}
