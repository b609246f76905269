// Package livequery tells when rows change, through Parse Server's LiveQuery. Its events are
// signals only: LiveQuery strips fewer fields than REST does, so no row from here may reach a caller.
package livequery

import (
	"context"
	"errors"
	"log/slog"
	"net/url"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	// overlap is how long a subscription outlasts the start of its successor.
	overlap = time.Second
)

// Config names a LiveQuery server and its keys.
type Config struct {
	URL           string
	AppID         string
	MasterKey     string
	ClientKey     string
	RESTAPIKey    string
	JavaScriptKey string
	DotNetKey     string
	Logger        *slog.Logger
}

// Client holds a socket only while it has subscriptions. It is safe for concurrent use.
type Client struct {
	// A master socket sees every row whatever token a subscription carries, so users get their own.
	user, master *socket
}

// New returns a Client. It dials nothing.
func New(config Config) (*Client, error) {
	if err := CheckURL(config.URL); err != nil {
		return nil, errors.New("live_query_url " + err.Error())
	}
	// A token on connect would widen every subscription of the socket, so none is ever put there.
	asUser := connectFrame{
		Op:            "connect",
		AppID:         config.AppID,
		ClientKey:     config.ClientKey,
		RESTAPIKey:    config.RESTAPIKey,
		JavaScriptKey: config.JavaScriptKey,
		DotNetKey:     config.DotNetKey,
	}
	// With no other key beside it, a master key that LiveQuery does not list is refused, not ignored.
	asMaster := connectFrame{Op: "connect", AppID: config.AppID, MasterKey: config.MasterKey}
	return &Client{user: newSocket(config, asUser), master: newSocket(config, asMaster)}, nil
}

// CheckURL reports what is wrong with a LiveQuery address.
func CheckURL(address string) error {
	parsed, err := url.Parse(address)
	if err != nil || !isWebSocket(parsed.Scheme) || parsed.Host == "" || parsed.User != nil {
		return errors.New("must be a ws:// or wss:// address, such as ws://127.0.0.1:1337/parse")
	}
	return nil
}

func isWebSocket(scheme string) bool { return scheme == "ws" || scheme == "wss" }

// Event is a change, with the row after it, before it, or both. With neither, it stands for
// whatever happened while the connection was down.
type Event struct{ After, Before security.Row }

// Within reports whether the event may have changed what a View shows.
func (e Event) Within(view *security.View) bool {
	if e == (Event{}) {
		return true
	}
	shows := func(row security.Row) bool { return row != "" && view.Admits(row) }
	return shows(e.After) || shows(e.Before)
}

// Subscription is one listener's share of a LiveQuery subscription.
type Subscription struct {
	socket *socket
	shared *shared
	handle func(Event)
}

// Subscribe calls handle for each event of a query until the Subscription is closed. It returns once
// LiveQuery has accepted or refused. Equal queries share one LiveQuery subscription. All events
// of a socket are handled on one goroutine, so handle must not block.
func (c *Client) Subscribe(ctx context.Context, q Query, handle func(Event)) (*Subscription, error) {
	s := &Subscription{socket: c.user, handle: handle}
	if q.master {
		s.socket = c.master
	}
	s.socket.join(q, s)
	select {
	case <-s.shared.settled:
		if s.shared.refusal == nil {
			return s, nil
		}
		s.Close()
		return nil, s.shared.refusal
	case <-ctx.Done():
		s.Close()
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			return nil, fault.LiveQuery.Outage(errors.New("livequery: no answer to a subscription"))
		}
		return nil, ctx.Err()
	}
}

// Close ends the subscription. An event under way may still be handled.
func (s *Subscription) Close() { s.socket.leave(s) }

// Retire is Close for a Subscription that an equal one has replaced. It still handles what only it
// can know of: events that were on their way, and a gap that began before the other did.
func (s *Subscription) Retire() {
	time.AfterFunc(overlap, func() {
		if inGap := s.socket.leave(s); inGap {
			s.handle(Event{})
		}
	})
}
