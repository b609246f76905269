package load

import (
	"context"
	"errors"
	"slices"
	"sync"
)

// ErrGaveWay is the cause that ends the context of a request whose place in a [Room] was taken back.
var ErrGaveWay = errors.New("load: gave way")

// A Room has places for requests whose sender is not known yet, and which so have no [Ticket]. An owner
// may take all that are idle, and gives way to one who has fewer. It is safe for concurrent use.
type Room[Owner comparable] struct {
	size int

	mu    sync.Mutex
	taken int
	// owners has each one's places, oldest first.
	owners map[Owner][]*place
}

type place struct{ end context.CancelCauseFunc }

// NewRoom returns a Room with so many places.
func NewRoom[Owner comparable](size int) *Room[Owner] { return &Room[Owner]{size: size} }

// Enter takes a place. In a full Room it is the newest of whoever has the most, if they would still have
// no fewer than the owner. If it finds one, the request must call leave.
func (r *Room[Owner]) Enter(ctx context.Context, owner Owner) (_ context.Context, leave func(), hasPlace bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.taken == r.size {
		rival := r.busiest(owner)
		held := len(r.owners[rival])
		if held <= len(r.owners[owner])+1 {
			return nil, nil, false
		}
		r.takeBack(rival, held-1)
	}
	ctx, leave = r.add(ctx, owner)
	return ctx, leave, true
}

// PushIn is Enter for an owner that many people may share, such as an address. So it is never refused:
// the oldest request of whoever has the most gives way.
func (r *Room[Owner]) PushIn(ctx context.Context, owner Owner) (_ context.Context, leave func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.taken == r.size {
		r.takeBack(r.busiest(owner), 0)
	}
	return r.add(ctx, owner)
}

// The methods below need the lock.

// busiest returns whoever has the most places. In a tie that is the newcomer.
func (r *Room[Owner]) busiest(newcomer Owner) Owner {
	busiest := newcomer
	for other, places := range r.owners {
		if len(places) > len(r.owners[busiest]) {
			busiest = other
		}
	}
	return busiest
}

func (r *Room[Owner]) add(ctx context.Context, owner Owner) (_ context.Context, leave func()) {
	own := new(place)
	ctx, own.end = context.WithCancelCause(ctx)
	if r.owners == nil {
		r.owners = map[Owner][]*place{}
	}
	r.owners[owner] = append(r.owners[owner], own)
	r.taken++
	return ctx, func() {
		own.end(nil)
		r.mu.Lock()
		defer r.mu.Unlock()
		i := slices.Index(r.owners[owner], own)
		if i >= 0 {
			r.remove(owner, i)
		}
	}
}

func (r *Room[Owner]) takeBack(owner Owner, i int) {
	r.owners[owner][i].end(ErrGaveWay)
	r.remove(owner, i)
}

func (r *Room[Owner]) remove(owner Owner, i int) {
	r.owners[owner] = slices.Delete(r.owners[owner], i, i+1)
	r.taken--
	if len(r.owners[owner]) == 0 {
		delete(r.owners, owner)
	}
	if r.taken == 0 {
		// A map does not shrink, and each of many addresses has a Room.
		r.owners = nil
	}
}
