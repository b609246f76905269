package load

import (
	"context"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

var testLimits = Limits{Calls: 10, Streams: 10, Memory: 1000, HeavyQueries: 2}

func newTestController() *Controller {
	c := NewController()
	c.SetLimits(testLimits)
	return c
}

// A request is a ticket with what shows that it had to give way.
type request struct {
	*Ticket
	done        <-chan struct{}
	interrupted chan struct{}
}

func open(t *testing.T, c *Controller, owner string) request {
	t.Helper()
	interrupted := make(chan struct{})
	ctx, ticket := c.Open(context.Background(), owner, func() { close(interrupted) })
	t.Cleanup(ticket.Close)
	return request{Ticket: ticket, done: ctx.Done(), interrupted: interrupted}
}

// startCalls starts calls until one is refused, and returns the others.
func startCalls(t *testing.T, c *Controller, owner string) []request {
	t.Helper()
	var started []request
	for {
		r := open(t, c, owner)
		err := r.StartCall()
		if err != nil {
			wantLimit(t, err, fault.LimitCalls)
			return started
		}
		started = append(started, r)
	}
}

func wantLimit(t *testing.T, err error, want fault.Limit) {
	t.Helper()
	if got := fault.LimitOf(err); got != want {
		t.Fatalf("got %v, want a refusal for %s", err, want)
	}
}

func stillHeld(requests []request) int {
	held := 0
	for _, r := range requests {
		if r.Evicted() == nil {
			held++
		}
	}
	return held
}

func TestALoneOwnerMayTakeEverythingUntilOthersCome(t *testing.T) {
	c := newTestController()
	ann := startCalls(t, c, "ann")
	if len(ann) != testLimits.Calls {
		t.Fatalf("a lone owner started %d calls", len(ann))
	}
	ben := startCalls(t, c, "ben")
	if stillHeld(ann) != 5 || len(ben) != 5 {
		t.Errorf("two owners hold %d and %d", stillHeld(ann), len(ben))
	}
	newest := ann[len(ann)-1]
	wantLimit(t, newest.Evicted(), fault.LimitCalls)
	<-newest.done
	<-newest.interrupted
	if ann[0].Evicted() != nil {
		t.Error("the oldest call gave way")
	}
}

func TestANewcomerFindsRoomWhileAnyoneHoldsTwo(t *testing.T) {
	c := newTestController()
	for i := range testLimits.Calls {
		if len(startCalls(t, c, strconv.Itoa(i))) == 0 {
			t.Fatalf("owner %d found no room", i)
		}
	}
	if got := c.Usage().Calls; got != testLimits.Calls {
		t.Errorf("%d calls are under way", got)
	}
	if got := startCalls(t, c, "late"); len(got) != 0 {
		t.Error("an owner's only call gave way")
	}
}

func TestAPinnedRequestNeverGivesWay(t *testing.T) {
	c := newTestController()
	ann := startCalls(t, c, "ann")
	for _, r := range ann[1:] {
		if err := r.Pin(); err != nil {
			t.Fatal(err)
		}
	}
	if ben := startCalls(t, c, "ben"); len(ben) != 1 || stillHeld(ann[1:]) != len(ann)-1 {
		t.Errorf("the other owner started %d calls, and %d pinned ones are left", len(ben), stillHeld(ann[1:]))
	}
	wantLimit(t, ann[0].Pin(), fault.LimitCalls)
}

func TestTheLargestHoldOfMemoryGivesWay(t *testing.T) {
	c := newTestController()
	large, small, other := open(t, c, "ann"), open(t, c, "ann"), open(t, c, "ben")
	for r, bytes := range map[request]int{large: 800, small: 200} {
		if err := r.Charge(bytes); err != nil {
			t.Fatal(err)
		}
	}
	wantLimit(t, small.Charge(1), fault.LimitMemory)
	if err := other.Charge(100); err != nil {
		t.Fatal(err)
	}
	wantLimit(t, large.Charge(1), fault.LimitMemory)
	large.Refund(800)
	if got := c.Usage().Memory; got != 300 || small.Evicted() != nil {
		t.Errorf("%d bytes are held, and the small request has %v", got, small.Evicted())
	}
}

func TestACallThatCouldNeverFitIsNotToldToRetry(t *testing.T) {
	err := open(t, newTestController(), "ann").Charge(1001)
	wantLimit(t, err, fault.LimitMemory)
	if failure := fault.AsError(err); failure.Code != fault.InvalidArgument || failure.RetryAfter != 0 {
		t.Errorf("got %+v", failure)
	}
}

func TestWhatIsHeldStaysWithinTheLimitsAndComesBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		random := rand.New(rand.NewPCG(1, 2))
		c := newTestController()
		tickets := make([]*Ticket, 40)
		for range 20_000 {
			i := random.IntN(len(tickets))
			if tickets[i] == nil {
				_, tickets[i] = c.Open(t.Context(), strconv.Itoa(i%7), nil)
			}
			switch ticket := tickets[i]; random.IntN(6) {
			case 0:
				_ = ticket.StartCall()
			case 1:
				_ = ticket.StartStream(Share(testLimits.Streams))
			case 2:
				_ = ticket.Charge(random.IntN(400))
			case 3:
				ticket.Refund(random.IntN(400))
			case 4:
				ticket.EndCall()
			default:
				ticket.Close()
				tickets[i] = nil
			}
			used := c.Usage()
			if used.Calls > testLimits.Calls || used.Streams > testLimits.Streams || used.Memory > testLimits.Memory {
				t.Fatalf("%+v is in use", used)
			}
		}
		for _, ticket := range tickets {
			if ticket != nil {
				ticket.Close()
			}
		}
		if used := c.Usage(); used != (Usage{}) || len(c.accounts) != 0 {
			t.Errorf("%+v is left, in %d accounts", used, len(c.accounts))
		}
	})
}

func TestWorkOutsideARequestIsAdmitted(t *testing.T) {
	ctx, ticket := newTestController().Open(t.Context(), "ann", nil)
	defer ticket.Close()
	if From(ctx) != ticket {
		t.Error("the context has lost its ticket")
	}
	if err := From(Detach(ctx)).Charge(1 << 30); err != nil || ticket.Charged() != 0 {
		t.Errorf("got %v, and the request was charged %d", err, ticket.Charged())
	}
}

func TestChangesCannotPinAllTheMemory(t *testing.T) {
	c := newTestController()
	var got []int
	for _, owner := range []string{"ann", "ben", "cat"} {
		r := open(t, c, owner)
		if err := r.Pin(); err != nil {
			t.Fatal(err)
		}
		for r.Charge(1) == nil {
			continue
		}
		got = append(got, r.Charged())
	}
	if want := []int{375, 187, 94}; !slices.Equal(got, want) {
		t.Errorf("the owners pinned %v, want %v", got, want)
	}
	if err := open(t, c, "reader").Charge(int(testLimits.Memory / 4)); err != nil {
		t.Error(err)
	}
}

func TestOfOneOwnersLargeCallsTheOlderFinishes(t *testing.T) {
	c := NewController()
	c.SetLimits(Limits{Calls: 2, Streams: 1, Memory: 4 * largeCall, HeavyQueries: 1})
	older, newer := open(t, c, "ann"), open(t, c, "ann")
	for _, r := range []request{older, newer} {
		if err := r.Charge(2 * largeCall); err != nil {
			t.Fatal(err)
		}
	}
	wantLimit(t, newer.Charge(1), fault.LimitMemory)
	if err := older.Charge(largeCall); err != nil {
		t.Error(err)
	}
	wantLimit(t, newer.Evicted(), fault.LimitMemory)
}
