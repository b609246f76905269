package livequery

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"
)

// socket holds the subscriptions that ride one websocket, whether or not it is connected.
type socket struct {
	config Config
	hello  connectFrame

	mu      sync.Mutex
	byQuery map[Query]*shared
	byID    map[int64]*shared
	lastID  int64
	// refusesKeys is set once LiveQuery has shown that it takes no list of keys, as before version 6.1.
	refusesKeys bool
	// link is nil while there are no subscriptions.
	link *link
}

// link is the work of keeping a socket connected.
type link struct {
	stop context.CancelFunc
	// outbox holds at most one frame for each subscription, by its id, and wake says that it has some.
	outbox map[int64]requestFrame
	wake   chan struct{}
}

// shared is one LiveQuery subscription.
type shared struct {
	id        int64
	query     Query
	listeners map[*Subscription]struct{}
	// wholeRows is whether it is sent without its list of keys.
	wholeRows bool
	// accepted holds on the present connection only.
	accepted bool
	// settled is closed by LiveQuery's first answer, and refusal is set before that.
	settled chan struct{}
	refusal error
}

func (s *shared) isSettled() bool {
	select {
	case <-s.settled:
		return true
	default:
		return false
	}
}

func newSocket(config Config, hello connectFrame) *socket {
	return &socket{config: config, hello: hello, byQuery: map[Query]*shared{}, byID: map[int64]*shared{}}
}

func (s *socket) join(q Query, listener *Subscription) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.link == nil {
		ctx, stop := context.WithCancel(context.Background())
		s.link = &link{stop: stop, outbox: map[int64]requestFrame{}, wake: make(chan struct{}, 1)}
		go s.stayConnected(ctx, s.link)
	}
	sub := s.byQuery[q]
	if sub == nil {
		s.lastID++
		sub = &shared{id: s.lastID, query: q, listeners: map[*Subscription]struct{}{}, settled: make(chan struct{})}
		sub.wholeRows = s.refusesKeys
		s.byQuery[q] = sub
		s.byID[sub.id] = sub
		s.link.post(sub.subscribeFrame())
	}
	sub.listeners[listener] = struct{}{}
	listener.shared = sub
}

// leave reports whether the listener leaves during a gap, which it will not be told of.
func (s *socket) leave(listener *Subscription) (inGap bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	sub := listener.shared
	delete(sub.listeners, listener)
	if len(sub.listeners) == 0 && s.byID[sub.id] == sub {
		s.drop(sub)
	}
	return !sub.accepted
}

func (s *socket) drop(sub *shared) {
	delete(s.byQuery, sub.query)
	delete(s.byID, sub.id)
	delete(s.link.outbox, sub.id)
	if sub.accepted {
		s.link.post(requestFrame{Op: "unsubscribe", RequestID: sub.id})
	}
	if len(s.byID) == 0 {
		s.link.stop()
		s.link = nil
	}
}

func (s *shared) subscribeFrame() requestFrame {
	text := s.query.trimmed
	if s.wholeRows {
		text = s.query.whole
	}
	return requestFrame{Op: "subscribe", RequestID: s.id, Query: json.RawMessage(text), SessionToken: s.query.token}
}

func (l *link) post(frame requestFrame) {
	l.outbox[frame.RequestID] = frame
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// on runs a step of a link's goroutines under the lock, unless that link has been stopped.
func (s *socket) on(l *link, step func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.link == l {
		step()
	}
}

// takeOutbox returns the frames to send. With resend, those include every subscription that the
// present connection has not accepted.
func (s *socket) takeOutbox(l *link, resend bool) (frames []requestFrame) {
	s.on(l, func() {
		if resend {
			for _, sub := range s.byID {
				if !sub.accepted {
					l.outbox[sub.id] = sub.subscribeFrame()
				}
			}
		}
		frames = slices.Collect(maps.Values(l.outbox))
		l.outbox = map[int64]requestFrame{}
	})
	return frames
}

// disconnected fails the subscriptions that someone is still waiting for. The others are kept.
func (s *socket) disconnected(l *link, cause error) {
	s.on(l, func() {
		clear(l.outbox)
		for _, sub := range s.byID {
			sub.accepted = false
			s.refuse(sub, cause)
		}
	})
}

func (s *socket) refuse(sub *shared, cause error) {
	if !sub.isSettled() {
		sub.refusal = cause
		close(sub.settled)
		s.drop(sub)
	}
}

// askForWholeRows is for a class with a beforeSubscribe trigger, on which Parse Server fails any
// query that has keys. The id is new, so that a late answer to the old query is not taken for this one's.
func (s *socket) askForWholeRows(sub *shared) {
	delete(s.byID, sub.id)
	delete(s.link.outbox, sub.id)
	s.lastID++
	sub.id = s.lastID
	sub.wholeRows = true
	s.byID[sub.id] = sub
	s.link.post(sub.subscribeFrame())
}

// giveUpKeys answers the refusal of a frame's form, which names no subscription.
func (s *socket) giveUpKeys() {
	s.refusesKeys = true
	for _, sub := range s.byQuery {
		if !sub.accepted && !sub.wholeRows {
			s.askForWholeRows(sub)
		}
	}
}

func (s *socket) receive(l *link, frame serverFrame) {
	var listeners []*Subscription
	s.on(l, func() {
		if sub := s.apply(l, frame); sub != nil {
			listeners = slices.Collect(maps.Keys(sub.listeners))
		}
	})
	event := frame.event()
	for _, listener := range listeners {
		listener.handle(event)
	}
}

// apply returns the subscription whose listeners are to be told of a frame, if any.
func (s *socket) apply(l *link, frame serverFrame) *shared {
	sub := s.byID[frame.RequestID]
	switch {
	case sub == nil && frame.Op == "subscribed":
		// It was given up before LiveQuery had accepted it.
		l.post(requestFrame{Op: "unsubscribe", RequestID: frame.RequestID})
	case sub == nil && frame.RequestID == 0 && frame.code() == codeBadFrame:
		s.giveUpKeys()
	case sub == nil:
	case frame.code() == codeScriptFailed && !sub.accepted && !sub.wholeRows:
		s.askForWholeRows(sub)
	case frame.Op == "error":
		s.refuse(sub, frame.refusal())
	case frame.Op == "subscribed" && !sub.isSettled():
		sub.accepted = true
		close(sub.settled)
	case frame.Op == "subscribed" && !sub.accepted:
		// Nothing is replayed after a gap. This frame holds no row, and so stands for all of it.
		sub.accepted = true
		return sub
	case len(frame.Object) > 0:
		return sub
	}
	return nil
}
