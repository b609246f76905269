package caddymodule

import (
	"crypto/sha256"
	"encoding/json"
	"log/slog"
	"math"
	"net/http"
	"runtime/debug"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.uber.org/zap/exp/zapslog"

	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/endpoint"
)

const modulePath = "github.com/parse-mcp/caddy-parse-mcp"

func init() { caddy.RegisterModule(Handler{}) }

// CaddyModule returns the Caddy module information.
func (Handler) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.handlers.parse_mcp", New: func() caddy.Module { return new(Handler) }}
}

// check returns the first mistake that shows without the environment. Both the Caddyfile and
// Provision call it, so that JSON is held to the same rules.
func (h *Handler) check() error {
	draft, err := h.spec(&reader{draft: true})
	if err != nil {
		return err
	}
	return draft.Validate()
}

// Provision checks the configuration and builds the agents. It dials nothing and changes nothing
// that is running, since Caddy may yet reject the config.
func (h *Handler) Provision(ctx caddy.Context) error {
	if err := h.check(); err != nil {
		return err
	}
	written, err := json.Marshal(h) //nolint:gosec // only its digest is kept
	if err != nil {
		return err
	}
	// Secrets are read into the Spec alone, since Caddy's trace log prints the Handler.
	spec, err := h.spec(new(reader))
	if err != nil {
		return err
	}
	if err := h.loadGuests(ctx, &spec); err != nil {
		return err
	}
	app, err := loadApp[*lifecycle](ctx, lifecycleID)
	if err != nil {
		return err
	}
	h.server, _ = ctx.Value(caddyhttp.ServerCtxKey).(*caddyhttp.Server)
	h.telemetry = newTelemetry(ctx, spec.Label(), app)

	spec.Digest = sha256.Sum256(written)
	spec.App.Logger = newLogger(ctx).With("handler", spec.Label())
	spec.App.Observe = h.observe
	spec.Wire.Refused = h.telemetry.countLoadRefusal
	spec.Host = endpoint.Host{
		ClientIP:        clientIP,
		RequestedPath:   requestedPath,
		ShuttingDown:    isShuttingDown,
		AdmissionFailed: h.telemetry.countAdmissionFailure,
	}
	h.endpoint, err = endpoint.Build(spec)
	if err != nil {
		return err
	}
	return app.add(h)
}

// Cleanup releases idle connections. Caddy also calls it after a Provision that failed.
func (h *Handler) Cleanup() error {
	if h.endpoint == nil {
		return nil
	}
	return h.endpoint.Close()
}

// ServeHTTP serves the endpoint's path and those of its sign-in, and passes any other request on.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	if !h.endpoint.Serves(r) {
		return h.passOn(w, r, next)
	}
	// The endpoint writes its own refusals. Returned as errors, they would put the request's
	// credentials in Caddy's error log.
	h.endpoint.ServeHTTP(w, r)
	return nil
}

func requestedPath(r *http.Request) string {
	if original, ok := r.Context().Value(caddyhttp.OriginalRequestCtxKey).(http.Request); ok {
		return original.URL.Path
	}
	return r.URL.Path
}

// newLogger is like ctx.Slogger, which adds a stack trace to each error logged during a request.
// An outage would fill the log with them.
func newLogger(ctx caddy.Context) *slog.Logger {
	logger := ctx.Logger()
	noStackTraces := zapslog.AddStacktraceAt(math.MaxInt)
	return slog.New(zapslog.NewHandler(logger.Core(), zapslog.WithName(logger.Name()), noStackTraces))
}

// release is set by the linker, in the builds of "make dist".
var release string

// version returns this module's version, whether it is the main module or one that xcaddy added.
func version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range append([]*debug.Module{&info.Main}, info.Deps...) {
			if module.Path == modulePath && module.Version != "" {
				return module.Version
			}
		}
	}
	return "(devel)"
}

var (
	_ caddy.Provisioner           = (*Handler)(nil)
	_ caddy.CleanerUpper          = (*Handler)(nil)
	_ caddyhttp.MiddlewareHandler = (*Handler)(nil)
)
