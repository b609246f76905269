package load

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

// At a paced Gate, an owner has a place for a tenth of the time, and may run paceBurst ahead of that.
const (
	paceFactor = 10
	paceBurst  = 5 * time.Second
)

// A Gate has a few places, for short work that takes much memory or a whole core. An owner has one
// place at a time, and one request in the queue for them, so nobody waits behind another's backlog.
type Gate struct {
	places   chan struct{}
	patience time.Duration
	limit    fault.Limit
	// spacing is 0 unless the Gate is paced.
	spacing time.Duration

	mu     sync.Mutex
	owners map[string]*gateOwner
}

type gateOwner struct {
	turn     chan struct{}
	requests int
	// due is when the time of its places has been made up for, and unpaid counts those for which it has not.
	due    time.Time
	unpaid int
}

// NewGate returns a Gate that refuses, under the limit, whoever has waited for as long as patience.
func NewGate(places int, patience time.Duration, limit fault.Limit) *Gate {
	return &Gate{
		places:   make(chan struct{}, places),
		patience: patience,
		limit:    limit,
		owners:   map[string]*gateOwner{},
	}
}

// NewPacedGate is NewGate for work that no rate limit counts. An owner who keeps coming back rests
// between places, which then begin up to spacing apart.
func NewPacedGate(places int, patience, spacing time.Duration, limit fault.Limit) *Gate {
	g := NewGate(places, patience, limit)
	g.spacing = spacing
	return g
}

// Enter waits for a place. Calls that have no [Ticket] count as one owner's.
func (g *Gate) Enter(ctx context.Context) (leave func(), err error) {
	var name string
	if ticket := From(ctx); ticket != nil {
		name = ticket.owner
	}
	return g.EnterAs(ctx, name, math.MaxInt)
}

// EnterAs is Enter for a request that has no [Ticket]. Nothing else bounds those, so an owner who has
// ownerLimit of them here is refused at once.
func (g *Gate) EnterAs(ctx context.Context, name string, ownerLimit int) (leave func(), err error) {
	owner := g.join(name, ownerLimit)
	if owner == nil {
		return nil, g.errBusy()
	}
	timeUp := time.After(g.patience)
	if err := g.await(ctx, owner.turn, timeUp); err != nil {
		g.part(name)
		return nil, err
	}
	if err := g.await(ctx, g.places, timeUp); err != nil {
		g.endTurn(name, time.Now())
		return nil, err
	}
	began := time.Now()
	return func() {
		<-g.places
		g.endTurn(name, began)
	}, nil
}

// endTurn lets the owner's next request go on, after a rest if the place that it took at began has earned one.
func (g *Gate) endTurn(name string, began time.Time) {
	defer g.part(name)
	g.mu.Lock()
	defer g.mu.Unlock()
	owner := g.owners[name]
	if g.spacing == 0 {
		<-owner.turn
		return
	}
	if owner.due.Before(began) {
		owner.due = began
	}
	owner.due = owner.due.Add(min(time.Since(began)*paceFactor, g.spacing))
	rest := time.Until(owner.due) - paceBurst
	if rest > 0 {
		time.AfterFunc(rest, func() { <-owner.turn })
	} else {
		<-owner.turn
	}
	owner.unpaid++
	time.AfterFunc(time.Until(owner.due), func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		owner.unpaid--
		g.forgetIfIdle(name)
	})
}

// Count bounds an owner's requests as [Gate.EnterAs] does, for those that wait elsewhere and need no place.
func (g *Gate) Count(name string, ownerLimit int) (end func(), err error) {
	if g.join(name, ownerLimit) == nil {
		return nil, g.errBusy()
	}
	return func() { g.part(name) }, nil
}

func (g *Gate) await(ctx context.Context, places chan<- struct{}, timeUp <-chan time.Time) error {
	// What is free is taken whatever the context says, which ends only a wait.
	select {
	case places <- struct{}{}:
		return nil
	default:
	}
	select {
	case places <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-timeUp:
		return g.errBusy()
	}
}

func (g *Gate) errBusy() error {
	return g.limit.Refusal(time.Second,
		"The server's %s are busy. Make fewer such calls at once, and try again shortly.", g.limit)
}

// join returns nil for an owner who is at the limit.
func (g *Gate) join(name string, ownerLimit int) *gateOwner {
	g.mu.Lock()
	defer g.mu.Unlock()
	owner := g.owners[name]
	if owner == nil {
		owner = &gateOwner{turn: make(chan struct{}, 1)}
		g.owners[name] = owner
	}
	if owner.requests == ownerLimit {
		return nil
	}
	owner.requests++
	return owner
}

func (g *Gate) part(name string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.owners[name].requests--
	g.forgetIfIdle(name)
}

// forgetIfIdle needs the lock.
func (g *Gate) forgetIfIdle(name string) {
	owner := g.owners[name]
	if owner.requests == 0 && owner.unpaid == 0 {
		delete(g.owners, name)
	}
}
