package admit

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

// A waitingRoom has maxWaiting places for the bursts of one address. As in package load, a caller may take
// all that are idle, and gives way to one who has fewer. Nobody is known yet, so they go by scope.
type waitingRoom struct {
	mu    sync.Mutex
	taken int
	// callers has each one's places, oldest first.
	callers map[agent.Scope][]*place
}

type place struct{ giveWay context.CancelCauseFunc }

// enter returns a context that ends if the request has to give way. Unless it fails, the request must call leave.
func (w *waitingRoom) enter(ctx context.Context, caller agent.Scope) (_ context.Context, leave func(), err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.taken == maxWaiting && !w.makeRoomFor(caller) {
		return nil, nil, errTooManyBehind()
	}
	own := new(place)
	ctx, own.giveWay = context.WithCancelCause(ctx)
	if w.callers == nil {
		w.callers = map[agent.Scope][]*place{}
	}
	w.callers[caller] = append(w.callers[caller], own)
	w.taken++
	return ctx, func() {
		own.giveWay(nil)
		w.mu.Lock()
		defer w.mu.Unlock()
		w.remove(caller, own)
	}, nil
}

// makeRoomFor takes the newest place of whoever has the most, if they would still have no fewer than the caller.
func (w *waitingRoom) makeRoomFor(caller agent.Scope) bool {
	rival := caller
	for other, places := range w.callers {
		if len(places) > len(w.callers[rival]) {
			rival = other
		}
	}
	places := w.callers[rival]
	if len(places) <= len(w.callers[caller])+1 {
		return false
	}
	newest := places[len(places)-1]
	newest.giveWay(errTooManyBehind())
	w.remove(rival, newest)
	return true
}

// remove does nothing for a place that was taken back.
func (w *waitingRoom) remove(caller agent.Scope, p *place) {
	i := slices.Index(w.callers[caller], p)
	if i < 0 {
		return
	}
	w.callers[caller] = slices.Delete(w.callers[caller], i, i+1)
	w.taken--
	if len(w.callers[caller]) == 0 {
		delete(w.callers, caller)
	}
	if w.taken == 0 {
		// A map does not shrink, and many addresses are remembered.
		w.callers = nil
	}
}

func errTooManyBehind() error {
	return fault.LimitNewCallers.Refusal(time.Second,
		"Too many requests at once are waiting for their caller to be checked. Try again in a second.")
}

// whyEnded returns the error of a request whose wait has been cut short.
func whyEnded(ctx context.Context) error {
	if cause := context.Cause(ctx); fault.LimitOf(cause) != "" {
		return cause
	}
	return fault.AsError(ctx.Err())
}
