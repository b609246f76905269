package caddymodule

import (
	"context"
	"errors"
	"log/slog"
	"net/http"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

// The door is the agent factory: it finds the agent that serves a request.
type door struct {
	agents   []*candidate
	throttle *throttle
	logger   *slog.Logger
}

// admit tries the agents in order. Once one's auth and match hold, its answer is final: what goes
// wrong after that must not hand the caller to a later agent, which may be a wider one.
func (d *door) admit(r *http.Request) (*agent.Agent, error) {
	var tokenRefusal error // why the request's own session token did not count
	for _, c := range d.agents {
		id, ok, err := c.recognise(r)
		if err != nil {
			failure := fault.AsError(err)
			if failure.Code == fault.Unavailable && failure.Cause != nil && r.Context().Err() == nil {
				d.logger.Error("a credential could not be checked", "agent", c.name, "cause", failure.Cause.Error())
			}
			return nil, failure
		}
		if !ok || id.sessionToken != "" && tokenRefusal != nil {
			continue
		}
		caller, claimedToken, ok := c.caller(r, id)
		if !ok {
			d.logger.Warn("refused a caller whose principal or scope came out empty", "agent", c.name)
			return nil, agent.ErrUnauthenticated
		}
		admitted, err := d.admitAs(r, c, caller, claimedToken)
		if id.sessionToken == "" || !isRefusal(err) {
			return admitted, err
		}
		tokenRefusal = err
	}
	if tokenRefusal != nil {
		return nil, tokenRefusal
	}
	// A request with no credential is how a client learns that it needs one, and is no failure.
	if hasCredential(r) {
		return nil, d.throttle.fail(r, d.logger)
	}
	return nil, agent.ErrUnauthenticated
}

func (d *door) admitAs(r *http.Request, c *candidate, caller agent.Caller, claimedToken string) (admitted *agent.Agent, err error) {
	if claimedToken == "" {
		admitted, err = c.factory.Admit(r.Context(), caller)
		if errors.Is(err, agent.ErrUnauthenticated) && c.scope == scopeSession {
			d.logger.Error("Parse Server does not know the session token in this agent's scope: replace it", "agent", c.name)
		}
		return admitted, err
	}
	err = d.throttle.try(r, claimedToken, d.logger, func(ctx context.Context) (err error) {
		admitted, err = c.factory.Admit(ctx, caller)
		return err
	})
	return admitted, err
}

func isRefusal(err error) bool {
	return errors.Is(err, agent.ErrUnauthenticated) || errors.Is(err, errThrottled)
}
