package endpoint

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend"
	"github.com/parse-mcp/caddy-parse-mcp/internal/option"
	"github.com/parse-mcp/caddy-parse-mcp/internal/quietlog"
	"github.com/parse-mcp/caddy-parse-mcp/internal/search/embedding"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/admit"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/assemble"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/downloads"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/mcp"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/node"
	"github.com/parse-mcp/caddy-parse-mcp/internal/store"
)

// noCaching is how [agent.Config] spells a CacheTTL of zero, which there means the default.
const noCaching = -1

// An Endpoint is everything that a [Spec] describes, built once. It serves when a [Group] has
// started it. Until then the commands can use it, and its rate limits are its own.
type Endpoint struct {
	// Spec has its defaults filled in.
	Spec Spec
	// Backend has the only clients of Parse Server and MongoDB. App, sign-in and Jobs share them.
	Backend *backend.Backend
	App     *agent.App
	// Rules are the Spec's, each with its Factory.
	Rules []*admit.Rule
	// Jobs keeps the vectors. It is nil without MongoDB.
	Jobs *embedding.Jobs
	// Redis is nil without a store.
	Redis *store.RedisConfig

	storeDigest [sha256.Size]byte // of all that is in Redis
	signIn      *signIn
	downloads   *downloads.Server // nil until a Group starts the endpoint
	silenced    atomic.Bool

	// limiter lets App, which is built first, spend from the store that a Group gives it later.
	limiter struct{ agent.Limiter }
	group   *Group
	state   *node.State
}

// Build validates a Spec and assembles its Endpoint. It dials nothing and changes nothing that is
// running, since the configuration may yet be rejected.
func Build(spec Spec) (*Endpoint, error) {
	if spec.Draft != nil {
		return nil, errors.New("a draft cannot be built, since its secrets are unread")
	}
	if err := spec.Validate(); err != nil {
		return nil, err
	}
	e := &Endpoint{Spec: spec}
	e.completeSpec()
	if err := e.assemble(); err != nil {
		return nil, errors.Join(err, e.Close())
	}
	return e, nil
}

// completeSpec fills in the defaults, and the parts that the endpoint supplies itself.
func (e *Endpoint) completeSpec() {
	s := &e.Spec
	s.Path = cmp.Or(s.Path, defaultPath)
	s.App.Name = s.Label()
	s.App.CacheTTL = s.cacheTTL()
	if s.App.CacheTTL == 0 {
		s.App.CacheTTL = noCaching
	}
	s.App.Indexes = &node.Indexes
	e.limiter.Limiter = store.NewMemory()
	s.App.Limiter = &e.limiter
	logger := cmp.Or(s.App.Logger, slog.Default())
	s.App.Logger = slog.New(silenceable{Handler: quietlog.New(logger.Handler()), silenced: &e.silenced})

	s.warnOfOpenDestinations()
	s.App.Embedders = containEmbedders(s.App.Embedders)

	written := s.Wire.AllowedOrigins
	s.Wire.AllowedOrigins = nil
	for _, text := range written {
		origin, _ := mcp.ParseOrigin(text) // validated
		s.Wire.AllowedOrigins = append(s.Wire.AllowedOrigins, origin)
	}
}

func (s *Spec) cacheTTL() time.Duration {
	if s.CacheTTL == nil {
		return backend.DefaultCacheTTL
	}
	return *s.CacheTTL
}

func (e *Endpoint) assemble() error {
	if err := e.loadStore(); err != nil {
		return option.In("store", err)
	}
	if err := e.openBackend(); err != nil {
		return err
	}
	app, err := assemble.App(e.Spec.App, e.Backend)
	if err != nil {
		return err
	}
	e.App = app
	e.signIn = newSignIn(&e.Spec, e.Backend.Parse, pageAgents{e})
	for i := range e.Spec.Rules {
		if err := e.addRule(e.Spec.Rules[i]); err != nil {
			return option.In("agent "+e.Spec.Rules[i].Name, err)
		}
	}
	if e.Backend.Mongo != nil {
		e.Jobs = embedding.NewJobs(embedding.JobsConfig{
			Reader:    e.Backend.Mongo,
			Writer:    e.Backend.MongoWriter,
			Policy:    &e.Spec.App.Policy,
			Embedders: e.Spec.App.Embedders,
		})
	}
	return nil
}

func (e *Endpoint) openBackend() error {
	config := assemble.BackendConfig(e.Spec.App)
	config.MongoWriteURI = e.Spec.MongoWriteURI
	opened, err := backend.Open(config)
	if errors.Is(err, backend.ErrOtherDatabase) {
		return option.In("mongo_write_uri", backend.ErrOtherDatabase)
	}
	e.Backend = opened
	return err
}

func (e *Endpoint) addRule(rule admit.Rule) error {
	factory, err := e.App.Define(rule.Definition)
	if err != nil {
		return err
	}
	rule.Factory = factory
	if rule.Auth.Login != nil {
		rule.Auth.Authenticate = e.signIn.authenticate
	}
	if e.Spec.hasIdleTenant(&rule) {
		e.logger().Warn("this agent's tenant narrows nothing, since no class has a tenant_scope", "agent", rule.Name)
	}
	e.Rules = append(e.Rules, &rule)
	return nil
}

// Close ends the work in the background and releases idle connections. Calls under way still finish.
func (e *Endpoint) Close() error {
	e.Jobs.Close()
	var err error
	if e.App != nil {
		err = e.App.Close()
	}
	if e.Backend != nil {
		e.Backend.Close()
	}
	return err
}

func (e *Endpoint) logger() *slog.Logger { return e.Spec.App.Logger }

// Silence discards what the endpoint logs from here on. It is for a command that reports by itself.
func (e *Endpoint) Silence() { e.silenced.Store(true) }

// silenceable is a log handler that can be turned off after loggers have been derived from it.
type silenceable struct {
	slog.Handler
	silenced *atomic.Bool
}

func (h silenceable) Enabled(ctx context.Context, level slog.Level) bool {
	return !h.silenced.Load() && h.Handler.Enabled(ctx, level)
}

func (h silenceable) WithAttrs(attrs []slog.Attr) slog.Handler {
	return silenceable{Handler: h.Handler.WithAttrs(attrs), silenced: h.silenced}
}

func (h silenceable) WithGroup(name string) slog.Handler {
	return silenceable{Handler: h.Handler.WithGroup(name), silenced: h.silenced}
}
