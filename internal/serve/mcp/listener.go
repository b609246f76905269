package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"hash/maphash"
	"net/http"
	"slices"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
)

const (
	// streamInterval is how often an open stream gets a comment and has its credential checked.
	streamInterval = 15 * time.Second
	// outageInterval takes its place while a check cannot be made.
	outageInterval = 2 * time.Second
	// debounce is how long changes to a resource are gathered into one update.
	debounce = 250 * time.Millisecond
)

var errStreamOver = errors.New("the stream may not stay open")

// A listener writes one listening stream, of either era. It runs on the request's goroutine:
// others only leave it a mark and wake it, so a slow client delays no one.
type listener struct {
	x     *exchange
	wake  chan struct{}
	inbox inbox             // stays empty without a session
	meta  *subscriptionMeta // nil with one

	subscriptions []*subscription
	renewed       time.Time // when the store last heard that the session is in use

	wantsTools bool
	tools      uint64 // identifies the list that the client knows
	// verified is whether the last check of the credential could be made. Nothing is sent until it can.
	verified bool
	// healthy is whether the subscriptions could be checked too.
	healthy bool
}

type subscriptionMeta struct {
	ID json.RawMessage `json:"io.modelcontextprotocol/subscriptionId"`
}

type changeNotice struct {
	URI  string            `json:"uri,omitempty"`
	Meta *subscriptionMeta `json:"_meta,omitempty"`
}

func (x *exchange) newListener(wantsTools bool) *listener {
	return &listener{x: x, wake: make(chan struct{}, 1), wantsTools: wantsTools, tools: digestTools(x.agent), verified: true, healthy: true}
}

func nudge(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

// run keeps the stream open for as long as its client, its credential and the server last.
func (l *listener) run(ctx context.Context) {
	due := time.NewTimer(l.interval())
	defer due.Stop()
	var gathered <-chan time.Time
	for l.x.reply.keepAlive(); l.x.reply.err == nil; {
		var checkDue, updatesDue bool
		if gathered == nil && l.verified && slices.ContainsFunc(l.subscriptions, (*subscription).isChanged) {
			gathered = time.After(debounce)
		}
		select {
		case <-ctx.Done():
			return
		case <-l.wake:
		case <-l.x.settings.replaced:
		case <-due.C:
			checkDue = true
		case <-gathered:
			gathered, updatesDue = nil, true
		}
		if receipts := l.inbox.takeReceipts(); checkDue || len(receipts) > 0 || l.x.settings != l.x.server.current() {
			if errors.Is(l.check(ctx, len(receipts) > 0), errStreamOver) {
				return
			}
			if late := l.x.server.sendReceipts(ctx, receipts); late {
				l.updateAll()
			}
			due.Reset(l.interval())
			l.x.reply.keepAlive()
		}
		if l.verified {
			l.send(updatesDue)
		}
	}
}

func (l *listener) interval() time.Duration {
	if l.healthy {
		return streamInterval
	}
	return outageInterval
}

// check repeats, under the current settings, what opened the stream. An outage is no verdict:
// clients give up after a few refused reconnections, so the stream waits and carries only comments.
func (l *listener) check(ctx context.Context, awaited bool) error {
	err := l.x.readmitStream()
	l.verified, l.healthy = err == nil, false
	if err != nil {
		return err
	}
	if tools := digestTools(l.x.agent); l.wantsTools && tools != l.tools {
		l.tools = tools
		l.x.reply.notify("notifications/tools/list_changed", changeNotice{Meta: l.meta})
	}
	if err = l.follow(ctx, awaited); err != nil {
		return err
	}
	l.healthy = true
	return nil
}

func (x *exchange) readmitStream() error {
	settings := x.server.current()
	if settings == nil {
		return errStreamOver
	}
	before := x.agent
	x.settings = settings
	err := settings.origins.admit(http.Header{}, x.request)
	if err == nil {
		err = x.authenticate()
	}
	if err == nil && x.agent.Principal() != before.Principal() {
		return errStreamOver
	}
	if own := x.session; err == nil && own.id != "" {
		err = x.requireSession()
		x.session = own
	}
	if err == nil {
		return nil
	}
	if x.agent = before; x.explain(err).status != http.StatusServiceUnavailable {
		return errStreamOver
	}
	return err
}

// send writes what others have left for the client.
func (l *listener) send(updatesDue bool) {
	for _, message := range l.inbox.takeMessages() {
		l.x.reply.event(message)
	}
	for _, s := range l.subscriptions {
		if updatesDue && s.changed.Swap(false) {
			l.x.reply.notify("notifications/resources/updated", changeNotice{s.uri, l.meta})
		}
	}
}

// follow brings the subscriptions in line with the session's list, and with the caller's rights.
// awaited means that the request which changed the list has yet to be answered.
func (l *listener) follow(ctx context.Context, awaited bool) error {
	var storeErr error
	if l.x.session.id != "" {
		storeErr = l.adoptStored(ctx, awaited)
	}
	// With LiveQuery silent each renewal would wait its turn, so after one outage the rest only stop.
	var outage error
	for _, s := range l.subscriptions {
		if outage != nil {
			s.stop()
		} else if err := s.renew(ctx, l.x.agent); isOutage(err) {
			outage = err
		}
	}
	return errors.Join(storeErr, outage)
}

// updateAll makes up for a subscription that was answered before it was watched.
func (l *listener) updateAll() {
	for _, s := range l.subscriptions {
		if s.watch != nil {
			s.changed.Store(true)
		}
	}
}

func (l *listener) add(uri string) *subscription {
	s := &subscription{uri: uri, wake: l.wake}
	l.subscriptions = append(l.subscriptions, s)
	l.x.server.subscriptions.Add(1)
	return s
}

func (l *listener) keepOnly(uris []string) {
	l.subscriptions = slices.DeleteFunc(l.subscriptions, func(s *subscription) bool {
		if slices.Contains(uris, s.uri) {
			return false
		}
		s.stop()
		l.x.server.subscriptions.Add(-1)
		return true
	})
}

func (l *listener) close() { l.keepOnly(nil) }

var toolsSeed = maphash.MakeSeed()

func digestTools(a *agent.Agent) uint64 {
	var digest maphash.Hash
	digest.SetSeed(toolsSeed)
	for _, tool := range a.Tools() {
		maphash.WriteComparable(&digest, [2]string{tool.Name, tool.Description})
		for _, arg := range tool.Args {
			maphash.WriteComparable(&digest, [2]string{arg.Name, arg.Description})
		}
	}
	return digest.Sum64()
}
