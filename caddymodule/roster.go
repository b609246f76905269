package caddymodule

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyevents"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/mcp"
)

const rosterID = "parse_mcp"

func init() { caddy.RegisterModule(new(roster)) }

// The roster is the Caddy app that knows every endpoint of one config, and takes them through
// Caddy's lifecycle together. It has no options: the first handler loads it.
//
//	Provision  endpoints enrol; "caddy validate" stops here
//	Start      they take hold of live state and the signing key; the config can still be rejected
//	started    their policy replaces the previous config's
//	stopping   if Caddy is exiting, streams end, or it would wait for them forever
//	Cleanup    they let go
type roster struct {
	ctx       caddy.Context
	endpoints []*endpoint
	leases    []lease
	started   chan struct{}
	metrics   *metrics
}

// A lease is one config's hold on some live state.
type lease struct {
	live   *live
	config *mcp.Config
}

// CaddyModule returns the Caddy module information.
func (*roster) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: rosterID, New: func() caddy.Module { return new(roster) }}
}

// Provision subscribes to Caddy's lifecycle.
func (ro *roster) Provision(ctx caddy.Context) error {
	ro.ctx, ro.started = ctx, make(chan struct{})
	events, err := loadApp[*caddyevents.App](ctx, "events")
	if err != nil {
		return err
	}
	ro.metrics, err = newMetrics(ctx.GetMetricsRegistry())
	return errors.Join(err, events.On("started", ro), events.On("stopping", ro))
}

func enrol(ctx caddy.Context, e *endpoint) (err error) {
	if e.roster, err = loadApp[*roster](ctx, rosterID); err != nil {
		return err
	}
	for _, other := range e.roster.endpoints {
		if name := e.settings.Name; name != "" && name == other.settings.Name && e.digest != other.digest {
			return fmt.Errorf("two handlers with different settings have the name %q: rename one", name)
		}
		if e.redis != nil && other.redis != nil && e.redis.digest == other.redis.digest && e.digest != other.digest {
			return errors.New("two handlers with different settings have the same store, app_id and path: give each a name")
		}
	}
	e.roster.endpoints = append(e.roster.endpoints, e)
	e.telemetry, err = newTelemetry(ctx, cmp.Or(e.settings.Name, defaultName), e.roster.metrics)
	return err
}

// Start gives each endpoint its live state. Only now are the routes complete that say where it is.
func (ro *roster) Start() error {
	keys := signingKeys{storage: ro.ctx.Storage()}
	for key, site := range sitesOf(ro.endpoints) {
		first := site.endpoints[0]
		secret, err := keys.forHandler(ro.ctx, &first.settings)
		if err != nil {
			return err
		}
		state, err := acquireLive(key, first.redis)
		if err != nil {
			return err
		}
		for _, e := range site.endpoints {
			e.live, e.state.Store = state, state.store
			e.signIn.start(ro.ctx, e, secret, site.hosts)
		}
		ro.leases = append(ro.leases, lease{state, first.wireConfig(secret, site.hosts)})
	}
	return ro.watchLoad()
}

// Handle acts on the started and stopping events.
func (ro *roster) Handle(_ context.Context, event caddy.Event) error {
	switch {
	case event.Origin() != nil: // some module's event of the same name
	case event.Name() == "started":
		for _, l := range ro.leases {
			l.live.adopt(l.config)
		}
		close(ro.started)
	case caddy.Exiting():
		for _, l := range ro.leases {
			time.AfterFunc(ro.shutdownDelay(), l.live.server.Close)
		}
	}
	return nil
}

// shutdownDelay is how long Caddy goes on serving, so that a load balancer can learn that it is stopping.
func (ro *roster) shutdownDelay() time.Duration {
	app, _ := ro.ctx.AppIfConfigured("http") // without one there is no delay
	if app, ok := app.(*caddyhttp.App); ok {
		return time.Duration(app.ShutdownDelay)
	}
	return 0
}

// awaitStart holds a request that came in after the listeners opened but before Caddy accepted
// the config, so that new routes never meet old policy. It reports whether the config started.
func (ro *roster) awaitStart(request context.Context) bool {
	select {
	case <-ro.started:
		return true
	default:
	}
	select {
	case <-ro.started:
		return true
	case <-ro.ctx.Done():
	case <-request.Done():
	}
	return false
}

// Stop does nothing: Caddy skips it for some rejected configs, and never skips Cleanup.
func (*roster) Stop() error { return nil }

// Cleanup releases what Start acquired.
func (ro *roster) Cleanup() (err error) {
	for _, l := range slices.Backward(ro.leases) {
		err = errors.Join(err, l.live.release(l.config))
	}
	ro.leases = nil
	return err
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
	_ caddy.App           = (*roster)(nil)
	_ caddy.Provisioner   = (*roster)(nil)
	_ caddy.CleanerUpper  = (*roster)(nil)
	_ caddyevents.Handler = (*roster)(nil)
)
