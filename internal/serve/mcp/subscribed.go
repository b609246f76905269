package mcp

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/store"
)

// A session's subscriptions are a list of URIs in the store, so that any node can change it, and
// the node with the session's stream can follow it.
const (
	subscribedKeyPrefix = "mcp:v1:subscribed:"
	subscribersPool     = "mcp:v1:subscribers"

	// abandonedAfter is how long subscriptions outlast their last stream.
	abandonedAfter = 5 * time.Minute
	renewInterval  = time.Minute
)

// A URI has no space. An empty list is kept as an empty value, unlike one that the store has lost.
func encodeURIs(uris []string) []byte { return append([]byte{}, strings.Join(uris, " ")...) }

// storedURIs returns the session's list, and the value that it came from: nil if there is none.
func (x *exchange) storedURIs(ctx context.Context) (uris []string, stored []byte, err error) {
	value, found, err := x.server.store.Get(ctx, subscribedKeyPrefix+x.session.id)
	if err != nil {
		return nil, nil, storeOutage(err)
	}
	if found {
		stored = append([]byte{}, value...)
	}
	return strings.Fields(string(value)), stored, nil
}

func (x *exchange) subscriberQuota() store.Quota {
	return x.sessionQuota(subscribersPool)
}

// editSubscriptions changes the session's list, and returns once its stream follows the new one.
func (x *exchange) editSubscriptions(ctx context.Context, edit func([]string) ([]string, error)) error {
	for {
		uris, stored, err := x.storedURIs(ctx)
		if err != nil {
			return err
		}
		uris, err = edit(uris)
		if err != nil {
			return err
		}
		if stored == nil && len(uris) == 0 {
			return nil
		}
		swapped, err := x.storeURIs(ctx, stored, uris)
		if err != nil {
			return err
		}
		if swapped {
			return x.server.awaitStream(ctx, x.session.id)
		}
	}
}

// storeURIs reports false if someone else has changed the list since it was read.
func (x *exchange) storeURIs(ctx context.Context, stored []byte, uris []string) (bool, error) {
	if len(uris) > 0 {
		held, err := x.subscriberQuota().Hold(ctx, x.server.store, x.session.id, abandonedAfter)
		if err != nil {
			return false, storeOutage(err)
		}
		if !held {
			return false, busy("The server is at max_sessions, or you hold as many of them as one caller may. " +
				"End a session, or try again later.").at(fault.LimitSessions)
		}
	}
	// An open stream puts back a list that the store has lost.
	ctx = store.Expendable(ctx)
	swapped, err := x.server.store.Swap(ctx, subscribedKeyPrefix+x.session.id, stored, encodeURIs(uris), abandonedAfter)
	if err != nil {
		return false, storeOutage(err)
	}
	if swapped && len(uris) == 0 {
		err = x.releaseSession(ctx, x.subscriberQuota())
	}
	return swapped, err
}

func (x *exchange) forgetSubscriptions(ctx context.Context) error {
	_, stored, err := x.storedURIs(ctx)
	if err != nil || stored == nil {
		return err
	}
	if _, err := x.server.store.Swap(ctx, subscribedKeyPrefix+x.session.id, stored, nil, 0); err != nil {
		return storeOutage(err)
	}
	return x.releaseSession(ctx, x.subscriberQuota())
}

// adoptStored makes the listener's subscriptions those of its session, and keeps them from expiring.
func (l *listener) adoptStored(ctx context.Context, awaited bool) error {
	uris, stored, err := l.x.storedURIs(ctx)
	if err != nil {
		return err
	}
	if stored == nil { // none yet, or the store restarted empty
		for _, s := range l.subscriptions {
			uris = append(uris, s.uri)
		}
	}
	l.keepOnly(uris)
	for _, uri := range uris {
		if !slices.ContainsFunc(l.subscriptions, func(s *subscription) bool { return s.uri == uri }) {
			added := l.add(uri)
			added.missed = !awaited
		}
	}
	if stored != nil && time.Since(l.renewed) < renewInterval {
		return nil
	}
	l.renewed = time.Now()
	if len(uris) > 0 {
		_, err = l.x.storeURIs(ctx, stored, uris)
	}
	return err
}
