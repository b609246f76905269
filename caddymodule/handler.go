package caddymodule

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"log/slog"
	"math"
	"net/http"
	"runtime/debug"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.uber.org/zap/exp/zapslog"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/mcp"
	"github.com/parse-mcp/caddy-parse-mcp/internal/store"
	"github.com/parse-mcp/caddy-parse-mcp/retrieval"
)

const (
	modulePath  = "github.com/parse-mcp/caddy-parse-mcp"
	defaultPath = "/mcp"
	defaultName = "default"
)

func init() { caddy.RegisterModule(Handler{}) }

// CaddyModule returns the Caddy module information.
func (Handler) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.handlers.parse_mcp", New: func() caddy.Module { return new(Handler) }}
}

// An endpoint is a Handler as provisioned for one Caddy config.
type endpoint struct {
	// settings has its placeholders resolved. They stay unresolved in the Handler itself, which
	// Caddy's trace log prints.
	settings Handler
	digest   [sha256.Size]byte // of the configuration as written
	server   *caddyhttp.Server
	logger   *slog.Logger
	chunkers map[string]retrieval.Chunker
	app      *agent.App
	agents   []*candidate
	roster   *roster
	redis    *redisSettings // nil without a store

	tools     []*agent.Tool
	prompts   []*agent.Prompt
	telemetry *telemetry

	embedders map[string]retrieval.Embedder
	rerankers map[string]retrieval.Reranker
	vectors   vectors
	signIn    *signIn

	// The roster sets these when the config starts.
	live  *live
	state struct{ store.Store }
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
	e := &endpoint{digest: sha256.Sum256(written)}
	if e.settings, err = h.resolved(); err != nil {
		return err
	}
	if e.redis, err = h.Store.load(&e.settings); err != nil {
		return inOption("store", err)
	}
	e.server, _ = ctx.Value(caddyhttp.ServerCtxKey).(*caddyhttp.Server)
	e.logger = newLogger(ctx).With("handler", cmp.Or(h.Name, defaultName))
	if err := cmp.Or(e.loadModels(ctx), e.loadChunkers(ctx), e.loadGuests(ctx)); err != nil {
		return err
	}
	if e.app, err = agent.NewApp(e.appConfig()); err != nil {
		return err
	}
	h.endpoint = e
	for i := range h.Agents {
		c, err := h.Agents[i].provision(ctx, e.app)
		if err != nil {
			return inOption("agent "+h.Agents[i].Name, err)
		}
		if h.Agents[i].hasIdleTenant(h) {
			e.logger.Warn("this agent's tenant narrows nothing, since no class has a tenant_scope", "agent", h.Agents[i].Name)
		}
		e.agents = append(e.agents, c)
	}
	if e.signIn, err = newSignIn(e); err != nil {
		return err
	}
	if err := enrol(ctx, e); err != nil {
		return err
	}
	return e.provisionVectors(ctx)
}

// Cleanup releases idle connections. Caddy also calls it after a Provision that failed.
func (h *Handler) Cleanup() error {
	if h.endpoint == nil {
		return nil
	}
	if stop := h.endpoint.vectors.close; stop != nil {
		stop()
	}
	return h.endpoint.app.Close()
}

// ServeHTTP serves the endpoint's path and those of its sign-in, and passes any other request on.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	e := h.endpoint
	if e.isReadinessProbe(r) {
		e.serveReadiness(w, r)
		return nil
	}
	signingIn := e.signIn.server.Serves(r.URL.Path)
	if r.URL.Path != e.settings.Path && !signingIn {
		return next.ServeHTTP(w, r)
	}
	if !e.roster.awaitStart(r.Context()) {
		w.Header().Set("Retry-After", "1")
		// Returned as an error, it would put the request's credentials in Caddy's error log.
		http.Error(w, "Caddy is changing its configuration. Try again.", http.StatusServiceUnavailable)
		return nil
	}
	e.live.awaitKey(r.Context())
	if signingIn {
		e.signIn.server.Serve(w, e.signIn.request(r))
		return nil
	}
	e.live.server.ServeHTTP(w, r)
	return nil
}

func (e *endpoint) appConfig() agent.Config {
	s := &e.settings
	config := agent.Config{
		Name:             cmp.Or(s.Name, defaultName),
		ServerURL:        s.ServerURL,
		AppID:            s.AppID,
		MasterKey:        s.MasterKey,
		RESTAPIKey:       s.RESTAPIKey,
		ClientKey:        s.ClientKey,
		MongoURI:         s.MongoURI,
		CollectionPrefix: s.CollectionPrefix,
		LiveQueryURL:     s.LiveQueryURL,
		Policy:           s.Policy,
		Tools:            e.tools,
		Prompts:          e.prompts,
		Rerankers:        e.rerankers,
		Chunkers:         e.chunkers,
		Indexes:          &liveIndexes,
		Profiles:         s.Profiles,
		Embedders:        e.embedders,
		RateLimit:        s.RateLimit.orDefault(),
		MaxResultTokens:  s.MaxResultTokens,
		MaxScanRows:      s.MaxScanRows,
		ScanGuard:        s.RefuseCollscan,
		Limiter:          &e.state,
		Logger:           e.logger,
		Observe:          e.observe,
	}
	config.Hardening, config.CostPerMillionTokens = s.Hardening, s.CostPerMillionTokens
	s.configureWrites(&config)
	if s.CacheTTL != nil {
		const noCaching = -1
		config.CacheTTL = cmp.Or(time.Duration(*s.CacheTTL), noCaching)
	}
	return config
}

func (e *endpoint) wireConfig(secret []byte, hosts []string) *mcp.Config {
	s := &e.settings
	door := &door{agents: e.agents, throttle: e.live.throttle, logger: e.logger}
	return &mcp.Config{
		Authenticate:          e.telemetry.counting(door.admit),
		Challenge:             e.signIn.challenge,
		AskElsewhere:          e.signIn.approver,
		Secret:                secret,
		Version:               version(),
		AllowedOrigins:        s.AllowedOrigins,
		PublicURL:             s.PublicURL,
		SiteHosts:             hosts,
		MaxBodySize:           s.MaxBodySize,
		MaxSessions:           s.MaxSessions,
		MaxSubscriptions:      s.MaxSubscriptionsPerSession,
		Notifications:         s.Notifications,
		MaxStreams:            s.MaxStreams,
		MaxConcurrentCalls:    s.MaxConcurrentCalls,
		OmitStructuredContent: s.StructuredContent != nil && !*s.StructuredContent,
		Logger:                e.logger,
	}
}

// newLogger is like ctx.Slogger, which adds a stack trace to each error logged during a request.
// An outage would fill the log with them.
func newLogger(ctx caddy.Context) *slog.Logger {
	logger := ctx.Logger()
	return slog.New(zapslog.NewHandler(logger.Core(), zapslog.WithName(logger.Name()), zapslog.AddStacktraceAt(math.MaxInt)))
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
