package mcp

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	"github.com/tidwall/gjson"
)

// streamInterval is how often an open stream gets a comment and has its credential checked.
const streamInterval = 15 * time.Second

// stream serves GET: a session's stream for messages that belong to no request.
func (x *exchange) stream() error {
	if err := x.requireSession(); err != nil {
		return err
	}
	if !x.reply.accepts.stream {
		return refusal(http.StatusNotAcceptable, "GET opens an event stream, so Accept must list text/event-stream.")
	}
	if !x.server.streams.enter(x.settings.MaxStreams) {
		return busy("The server is at max_streams. Try again shortly.")
	}
	defer x.server.streams.leave()
	ctx, done, err := x.server.activity.track(x.request.Context(), x.session.id, "")
	if err != nil {
		return err
	}
	defer done()
	x.hold(ctx)
	return nil
}

// hold keeps a stream open for as long as its client, its credential and the server last.
func (x *exchange) hold(ctx context.Context) {
	ticker := time.NewTicker(streamInterval)
	defer ticker.Stop()
	for x.reply.keepAlive(); x.reply.err == nil; x.reply.keepAlive() {
		select {
		case <-ctx.Done():
			return
		case <-x.server.closed:
			return
		case <-ticker.C:
			if !x.mayStayOpen() {
				return
			}
		}
	}
}

// mayStayOpen repeats, under the current settings, the checks that opened a stream. An outage
// is no verdict: clients give up after a few refused reconnections, and meanwhile the stream
// carries only comments.
func (x *exchange) mayStayOpen() bool {
	if x.settings = x.server.current(); x.settings == nil {
		return false
	}
	err := x.settings.origins.admit(http.Header{}, x.request)
	if err == nil {
		err = x.authenticate()
	}
	if err == nil {
		err = x.resumeSession(false)
	}
	return err == nil || x.explain(err).status == http.StatusServiceUnavailable
}

type subscriptionMeta struct {
	ID json.RawMessage `json:"io.modelcontextprotocol/subscriptionId"`
}

// listen serves subscriptions/listen. The server acknowledges those of the requested
// notifications that it can send, which is none, so the subscription is over at once.
func (x *exchange) listen(_ context.Context, m *message) (result, error) {
	var wanted gjson.Result
	if err := pick(m.params, []string{"notifications"}, &wanted); err != nil {
		return result{}, err
	}
	if !wanted.IsObject() {
		return result{}, invalidParams(`subscriptions/listen needs "notifications", an object.`)
	}
	meta := subscriptionMeta{json.RawMessage(m.id)}
	x.reply.notify("notifications/subscriptions/acknowledged", struct {
		Notifications struct{}         `json:"notifications"`
		Meta          subscriptionMeta `json:"_meta"`
	}{Meta: meta})
	return result{meta: meta}, nil
}
