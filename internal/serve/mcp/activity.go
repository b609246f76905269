package mcp

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/store"
)

const (
	signalTopic      = "mcp:v1:signals"
	subscribeTimeout = 5 * time.Second
)

type signalKind string

const (
	signalCancel signalKind = "cancel"
	signalEnd    signalKind = "end"
)

// A signal tells every node something about a session. It is published only for the session's owner.
type signal struct {
	Kind    signalKind `json:"kind"`
	Session string     `json:"session"`
	Request string     `json:"request,omitempty"`
}

// activity is the calls and streams that sessions have open on this node, and applies signals
// to them. The caps on calls and streams bound it. The node subscribes once rather than for each
// call, so tracking a call costs no trip to the store.
type activity struct {
	store store.Store

	subscribed  atomic.Bool
	subscribing sync.Mutex
	unsubscribe func()

	mu       sync.Mutex
	sessions map[string][]*task
}

type task struct {
	request string // empty for a stream
	cancel  context.CancelFunc
}

func newActivity(shared store.Store) *activity {
	return &activity{store: shared, sessions: map[string][]*task{}}
}

// track returns a context that ends when the session does, or when the session cancels
// request. The caller must call done.
func (a *activity) track(ctx context.Context, session, request string) (_ context.Context, done func(), _ error) {
	if err := a.subscribe(ctx); err != nil {
		return nil, nil, storeOutage(err)
	}
	ctx, cancel := context.WithCancel(ctx)
	t := &task{request: request, cancel: cancel}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.sessions[session] = append(a.sessions[session], t)
	return ctx, func() { a.forget(session, t) }, nil
}

func (a *activity) forget(session string, t *task) {
	t.cancel()
	a.mu.Lock()
	defer a.mu.Unlock()
	a.sessions[session] = slices.DeleteFunc(a.sessions[session], func(other *task) bool { return other == t })
	if len(a.sessions[session]) == 0 {
		delete(a.sessions, session)
	}
}

func (a *activity) subscribe(ctx context.Context) error {
	if a.subscribed.Load() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, subscribeTimeout)
	defer cancel()
	a.subscribing.Lock()
	defer a.subscribing.Unlock()
	if a.subscribed.Load() {
		return nil
	}
	unsubscribe, err := a.store.Subscribe(ctx, signalTopic, a.apply)
	if err != nil {
		return err
	}
	a.unsubscribe = unsubscribe
	a.subscribed.Store(true)
	return nil
}

func (a *activity) publish(ctx context.Context, s signal) error {
	message, err := json.Marshal(s)
	if err != nil {
		return err
	}
	if _, err := a.store.Publish(ctx, signalTopic, message); err != nil {
		return storeOutage(err)
	}
	return nil
}

// apply ignores a signal that it does not know, which a newer node may have sent.
func (a *activity) apply(message []byte) {
	var s signal
	if json.Unmarshal(message, &s) != nil {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, t := range a.sessions[s.Session] {
		if s.Kind == signalEnd || (s.Kind == signalCancel && s.Request == t.request) {
			t.cancel()
		}
	}
}

func (a *activity) close() {
	a.subscribing.Lock()
	defer a.subscribing.Unlock()
	a.subscribed.Store(true) // so that no later request subscribes
	if a.unsubscribe != nil {
		a.unsubscribe()
	}
}
