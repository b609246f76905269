package load

import (
	"context"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

var unbroken = Query{Stoppable: true, Unbroken: true}

// hangUp gives a query up after a millisecond, and reports whether it had been sent.
func (d *database) hangUp(owner string, query Query) (wasSent bool) {
	ctx, ticket := d.controller.Open(context.Background(), owner, nil)
	defer ticket.Close()
	ctx, cancel := context.WithTimeout(ctx, time.Millisecond)
	defer cancel()
	_ = ticket.Run(ctx, query, func(ctx context.Context, _ *Turn) error {
		wasSent = true
		return d.work(ctx, time.Hour)
	})
	return wasSent
}

func (d *database) wantAtOnce(t *testing.T, owner string, query Query) {
	t.Helper()
	if got := <-d.query(owner, query, 0); got != (outcome{}) {
		t.Errorf("%+v of %s had %+v", query, owner, got)
	}
}

func TestHangingUpOnParseServerCannotPileUpWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDatabase()
		began := time.Now()
		sent := 0
		for range 1000 {
			if d.hangUp("hog", Query{}) {
				sent++
			}
		}
		if sent != freeAbandoned+firstAllowance {
			t.Errorf("%d were sent", sent)
		}
		d.wantAtOnce(t, "ann", Query{})
		d.wantAtOnce(t, "hog", Query{ByID: true})
		got := <-d.query("hog", Query{}, 0)
		if waited := time.Since(began); got.err != nil || waited != abandonedFor+time.Millisecond {
			t.Errorf("the next query had %v after %s", got.err, waited)
		}
		d.wantIdle(t)
	})
}

func TestAnOrdinaryHangUpCostsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDatabase()
		for range 100 {
			d.hangUp("ann", direct)
		}
		for range freeAbandoned {
			d.hangUp("ann", Query{})
		}
		burst := d.queries(firstAllowance+1, "ann", time.Millisecond)
		if got := d.runningNow(); got != firstAllowance {
			t.Errorf("%d run at once: hanging up neither earns credit nor costs any", got)
		}
		for _, ended := range burst {
			<-ended
		}
	})
}

func TestUnbrokenWorkCountsUntilItEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDatabase()
		leaveRunning := func(ctx context.Context, _ *Turn) error {
			time.AfterFunc(time.Hour, From(ctx).Linger())
			return context.Canceled
		}
		wantRefused := func(owner string) {
			t.Helper()
			if got := <-d.query(owner, unbroken, 0); fault.LimitOf(got.err) != fault.LimitHeavyQueries {
				t.Errorf("%s had %+v", owner, got)
			}
		}
		<-d.start("hog", unbroken, leaveRunning)
		time.Sleep(3 * forgetAfter)
		d.wantAtOnce(t, "ann", unbroken)
		wantRefused("hog")
		for i := range testLimits.HeavyQueries*unbrokenPerHeavy - 1 {
			<-d.start(strconv.Itoa(i), unbroken, leaveRunning)
		}
		wantRefused("ann")
		if got := <-d.query("ann", direct, 5*time.Second); got.err != nil || got.took != 5*time.Second {
			t.Errorf("a heavy query had %+v", got)
		}
		time.Sleep(time.Hour)
		d.wantAtOnce(t, "hog", unbroken)
		d.wantIdle(t)
	})
}

func TestAnOwnersUnbrokenQueriesRunOneByOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDatabase()
		var all []<-chan outcome
		for range 100 {
			all = append(all, d.query("token", unbroken, 50*time.Millisecond))
		}
		for _, ended := range all {
			if got := <-ended; got.err != nil {
				t.Fatal(got.err)
			}
		}
		if d.most != 1 {
			t.Errorf("%d ran at once", d.most)
		}
	})
}

func TestAReadWithNoRowsWaitsBetweenItsRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDatabase()
		const requestCost = 300 * time.Millisecond
		search := func(ctx context.Context, _ *Turn) error {
			for range 10 {
				if err := From(ctx).Pace(ctx); err != nil {
					return err
				}
				if err := d.work(ctx, requestCost); err != nil {
					return err
				}
			}
			return nil
		}
		var all []<-chan outcome
		for i := range 5 {
			all = append(all, d.start(strconv.Itoa(i), Query{}, search))
		}
		time.Sleep(heavyAfter + requestCost)
		if got := d.runningNow(); got != testLimits.HeavyQueries {
			t.Errorf("%d run on", got)
		}
		for _, ended := range all {
			if got := <-ended; got.err != nil {
				t.Error(got.err)
			}
		}
		d.wantIdle(t)
	})
}

func TestARequestKnowsThatItHadAHeavyQuery(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDatabase()
		ctx, ticket := d.controller.Open(context.Background(), "ann", nil)
		defer ticket.Close()
		for _, cost := range []time.Duration{heavyAfter / 2, 2 * heavyAfter} {
			err := ticket.Run(ctx, direct, func(ctx context.Context, _ *Turn) error { return d.work(ctx, cost) })
			if err != nil || ticket.HadHeavyQuery() != (cost > heavyAfter) {
				t.Errorf("after %s: got %v and %t", cost, err, ticket.HadHeavyQuery())
			}
		}
	})
}

func TestTimeInHeavySeatsFades(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDatabase()
		<-d.query("token", direct, time.Minute)
		for range 20 {
			time.Sleep(forgetAfter / 2)
			<-d.query("token", direct, 0)
		}
		if spent := d.controller.queries.records["token"].spent; spent > time.Second {
			t.Errorf("ten minutes later it counts for %s", spent)
		}
	})
}
