package mcp

import (
	"bytes"
	"context"
	"crypto/rand"
	"sync"
	"time"
)

const (
	inboxTopicPrefix   = "mcp:v1:inbox:"
	receiptTopicPrefix = "mcp:v1:receipt:"

	// maxBacklog is the bytes that may wait for a client before it counts as not reading.
	maxBacklog = 1 << 20
	// receiptTimeout bounds the wait for a stream that is stuck, which will catch up or be dropped.
	receiptTimeout = 5 * time.Second
)

// An eventKind is the first byte of an event for a session's stream. The rest is its text.
type eventKind byte

const (
	eventMessage              eventKind = 'm' // a JSON-RPC message for the client
	eventSubscriptionsChanged eventKind = 'f' // the text names the receipt that a request awaits
	eventStreamOpened         eventKind = 'o' // a newer stream has the session; the text is its id
)

// An inbox holds the events that a session's stream has yet to act on.
type inbox struct {
	id   string
	wake chan<- struct{}
	end  func()

	mu       sync.Mutex
	messages [][]byte
	receipts []string
	backlog  int
}

// openInbox makes box the session's only one: a message must go out on one stream, and a client
// that reconnects may leave a dead one behind.
func (s *Server) openInbox(ctx context.Context, session string, box *inbox) (stop func(), err error) {
	unsubscribe, err := s.store.Subscribe(ctx, inboxTopicPrefix+session, box.receive)
	if err != nil {
		return nil, storeOutage(err)
	}
	// A stream that is over takes no more messages, though its last write may still be blocked.
	context.AfterFunc(ctx, unsubscribe)
	if _, err := s.publishEvent(ctx, session, eventStreamOpened, []byte(box.id)); err != nil {
		unsubscribe()
		return nil, err
	}
	return unsubscribe, nil
}

// receive ignores an event that it does not know, which a newer node may have sent.
func (box *inbox) receive(event []byte) {
	if len(event) == 0 {
		return
	}
	box.mu.Lock()
	defer box.mu.Unlock()
	kind, text := eventKind(event[0]), event[1:]
	switch {
	case box.backlog > maxBacklog, kind == eventStreamOpened && string(text) != box.id:
		box.end()
		return
	case kind == eventMessage:
		box.messages = append(box.messages, bytes.Clone(text))
	case kind == eventSubscriptionsChanged:
		box.receipts = append(box.receipts, string(text))
	}
	box.backlog += len(event)
	wakeUp(box.wake)
}

func (box *inbox) takeMessages() [][]byte {
	box.mu.Lock()
	defer box.mu.Unlock()
	messages := box.messages
	box.messages = nil
	box.backlog = 0
	return messages
}

func (box *inbox) takeReceipts() []string {
	box.mu.Lock()
	defer box.mu.Unlock()
	receipts := box.receipts
	box.receipts = nil
	return receipts
}

// publishEvent reports whether a stream of the session heard the event.
func (s *Server) publishEvent(ctx context.Context, session string, kind eventKind, text []byte) (bool, error) {
	event := append([]byte{byte(kind)}, text...)
	heard, err := s.store.Publish(ctx, inboxTopicPrefix+session, event)
	if err != nil {
		return false, storeOutage(err)
	}
	return heard, nil
}

// deliver puts one JSON-RPC message, of one line, on the session's listening stream, whichever
// node holds it. It reports whether a stream took the message.
func (s *Server) deliver(ctx context.Context, session string, message []byte) (bool, error) {
	return s.publishEvent(ctx, session, eventMessage, message)
}

// awaitStream returns once the session's stream, if it has one, follows its stored subscriptions.
// So a change made after a subscription was answered is never missed: a stream that is too slow
// for this sends an update when it catches up.
func (s *Server) awaitStream(ctx context.Context, session string) error {
	receipt := rand.Text()
	received := make(chan struct{}, 1)
	stop, err := s.store.Subscribe(ctx, receiptTopicPrefix+receipt, func([]byte) { wakeUp(received) })
	if err != nil {
		return storeOutage(err)
	}
	defer stop()
	heard, err := s.publishEvent(ctx, session, eventSubscriptionsChanged, []byte(receipt))
	if err != nil || !heard {
		return err
	}
	select {
	case <-received:
	case <-ctx.Done():
	case <-time.After(receiptTimeout):
	}
	return nil
}

// sendReceipts reports whether a request had stopped waiting for its receipt.
func (s *Server) sendReceipts(ctx context.Context, receipts []string) (late bool) {
	for _, receipt := range receipts {
		heard, _ := s.store.Publish(ctx, receiptTopicPrefix+receipt, nil) // its reader stops waiting by itself
		if !heard {
			late = true
		}
	}
	return late
}
