package journal

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/store"
)

const (
	// leaseTime is how long a record stays held after its holder has died.
	leaseTime     = 6 * time.Second
	renewInterval = leaseTime / 4
	// writeTimeout bounds a write that outlasts its call. After a crash, Caddy's storage takes ten
	// seconds to give up a lock.
	writeTimeout = 20 * time.Second
	// lastWriteTime is how long the final value is offered to a store that is down.
	lastWriteTime = time.Minute
)

// ErrTakenOver means that a lease has lapsed, and that another call has the record.
var ErrTakenOver = errors.New("another call has taken the change over")

// A lease is one call's hold on a record. Clocks decide only when another call may take it over.
// Safety rests on the swap: once the record is taken over, no write under the old lease succeeds.
type lease struct {
	slot   slot
	holder string
	ended  chan struct{}

	mu sync.Mutex
	// stored is the record as it was last written, and value is what it should hold.
	stored  []byte
	value   json.RawMessage
	step    string
	expires time.Time
	renewed time.Time
	// unannounced are the steps that have been left behind since the last announcement.
	unannounced []string
	// released is when the holder let go, if they have. With no value, the record is to be deleted.
	released time.Time
	isOver   bool
	// isFinal says that the last value has been stored.
	isFinal bool
}

// acquire returns nil if the record is no longer as it was seen.
func (s slot) acquire(ctx context.Context, seen sighting, value any, expires time.Time) (*lease, error) {
	encoded, err := compactjson.Marshal(value)
	if err != nil {
		return nil, err
	}
	l := &lease{slot: s, holder: rand.Text(), ended: make(chan struct{}), value: encoded, expires: expires}
	l.step = cmp.Or(seen.Step, rand.Text())
	l.stored, err = s.swap(ctx, seen.sealed, l.envelope())
	if err != nil && !seen.found() {
		// The record may have been made all the same, and would stand in the way of a repeat.
		l.value = nil
		l.released = time.Now()
		go l.keepAlive()
		return nil, err
	}
	if err != nil || l.stored == nil {
		return nil, err
	}
	l.renewed = time.Now()
	go l.keepAlive()
	return l, nil
}

func (l *lease) envelope() envelope {
	e := envelope{Expires: l.expires, Value: l.value, Step: l.step, Unannounced: l.unannounced}
	if l.released.IsZero() {
		e.Holder = l.holder
		e.HeldUntil = time.Now().Add(leaseTime)
	}
	return e
}

func (l *lease) keepAlive() {
	ticker := time.NewTicker(renewInterval)
	defer ticker.Stop()
	for {
		select {
		case <-l.ended:
			return
		case <-ticker.C:
			l.renew()
		}
	}
}

func (l *lease) renew() {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.released.IsZero() && time.Since(l.renewed) < renewInterval/2:
	case !l.released.IsZero() && time.Since(l.released) > lastWriteTime:
		l.end()
	default:
		// The next tick tries again, and the holder learns of a failure from its own next write.
		_ = l.write()
	}
}

func (l *lease) end() {
	if !l.isOver {
		l.isOver = true
		close(l.ended)
	}
}

// save stores a value. It takes no context, since what has happened must be written down whether or
// not the caller is still there.
func (l *lease) save(value any) error {
	encoded, err := compactjson.Marshal(value)
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.value = encoded
	return l.write()
}

// nextStep gives the following writes a new step, and returns those that are yet to be announced.
func (l *lease) nextStep() (earlier []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unannounced = append(l.unannounced, l.step)
	l.step = rand.Text()
	return slices.Clone(l.unannounced)
}

func (l *lease) noteAnnounced() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unannounced = nil
}

// release stores a last value, or with nil deletes the record. If the store is down, that goes on
// being tried in the background. Only the first release counts.
func (l *lease) release(value any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.released.IsZero() {
		return
	}
	l.released = time.Now()
	l.value = nil
	if value != nil {
		l.value, _ = compactjson.Marshal(value) // It has been saved in this form before.
	}
	_ = l.write()
}

func (l *lease) isSettled() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.isFinal
}

// setExpiry takes effect with the next write.
func (l *lease) setExpiry(expires time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.expires = expires
}

// write needs the lock.
func (l *lease) write() error {
	if l.isOver {
		return ErrTakenOver
	}
	ctx, cancel := context.WithTimeout(context.Background(), writeTimeout)
	defer cancel()
	swapped, err := l.swap(ctx)
	if err == nil && !swapped {
		err = l.swapAfresh(ctx)
	}
	l.isFinal = err == nil && !l.released.IsZero()
	if l.isFinal || errors.Is(err, ErrTakenOver) || errors.Is(err, store.ErrClosed) {
		l.end()
	}
	return err
}

func (l *lease) swap(ctx context.Context) (swapped bool, err error) {
	if l.value == nil {
		return l.slot.records.Swap(ctx, l.slot.name, l.stored, nil, 0)
	}
	sealed, err := l.slot.swap(ctx, l.stored, l.envelope())
	if sealed == nil {
		return false, err
	}
	l.stored = sealed
	l.renewed = time.Now()
	return true, nil
}

// swapAfresh follows a swap that met another record. That may be our own, from a write whose answer
// was lost, or none, in a store that has lost its data.
func (l *lease) swapAfresh(ctx context.Context) error {
	seen, err := l.slot.read(ctx, nil)
	if err != nil {
		return err
	}
	if seen.found() && seen.Holder != l.holder {
		return ErrTakenOver
	}
	if !seen.found() && l.value == nil {
		return nil
	}
	l.stored = seen.sealed
	swapped, err := l.swap(ctx)
	if err == nil && !swapped {
		return ErrTakenOver
	}
	return err
}
