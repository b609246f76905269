package load

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

// These tests run on synctest's clock, so their times are exact.

// A database runs queries that only take time, and counts them.
type database struct {
	controller *Controller

	mu            sync.Mutex
	running, most int
	started       int
}

// An outcome is how a query ended, and when.
type outcome struct {
	err  error
	took time.Duration
}

var direct = Query{Stoppable: true}

func newDatabase() *database { return &database{controller: newTestController()} }

func (d *database) count(change int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.running += change
	d.most = max(d.most, d.running)
	d.started += max(change, 0)
}

func (d *database) runningNow() int {
	synctest.Wait()
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.running
}

func (d *database) work(ctx context.Context, cost time.Duration) error {
	d.count(1)
	defer d.count(-1)
	select {
	case <-time.After(cost):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (d *database) start(owner string, query Query, read func(context.Context, *Turn) error) <-chan outcome {
	ended := make(chan outcome, 1)
	go func() {
		began := time.Now()
		ctx, ticket := d.controller.Open(context.Background(), owner, nil)
		defer ticket.Close()
		err := ticket.Run(ctx, query, read)
		ended <- outcome{err, time.Since(began)}
	}()
	return ended
}

func (d *database) query(owner string, query Query, cost time.Duration) <-chan outcome {
	return d.start(owner, query, func(ctx context.Context, _ *Turn) error { return d.work(ctx, cost) })
}

func (d *database) queries(n int, owner string, cost time.Duration) []<-chan outcome {
	var all []<-chan outcome
	for range n {
		all = append(all, d.query(owner, direct, cost))
	}
	return all
}

func (d *database) wantIdle(t *testing.T) {
	t.Helper()
	synctest.Wait()
	s := &d.controller.queries
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.seated != [seatKinds]int{} || len(s.heavy)+len(s.waiting) != 0 {
		t.Errorf("the scheduler is left with seats %v and %d waiting", s.seated, len(s.waiting))
	}
}

func TestABurstOfHeavyQueriesIsMostlyRefusedAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDatabase()
		burst := d.queries(59, "hog", time.Minute)
		time.Sleep(3 * time.Second)
		for _, owner := range []string{"ann", "hog"} {
			quick := <-d.query(owner, Query{ByID: owner == "hog"}, time.Millisecond)
			if quick.err != nil || quick.took != time.Millisecond {
				t.Errorf("a quick query of %s had %+v", owner, quick)
			}
		}
		refusedAtOnce := 0
		for _, ended := range burst {
			got := <-ended
			if fault.LimitOf(got.err) == fault.LimitHeavyQueries && got.took <= 2*time.Second {
				refusedAtOnce++
			}
		}
		if want := 59 - testLimits.HeavyQueries - maxOwnWaiting; refusedAtOnce != want {
			t.Errorf("%d were refused at once, want %d", refusedAtOnce, want)
		}
		if d.started != testLimits.HeavyQueries+2 {
			t.Errorf("the database was sent %d queries", d.started)
		}
		d.wantIdle(t)
	})
}

func TestManyOwnersRunNoMoreHeavyQueriesThanOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDatabase()
		var all []<-chan outcome
		for i := range 10 {
			all = append(all, d.query(strconv.Itoa(i), direct, 3*time.Second))
		}
		time.Sleep(2*heavyAfter + time.Millisecond)
		if got := d.runningNow(); got != testLimits.HeavyQueries {
			t.Errorf("%d run on", got)
		}
		for _, ended := range all {
			if got := <-ended; got.err != nil {
				t.Errorf("a query that had to wait had %+v", got)
			}
		}
		d.wantIdle(t)
	})
}

func TestALoneOwnerWithQuickQueriesComesToUseWhatIsIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDatabase()
		for _, ended := range d.queries(1000, "token", 20*time.Millisecond) {
			if got := <-ended; got.err != nil {
				t.Fatal(got.err)
			}
		}
		if want := Share(testLimits.HeavyQueries * quickSeatsPerHeavy); d.most != want {
			t.Errorf("%d ran at once, want %d", d.most, want)
		}
		d.wantIdle(t)
	})
}

func TestHeavySeatsGoRound(t *testing.T) {
	for name, test := range map[string]struct {
		holders []string
		within  time.Duration
	}{
		"one owner has both":    {[]string{"hog", "hog"}, 7 * time.Second},
		"two have had one long": {[]string{"hog", "other hog"}, unfairLead + 4*time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				d := newDatabase()
				first := d.query(test.holders[0], direct, time.Minute)
				second := d.query(test.holders[1], direct, time.Minute)
				time.Sleep(2 * time.Second)
				if got := <-d.query("ann", direct, 3*time.Second); got.err != nil || got.took > test.within {
					t.Errorf("the newcomer had %+v", got)
				}
				a, b := <-first, <-second
				if fault.LimitOf(a.err)+fault.LimitOf(b.err) != fault.LimitHeavyQueries {
					t.Errorf("the holders had %v and %v, want one refusal", a.err, b.err)
				}
				d.wantIdle(t)
			})
		})
	}
}

func TestAScanThatTurnsHeavyWaitsAtItsNextRow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDatabase()
		const pages, pageCost = 10, 300 * time.Millisecond
		scan := func(ctx context.Context, turn *Turn) error {
			for range pages {
				if err := d.work(ctx, pageCost); err != nil {
					return err
				}
				if err := turn.Pace(ctx); err != nil {
					return err
				}
			}
			return nil
		}
		var all []<-chan outcome
		for i := range 5 {
			all = append(all, d.start(strconv.Itoa(i), Query{Stoppable: i%2 == 0}, scan))
		}
		time.Sleep(heavyAfter + pageCost + time.Millisecond)
		if got := d.runningNow(); got != testLimits.HeavyQueries {
			t.Errorf("%d run on", got)
		}
		for _, ended := range all {
			if got := <-ended; got.err != nil {
				t.Error(got.err)
			}
		}
		if d.started != len(all)*pages {
			t.Errorf("%d pages were read", d.started)
		}
		d.wantIdle(t)
	})
}

func TestAReadWithinAReadSharesItsTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDatabase()
		var nest func(depth int) func(context.Context, *Turn) error
		nest = func(depth int) func(context.Context, *Turn) error {
			return func(ctx context.Context, _ *Turn) error {
				if depth == 0 {
					return nil
				}
				return From(ctx).Run(ctx, direct, nest(depth-1))
			}
		}
		if got := <-d.start("ann", direct, nest(5)); got != (outcome{}) {
			t.Errorf("got %+v", got)
		}
		d.wantIdle(t)
	})
}

func TestIdleOwnersAreForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDatabase()
		<-d.query("ann", direct, 0)
		time.Sleep(2 * forgetAfter)
		<-d.query("ben", direct, 0)
		if got := len(d.controller.queries.records); got != 1 {
			t.Errorf("%d owners are remembered", got)
		}
	})
}

func TestTwoSlowReportsHoldUpNobodyBehindASharedToken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDatabase()
		ctx, first := d.controller.Open(t.Context(), "token", nil)
		first.Trust()
		if err := first.Run(ctx, direct, func(context.Context, *Turn) error { return nil }); err != nil {
			t.Fatal(err)
		}
		first.Close()
		reports := d.queries(2, "token", 10*time.Second)
		time.Sleep(2 * time.Second)
		for _, ended := range d.queries(8, "token", time.Millisecond) {
			if got := <-ended; got.err != nil || got.took > 10*time.Millisecond {
				t.Errorf("a quick query had %+v", got)
			}
		}
		for _, ended := range reports {
			<-ended
		}
	})
}
