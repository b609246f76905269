package mcp

import (
	"context"
	"crypto/rand"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/deadline"
)

const (
	methodListen = "subscriptions/listen"
	// listenBytes is what the body of an ordinary subscriptions/listen takes.
	listenBytes = 16 << 10
	// lastWriteGrace is how long a stream that is over may still be writing.
	lastWriteGrace = time.Second
)

// stream serves GET: a session's stream for messages that belong to no request.
func (x *exchange) stream() error {
	if err := x.claim(); err != nil {
		return err
	}
	if err := x.requireSession(); err != nil {
		return err
	}
	if !x.reply.accepts.stream {
		return refusal(http.StatusNotAcceptable, "GET opens an event stream, so Accept must list text/event-stream.")
	}
	return x.asStream(func(ctx context.Context, end func()) error {
		ctx, done, err := x.server.activity.track(ctx, x.session.id, "")
		if err != nil {
			return err
		}
		defer done()
		l := x.newListener(true)
		defer l.close()
		l.inbox = inbox{id: rand.Text(), wake: l.wake, end: end}
		stop, err := x.server.openInbox(ctx, x.session.id, &l.inbox)
		if err != nil {
			return err
		}
		defer stop()
		err = l.follow(ctx, false)
		l.healthy = err == nil // if not, the listener tries again
		l.run(ctx)
		return nil
	})
}

// asStream runs serve in one of the slots for streams. Its context ends with the request, with
// the server, or when it calls end.
func (x *exchange) asStream(serve func(ctx context.Context, end func()) error) error {
	if err := x.ticket.StartStream(x.ownerLimit(x.settings.MaxStreams, x.settings.choseStreams)); err != nil {
		return err
	}
	ctx, end := context.WithCancel(x.request.Context())
	defer end()
	stopFollowingServer := context.AfterFunc(x.server.running, end)
	defer stopFollowingServer()
	stopInterrupting := interruptWrites(ctx, x.reply.w)
	defer stopInterrupting()
	return serve(ctx, end)
}

// interruptWrites fails a write that is still blocked shortly after ctx ends, so that a client
// which has stopped reading holds up neither a slot nor Caddy's exit. The caller must call stop.
func interruptWrites(ctx context.Context, w http.ResponseWriter) (stop func()) {
	finished, idle := make(chan struct{}), make(chan struct{})
	cancel := context.AfterFunc(ctx, func() {
		defer close(idle)
		select {
		case <-finished:
		case <-time.After(lastWriteGrace):
			_ = deadline.Control(w).SetWriteDeadline(time.Now())
		}
	})
	return func() {
		close(finished)
		neverRan := cancel()
		if !neverRan {
			<-idle
		}
	}
}

// postListen serves subscriptions/listen, which is a stream for as long as it is a call.
func (x *exchange) postListen(m *message) error {
	if !x.reply.accepts.stream {
		return refusal(http.StatusNotAcceptable,
			"%s opens an event stream, so Accept must list text/event-stream.", methodListen)
	}
	return x.asStream(func(ctx context.Context, _ func()) error {
		// The cap on streams bounds what an ordinary one takes, so only a large body goes on counting.
		x.ticket.Refund(requestBytes + listenBytes)
		x.request = x.request.WithContext(ctx)
		x.answer(m)
		return nil
	})
}

// A listenFilter is the notifications that a client asks for, or those that it will get.
type listenFilter struct {
	Tools bool     `json:"toolsListChanged,omitempty"`
	URIs  []string `json:"resourceSubscriptions,omitempty"`
}

// listen acknowledges those of the requested notifications that the server can send, and sends
// them. One refused resource fails the request, since only an error can say why.
func (x *exchange) listen(ctx context.Context, m *message) (result, error) {
	filter, err := x.readListenFilter(m.params)
	if err != nil {
		return result{}, err
	}
	l := x.newListener(filter.Tools)
	defer l.close()
	l.meta = &subscriptionMeta{[]byte(m.id)}
	for i, uri := range filter.URIs {
		// The request is one call to the rate limit, however many resources it names.
		alreadyCounted := i > 0
		added := l.add(uri)
		if err := added.start(ctx, x.agent, alreadyCounted); err != nil {
			return result{}, err
		}
	}
	x.reply.notify("notifications/subscriptions/acknowledged", struct {
		Notifications listenFilter      `json:"notifications"`
		Meta          *subscriptionMeta `json:"_meta"`
	}{filter, l.meta})
	if filter.Tools || len(filter.URIs) > 0 {
		l.run(ctx)
	}
	return result{meta: l.meta}, nil
}

func (x *exchange) readListenFilter(params gjson.Result) (listenFilter, error) {
	var wanted, tools, resources gjson.Result
	if err := pick(params, []string{"notifications"}, &wanted); err != nil {
		return listenFilter{}, err
	}
	if !wanted.IsObject() {
		return listenFilter{}, invalidParams(`%s needs "notifications", an object.`, methodListen)
	}
	if err := pick(wanted, []string{"toolsListChanged", "resourceSubscriptions"}, &tools, &resources); err != nil {
		return listenFilter{}, err
	}
	if !resources.IsArray() && resources.Type != gjson.Null {
		return listenFilter{}, invalidParams(`"resourceSubscriptions" must be a list of URIs.`)
	}
	uris := map[string]bool{}
	if x.agent.CanWatch() && resources.IsArray() {
		for _, uri := range resources.ForEach {
			uris[uri.String()] = true
			if len(uris) > x.settings.MaxSubscriptions {
				break
			}
		}
	}
	if len(uris) > x.settings.MaxSubscriptions {
		return listenFilter{}, x.tooManySubscriptions()
	}
	return listenFilter{Tools: tools.Type == gjson.True, URIs: slices.Sorted(maps.Keys(uris))}, nil
}
