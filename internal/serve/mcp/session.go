package mcp

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/store"
)

const (
	endedKeyPrefix = "mcp:v1:ended:"
	endingsPool    = "mcp:v1:endings"

	// endedMemory is how long the store remembers a DELETE. After it, the id again works for
	// its owner, who could as well have started a new session.
	endedMemory = 24 * time.Hour
	// maxEndings is the most that the store remembers, and maxOwnEndings and maxPersonalEndings the
	// most that it does for one principal.
	maxEndings         = 100_000
	maxOwnEndings      = 50_000
	maxPersonalEndings = 500
)

// resumeSession takes up the session that the request names, if it names one. With ownerOnly
// it checks that the session is no one else's, and then serves the request without it.
func (x *exchange) resumeSession(ownerOnly bool) error {
	id := x.request.Header.Get(headerSession)
	if id == "" {
		return nil
	}
	if x.isChosen(id) {
		s, err := x.resumeChosen(id)
		if !ownerOnly {
			x.session = s
		}
		return err
	}
	s, err := x.settings.signer.open(id, x.agent.Principal())
	switch {
	case errors.Is(err, errForeignSession):
		return foreignSession()
	case ownerOnly:
		return nil
	case err != nil:
		return x.sessionOver()
	}
	_, ended, err := x.server.store.Get(x.request.Context(), endedKeyPrefix+id)
	if err != nil {
		return storeOutage(err)
	}
	if ended {
		return x.sessionOver()
	}
	x.session = s
	return nil
}

func foreignSession() error {
	return refusal(http.StatusForbidden,
		"This session belongs to another caller. Initialize without %s to start your own.", headerSession)
}

func (x *exchange) sessionOver() error {
	// Given an error with the request's id, the Go client would fail the call and keep the session.
	x.refusalID = ""
	return refusal(http.StatusNotFound, "This session is unknown or has ended. Send initialize to start a new one.")
}

// requireSession is for GET and DELETE, which mean nothing without one.
func (x *exchange) requireSession() error {
	if err := x.resumeSession(isStateless(x.version)); err != nil {
		return err
	}
	if x.session.id == "" && !isStateless(x.version) && x.isChosen(x.request.Header.Get(headerSession)) {
		return x.sessionOver()
	}
	if x.session.id == "" {
		x.reply.w.Header().Set("Allow", "POST, OPTIONS")
		return refusal(http.StatusMethodNotAllowed,
			"%s needs the %s header from initialize. "+
				"This endpoint speaks MCP over Streamable HTTP: send JSON-RPC with POST.",
			x.request.Method, headerSession)
	}
	return x.checkVersion()
}

// endSession serves DELETE: it marks the session as ended, and stops its calls, streams and subscriptions.
func (x *exchange) endSession() error {
	if err := x.requireSession(); err != nil {
		return err
	}
	ctx := x.request.Context()
	end := x.markEnded
	if x.isChosen(x.session.id) {
		end = x.releaseClaim
	}
	if err := end(ctx); err != nil {
		return err
	}
	if err := x.server.activity.publish(ctx, signal{Kind: signalEnd, Session: x.session.id}); err != nil {
		return err
	}
	if err := x.forgetSubscriptions(ctx); err != nil {
		return err
	}
	x.reply.w.WriteHeader(http.StatusNoContent)
	return nil
}

func (x *exchange) markEnded(ctx context.Context) error {
	shared := x.server.store
	quota := store.Quota{Pool: endingsPool, Limit: maxEndings, Owner: x.agent.Principal(), OwnerLimit: maxOwnEndings}
	if x.owner.IsPerson {
		quota.OwnerLimit = maxPersonalEndings
	}
	wait, err := quota.Spend(ctx, shared, endedMemory)
	if err != nil {
		return storeOutage(err)
	}
	if wait > 0 {
		return fault.LimitEndings.Refusal(wait, "This caller has ended too many sessions in a day. "+
			"An unused session costs nothing, so it can be left to expire.")
	}
	if err := shared.Set(ctx, endedKeyPrefix+x.session.id, nil, endedMemory); err != nil {
		return storeOutage(err)
	}
	return nil
}

// releaseSession frees the session's slot in a quota.
func (x *exchange) releaseSession(ctx context.Context, quota store.Quota) error {
	if err := quota.Release(ctx, x.server.store, x.session.id); err != nil {
		return storeOutage(err)
	}
	return nil
}

// cancelRequest serves notifications/cancelled. Request ids are unique only within a session,
// so without one it names nothing.
func (x *exchange) cancelRequest(m *message) error {
	var id gjson.Result
	if err := pick(m.params, []string{"requestId"}, &id); err != nil {
		return err
	}
	if x.session.id == "" || !isID(id) {
		return nil
	}
	cancellation := signal{Kind: signalCancel, Session: x.session.id, Request: canonicalID(id.Raw)}
	return x.server.activity.publish(x.request.Context(), cancellation)
}
