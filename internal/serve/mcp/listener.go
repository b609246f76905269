package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"hash/maphash"
	"net/http"
	"slices"
	"time"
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
// others only set a flag and wake it, so a slow client delays no one.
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
	return &listener{
		x:          x,
		wake:       make(chan struct{}, 1),
		wantsTools: wantsTools,
		tools:      x.digestTools(),
		verified:   true,
		healthy:    true,
	}
}

// wakeUp never blocks: a signal that is already waiting stands for this one too.
func wakeUp(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

// run keeps the stream open for as long as its client, its credential and the server last.
func (l *listener) run(ctx context.Context) {
	due := time.NewTimer(l.interval())
	defer due.Stop()
	var debounced <-chan time.Time
	l.x.reply.keepAlive()
	for l.x.reply.err == nil {
		var checkDue, updatesDue bool
		if debounced == nil && l.verified && slices.ContainsFunc(l.subscriptions, (*subscription).isChanged) {
			debounced = time.After(debounce)
		}
		select {
		case <-ctx.Done():
			return
		case <-l.wake:
		case <-l.x.settings.replaced:
		case <-due.C:
			checkDue = true
		case <-debounced:
			debounced = nil
			updatesDue = true
		}
		receipts := l.inbox.takeReceipts()
		awaited := len(receipts) > 0
		reloaded := l.x.settings != l.x.server.current()
		if checkDue || awaited || reloaded {
			err := l.check(ctx, awaited)
			if errors.Is(err, errStreamOver) {
				return
			}
			late := l.x.server.sendReceipts(ctx, receipts)
			if late {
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

// interval is up to half a second short, so that streams are checked in groups, whose users are looked
// up together.
func (l *listener) interval() time.Duration {
	if l.healthy {
		return time.Until(time.Now().Add(streamInterval).Truncate(time.Second / 2))
	}
	return outageInterval
}

// check repeats, under the current settings, what opened the stream. An outage is no verdict:
// clients give up after a few refused reconnections, so the stream waits and carries only comments.
func (l *listener) check(ctx context.Context, awaited bool) error {
	err := l.x.readmitStream()
	l.verified = err == nil
	l.healthy = false
	if err != nil {
		return err
	}
	if tools := l.x.digestTools(); l.wantsTools && tools != l.tools {
		l.tools = tools
		l.x.reply.notify("notifications/tools/list_changed", changeNotice{Meta: l.meta})
	}
	if err := l.follow(ctx, awaited); err != nil {
		return err
	}
	l.healthy = true
	return nil
}

// readmitStream returns errStreamOver if the stream must close, and any other error in an outage.
func (x *exchange) readmitStream() error {
	settings := x.server.current()
	if settings == nil {
		return errStreamOver
	}
	x.settings = settings
	before := x.agent
	err := x.repeatAdmission()
	if err == nil || errors.Is(err, errStreamOver) {
		return err
	}
	x.agent = before
	// A refusal for load says nothing of the credential, and a reload has every stream checked at once.
	failure := x.explain(err)
	if failure.status != http.StatusServiceUnavailable && failure.limit == "" {
		return errStreamOver
	}
	return err
}

// repeatAdmission checks the origin, the credential and the session again.
func (x *exchange) repeatAdmission() error {
	if err := x.settings.origins.admit(http.Header{}, x.request); err != nil {
		return err
	}
	principal := x.agent.Principal()
	if err := x.authenticate(); err != nil {
		return err
	}
	if x.agent.Principal() != principal {
		return errStreamOver
	}
	if x.session.id == "" {
		return nil
	}
	// A check that fails may clear the session, which the stream still needs after an outage.
	own := x.session
	err := x.requireSession()
	x.session = own
	return err
}

// send writes what others have left for the client.
func (l *listener) send(updatesDue bool) {
	for _, message := range l.inbox.takeMessages() {
		l.x.reply.event(message)
	}
	if !updatesDue {
		return
	}
	for _, s := range l.subscriptions {
		changed := s.changed.Swap(false)
		if changed {
			l.x.reply.notify("notifications/resources/updated", changeNotice{URI: s.uri, Meta: l.meta})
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
			continue
		}
		if err := s.renew(ctx, l.x.agent); isOutage(err) {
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
	var kept []*subscription
	for _, s := range l.subscriptions {
		if slices.Contains(uris, s.uri) {
			kept = append(kept, s)
			continue
		}
		s.stop()
		l.x.server.subscriptions.Add(-1)
	}
	l.subscriptions = kept
}

func (l *listener) close() { l.keepOnly(nil) }

var toolsSeed = maphash.MakeSeed()

// digestTools covers all that tools/list says, since a host checks calls against the schemas that it has kept.
func (x *exchange) digestTools() uint64 {
	var digest maphash.Hash
	digest.SetSeed(toolsSeed)
	for _, tool := range x.agent.Tools() {
		maphash.WriteComparable(&digest, x.settings.toolEntry(x.agent.Listing(tool), false))
	}
	return digest.Sum64()
}
