package agent

import (
	"context"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/option"
)

// RateLimit bounds the calls of one principal, across its sessions. The zero RateLimit stands
// for the default.
type RateLimit struct {
	Calls  int
	Window time.Duration
	Off    bool
}

var defaultRateLimit = RateLimit{Calls: 60, Window: time.Minute}

func (r RateLimit) validate() error {
	if r == (RateLimit{}) {
		return nil
	}
	return option.CheckRateLimit(r.Calls, r.Window, r.Off)
}

// Limiter keeps budgets over sliding windows.
type Limiter interface {
	// Spend takes cost from the key's budget of limit for each window. A positive retryAfter
	// means that it was refused, and nothing was spent.
	Spend(ctx context.Context, key string, cost, limit int, window time.Duration) (retryAfter time.Duration, err error)
}

func (a *Agent) spendCall(ctx context.Context) error {
	limit := a.factory.rateLimit
	if limit.Off {
		return nil
	}
	key := "calls:" + a.app.config.Name + ":" + a.owner
	retryAfter, err := a.app.config.Limiter.Spend(ctx, key, 1, limit.Calls, limit.Window)
	if err != nil {
		return fault.RateLimiter.Outage(err)
	}
	if retryAfter > 0 {
		return fault.LimitRate.Refusal(retryAfter, "Over the limit of %d calls in %s. Try again in %.1f seconds.",
			limit.Calls, limit.Window, retryAfter.Seconds())
	}
	return nil
}
