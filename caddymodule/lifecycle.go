package caddymodule

import (
	"context"
	"fmt"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyevents"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/endpoint"
)

const lifecycleID = "parse_mcp"

func init() { caddy.RegisterModule(new(lifecycle)) }

// lifecycle is the Caddy app that takes the handlers of one config through Caddy's lifecycle, as
// one [endpoint.Group]. It has no options: the first handler loads it.
//
//	Provision  handlers are added; "caddy validate" stops here
//	Start      the Group starts; the config can still be rejected
//	started    the Group is activated
//	stopping   if Caddy is exiting, streams end, or it would wait for them forever
//	Cleanup    the Group is released
type lifecycle struct {
	ctx      caddy.Context
	events   *caddyevents.App
	metrics  *metrics
	group    *endpoint.Group
	handlers []*Handler
}

// CaddyModule returns the Caddy module information.
func (*lifecycle) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: lifecycleID, New: func() caddy.Module { return new(lifecycle) }}
}

// Provision subscribes to Caddy's lifecycle.
func (l *lifecycle) Provision(ctx caddy.Context) (err error) {
	l.ctx = ctx
	l.group = endpoint.NewGroup(ctx)
	l.events, err = loadApp[*caddyevents.App](ctx, "events")
	if err != nil {
		return err
	}
	l.metrics, err = newMetrics(ctx.GetMetricsRegistry())
	if err != nil {
		return err
	}
	if err := l.events.On("started", l); err != nil {
		return err
	}
	return l.events.On("stopping", l)
}

func (l *lifecycle) add(h *Handler) error {
	if err := l.group.Add(h.endpoint); err != nil {
		return err
	}
	l.handlers = append(l.handlers, h)
	return nil
}

// Start locates the handlers, since the routes that say where they are were incomplete until here.
func (l *lifecycle) Start() error {
	locations := map[*endpoint.Endpoint]endpoint.Location{}
	for _, h := range l.handlers {
		locations[h.endpoint] = h.locate()
	}
	if err := l.group.Start(l.ctx.Storage(), locations); err != nil {
		return err
	}
	return l.metrics.watchLoad(l.handlers)
}

// Handle acts on the started and stopping events.
func (l *lifecycle) Handle(_ context.Context, event caddy.Event) error {
	switch {
	case event.Origin() != nil: // some module's event of the same name
	case event.Name() == "started":
		l.group.Activate()
	case caddy.Exiting():
		for _, server := range l.group.Servers() {
			time.AfterFunc(l.shutdownDelay(), server.Close)
		}
	}
	return nil
}

// shutdownDelay is how long Caddy goes on serving, so that a load balancer can learn that it is stopping.
func (l *lifecycle) shutdownDelay() time.Duration {
	app, _ := l.ctx.AppIfConfigured("http") // without one there is no delay
	if app, ok := app.(*caddyhttp.App); ok {
		return time.Duration(app.ShutdownDelay)
	}
	return 0
}

// Stop does nothing: Caddy skips it for some rejected configs, and never skips Cleanup.
func (*lifecycle) Stop() error { return nil }

// Cleanup releases what Start acquired.
func (l *lifecycle) Cleanup() error {
	return l.group.Release()
}

func loadApp[T any](ctx caddy.Context, id string) (app T, err error) {
	loaded, err := ctx.App(id)
	if err != nil {
		return app, err
	}
	app, ok := loaded.(T)
	if !ok {
		return app, fmt.Errorf("the %s app is a %T", id, loaded)
	}
	return app, nil
}

var (
	_ caddy.App           = (*lifecycle)(nil)
	_ caddy.Provisioner   = (*lifecycle)(nil)
	_ caddy.CleanerUpper  = (*lifecycle)(nil)
	_ caddyevents.Handler = (*lifecycle)(nil)
)
