package embedding

import (
	"context"
	"crypto/rand"
	"log/slog"
	"sync"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/ctxtime"
	"github.com/parse-mcp/caddy-parse-mcp/internal/store"
)

const (
	// leaseTTL lets another node take over from a dead one well within ten seconds.
	leaseTTL      = 6 * time.Second
	leaseInterval = time.Second
)

// whileLeading runs work whenever this caller alone holds the lease, until the context ends. The
// lease saves money, not rows: every write is safe beside another.
func whileLeading(
	ctx context.Context, shared store.Store, lease string, logger *slog.Logger, work func(context.Context),
) {
	holder := rand.Text()
	var stop func() // nil unless leading
	var renewed time.Time
	warned := false
	for ctx.Err() == nil {
		asked := time.Now()
		attempt, cancel := context.WithTimeout(ctx, leaseInterval)
		held, err := shared.Hold(attempt, lease, holder, 1, leaseTTL)
		cancel()
		if err != nil && !warned && ctx.Err() == nil {
			logger.Warn("keep_fresh cannot reach the store, and pauses until it can", "cause", err.Error())
		}
		warned = err != nil
		if held {
			renewed = asked
		}
		// While the store is silent, the lease stands until it is about to expire.
		lost := !held && (err == nil || time.Since(renewed) > leaseTTL-2*leaseInterval)
		switch {
		case held && stop == nil:
			stop = start(ctx, work)
		case lost && stop != nil:
			stop()
			stop = nil
		}
		_ = ctxtime.Sleep(ctx, leaseInterval) // The loop sees that ctx has ended.
	}
	if stop != nil {
		stop()
	}
	releasing, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaseInterval)
	defer cancel()
	// A lease that cannot be given up expires.
	_ = shared.Release(releasing, lease, holder)
}

// start runs work in the background. stop returns once it has ended.
func start(ctx context.Context, work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { work(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}
