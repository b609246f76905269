package mcp

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

// A subscription watches one resource for one listener.
type subscription struct {
	uri     string
	wake    chan<- struct{}
	watch   *agent.Watch // nil while not watching
	changed atomic.Bool
	// missed is whether the resource may have changed while nothing watched it.
	missed bool
}

func (s *subscription) isChanged() bool { return s.changed.Load() }

func (s *subscription) start(ctx context.Context, a *agent.Agent, resumed bool) error {
	class, kind, err := parseURI(s.uri)
	if err != nil {
		return err
	}
	if kind.operation == "" {
		return invalidParams("%s cannot be subscribed to. Use parse://<Class>/count or /samples.", names.Quote(s.uri))
	}
	s.watch, err = a.Watch(ctx, agent.WatchRequest{
		Tool:      kind.tool,
		Operation: kind.operation,
		Class:     class,
		Resumed:   resumed,
		Changed: func() {
			s.changed.Store(true)
			wakeUp(s.wake)
		},
	})
	return err
}

// renew puts the subscription under the caller's present rights. One that they no longer allow
// falls silent, and takes up again if they come back.
func (s *subscription) renew(ctx context.Context, a *agent.Agent) (err error) {
	if s.watch == nil {
		err = s.start(ctx, a, true)
	} else {
		err = s.watch.Renew(ctx, a)
	}
	if err != nil {
		s.stop()
		return err
	}
	if s.missed {
		s.missed = false
		s.changed.Store(true)
	}
	return nil
}

func (s *subscription) stop() {
	if s.watch != nil {
		s.watch.Stop()
	}
	s.watch = nil
	s.missed = true
	s.changed.Store(false)
}

func isOutage(err error) bool {
	failure, ok := errors.AsType[*fault.Error](err)
	return ok && (failure.Code == fault.Unavailable || failure.Code == fault.Timeout)
}

// subscribe serves resources/subscribe. The stream that will watch may be on another node, or not
// yet open, so the request watches too: that finds any refusal, LiveQuery's included.
func (x *exchange) subscribe(ctx context.Context, m *message) (result, error) {
	uri, err := x.subscriptionURI(m)
	if err != nil {
		return result{}, err
	}
	trial := subscription{uri: uri}
	if err := trial.start(ctx, x.agent, false); err != nil {
		return result{}, err
	}
	defer trial.stop()
	return result{}, x.editSubscriptions(ctx, func(uris []string) ([]string, error) {
		switch {
		case slices.Contains(uris, uri):
			return uris, nil
		case len(uris) >= x.settings.MaxSubscriptions:
			return nil, x.tooManySubscriptions()
		}
		return append(uris, uri), nil
	})
}

func (x *exchange) unsubscribe(ctx context.Context, m *message) (result, error) {
	uri, err := x.subscriptionURI(m)
	if err != nil {
		return result{}, err
	}
	return result{}, x.editSubscriptions(ctx, func(uris []string) ([]string, error) {
		return slices.DeleteFunc(uris, func(other string) bool { return other == uri }), nil
	})
}

func (x *exchange) subscriptionURI(m *message) (string, error) {
	if !x.agent.CanWatch() {
		return "", unknownMethod(m.method)
	}
	uri, err := stringParam(m.params, "uri")
	if err != nil {
		return "", err
	}
	if _, _, err := parseURI(uri); err != nil {
		return "", err
	}
	if x.session.id == "" {
		return "", invalidParams("Subscriptions belong to a session. Send initialize, and then its %s header.",
			headerSession)
	}
	return uri, nil
}

func (x *exchange) tooManySubscriptions() error {
	return invalidParams("A session can subscribe to %d resources at most (max_subscriptions_per_session). "+
		"Unsubscribe from some first.", x.settings.MaxSubscriptions).at(fault.LimitSubscription)
}
