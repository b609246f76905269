package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/livequery"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
	"github.com/parse-mcp/caddy-parse-mcp/internal/bridge"
	"github.com/parse-mcp/caddy-parse-mcp/internal/cache"
	"github.com/parse-mcp/caddy-parse-mcp/internal/files"
	"github.com/parse-mcp/caddy-parse-mcp/internal/journal"
	"github.com/parse-mcp/caddy-parse-mcp/internal/option"
	"github.com/parse-mcp/caddy-parse-mcp/internal/store"
	"github.com/parse-mcp/caddy-parse-mcp/retrieval"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	defaultMaxResultTokens = 20_000
	lookupTimeout          = backend.LookupTimeout
)

// Config describes an App. The zero value of each optional field is a sound default.
type Config struct {
	// Name keeps this App's rate limits apart from those of others that share its Limiter.
	Name string

	// ServerURL and AppID are required.
	ServerURL string
	AppID     string
	// MasterKey reads the schema and roles, and serves callers with [MasterScope].
	MasterKey string
	// One of these client keys is needed if Parse Server is configured with any.
	RESTAPIKey    string
	ClientKey     string
	JavaScriptKey string
	DotNetKey     string

	// MongoURI names the app's database, for direct reads, aggregation, [UserScope] and
	// [RoleScope]. Its user needs only the read role.
	MongoURI string
	// CollectionPrefix is Parse Server's collectionPrefix.
	CollectionPrefix string

	// LiveQueryURL turns [Agent.Watch] on.
	LiveQueryURL string

	Policy  security.Policy
	Tools   []*Tool
	Prompts []*Prompt
	// Profiles names lists of tools. The profile "lean" is built in.
	Profiles map[string][]string

	// Embedders holds, by name, those that the policy's classes name.
	Embedders map[string]retrieval.Embedder
	// Rerankers holds, by name, those that the searchable classes name.
	Rerankers map[string]retrieval.Reranker
	// Chunkers holds a Chunker by searchable class. Default: [retrieval.FixedChunker].
	Chunkers map[string]retrieval.Chunker
	// Indexes, if set, lets an App that replaces this one keep its embedded search indexes.
	Indexes *retrieval.Indexes

	// Allow opens kinds of change. Default: none.
	Allow []Switch
	// RequireApproval lists the tiers whose changes a person must approve first.
	RequireApproval []Tier
	// ApprovalTimeout is how long they have. Default: 5 minutes.
	ApprovalTimeout time.Duration
	// MaxBulkRows is the most rows that one call changes. Default: 10,000.
	MaxBulkRows int
	// UndoWindow is how long a create or an update can be undone. Default: not at all. An App that
	// [NewApp] makes keeps its journal, and its idempotency keys, in memory.
	UndoWindow time.Duration

	// RateLimit applies to each principal. Default: 60 calls a minute.
	RateLimit RateLimit
	// CacheTTL is the longest that a revoked token, role, tenant or class permission can still count.
	// Default: 5 seconds. Negative turns caching off.
	CacheTTL time.Duration
	// MaxResultTokens is where results are cut, at 4 characters a token. Default: 20,000.
	MaxResultTokens int
	// MaxScanRows is the most rows that one call groups by paging through Parse Server. Default: 50,000.
	MaxScanRows int
	// ScanGuard, if set, refuses filters that no index serves. It needs MasterKey or MongoURI.
	ScanGuard *ScanGuard
	// Files, if set, turns on [Call.ReadFile] and uploads.
	Files *Files

	Briefing  Briefing
	Hardening Hardening
	// CostPerMillionTokens, in US dollars, prices the results in events.
	CostPerMillionTokens float64

	// Limiter keeps the rate limits. Default: this process's memory.
	Limiter Limiter
	// Logger gets the causes of failures, which callers are not told. Default: [slog.Default].
	Logger *slog.Logger
	// Observe is called with each event, on the goroutine of the call.
	Observe func(context.Context, Event)
}

// App is one Parse app with its policy and tools. It is safe for concurrent use.
type App struct {
	config  Config
	backend *backend.Backend
	// ownsBackend is false where the Backend is shared, and whoever opened it closes it.
	ownsBackend bool

	// These three are the backend's.
	parse     *parse.Client
	mongo     *mongodb.Client   // nil with no MongoURI
	liveQuery *livequery.Client // nil with no LiveQueryURL

	retriever *retrieval.Retriever // nil with no searchable class
	files     *files.Fetcher       // nil with no Files
	tools     map[string]*Tool
	// declared holds the classes that each of the policy's functions and queries needs, by its name.
	declared   map[string][]string
	identities *cache.Cache[identity]
	grants     *cache.Cache[security.Tenancy]
	// These queue the look-ups that are made for each caller alone.
	impersonations, grantLookUps *cache.Queue
	hasDirectReads               bool
	// stalls holds the one answer of [App.findStall].
	stalls   *cache.Cache[*security.Error]
	canaries *security.Canaries
	warned   warned
	// sifting has a place for each read that a watch has under way.
	sifting chan struct{}

	journal *journal.Journal
	// keyed names the tools whose idempotency_key is ours to act on.
	keyed map[string]bool
	jobs  *jobs
}

func init() {
	bridge.BackendConfig = Config.backendConfig
	bridge.NewApp = newAppOn
	bridge.AppJournal = func(app *App) *journal.Journal { return app.journal }
	bridge.AppRetriever = func(app *App) *retrieval.Retriever { return app.retriever }
}

// NewApp checks a Config and returns its App. It dials nothing.
func NewApp(config Config) (*App, error) {
	config.freeTakenNames()
	if err := config.validate(); err != nil {
		return nil, err
	}
	own, err := backend.Open(config.backendConfig())
	if err != nil {
		return nil, err
	}
	app, err := buildApp(config, own)
	if err != nil {
		own.Close()
		return nil, err
	}
	app.ownsBackend = true
	return app, nil
}

// newAppOn is NewApp on a Backend that the App does not close.
func newAppOn(config Config, shared *backend.Backend) (*App, error) {
	if err := config.validate(); err != nil {
		return nil, err
	}
	return buildApp(config, shared)
}

// buildApp takes a Config that is valid.
func buildApp(config Config, on *backend.Backend) (*App, error) {
	if err := option.CheckDirectReads(&config.Policy, on.Mongo != nil); err != nil {
		return nil, err
	}
	config = config.withDefaults()
	canaries, err := security.NewCanaries(config.Hardening.Canaries, config.Hardening.CanaryRegexps)
	if err != nil {
		return nil, err
	}
	fetcher, err := config.fetcher()
	if err != nil {
		return nil, err
	}
	retriever, err := config.retriever(on)
	if err != nil {
		return nil, err
	}
	var keyed map[string]bool
	config.Tools, keyed = withKeyArgs(config.Tools)
	tools := make(map[string]*Tool, len(config.Tools))
	for _, tool := range config.Tools {
		tools[tool.Name] = tool
	}
	return &App{
		config:     config,
		backend:    on,
		parse:      on.Parse,
		mongo:      on.Mongo,
		liveQuery:  on.LiveQuery,
		files:      fetcher,
		retriever:  retriever,
		tools:      tools,
		declared:   neededClasses(&config.Policy),
		identities: cache.NewRenewing[identity](backend.MaxCallers, config.CacheTTL, backend.QueueTimeout),
		grants:     cache.NewRenewing[security.Tenancy](backend.MaxCallers, config.CacheTTL, backend.QueueTimeout),
		stalls:     cache.New[*security.Error](1, stallTTL, stallTimeout),
		canaries:   canaries,
		sifting:    make(chan struct{}, maxSifting),
		journal:    journal.New(config.UndoWindow),
		keyed:      keyed,
		jobs:       newJobs(),

		impersonations: backend.NewQueue(),
		grantLookUps:   backend.NewQueue(),
		hasDirectReads: hasDirectReads(&config.Policy),
	}, nil
}

func (c Config) validate() error {
	err := option.First(
		option.NotNegative("max_result_tokens", c.MaxResultTokens),
		option.NotNegative("max_scan_rows", c.MaxScanRows),
		option.NotNegative("max_bulk_rows", c.MaxBulkRows),
		option.NotNegative("undo_window", c.UndoWindow),
		option.CheckScanGuard(c.ScanGuard != nil, c.MasterKey != "" || c.MongoURI != ""),
		option.CheckDeclared(&c.Policy, c.MongoURI != ""),
		validateTools(c.Tools),
	)
	if err != nil {
		return err
	}
	return errors.Join(
		c.Policy.Validate(),
		c.RateLimit.validate(),
		validateProfiles(c.Profiles, c.Tools),
		validatePrompts(c.Prompts),
		option.CheckSwitches(c.Allow),
		c.validateApproval(),
		option.CheckEmbedders(&c.Policy, c.embedderNames()),
		c.Hardening.Check(&c.Policy),
		ValidateBriefing(c.Briefing),
	)
}

func (c Config) backendConfig() backend.Config {
	return backend.Config{
		ServerURL:        c.ServerURL,
		AppID:            c.AppID,
		MasterKey:        c.MasterKey,
		RESTAPIKey:       c.RESTAPIKey,
		ClientKey:        c.ClientKey,
		JavaScriptKey:    c.JavaScriptKey,
		DotNetKey:        c.DotNetKey,
		MongoURI:         c.MongoURI,
		CollectionPrefix: c.CollectionPrefix,
		LiveQueryURL:     c.LiveQueryURL,
		SchemaTTL:        c.CacheTTL,
		Logger:           c.Logger,
	}
}

func (c Config) withDefaults() Config {
	c.Name = cmp.Or(c.Name, "default")
	c.RateLimit = cmp.Or(c.RateLimit, defaultRateLimit)
	c.CacheTTL = cmp.Or(c.CacheTTL, backend.DefaultCacheTTL)
	c.ApprovalTimeout = cmp.Or(c.ApprovalTimeout, defaultApprovalTimeout)
	c.MaxResultTokens = cmp.Or(c.MaxResultTokens, defaultMaxResultTokens)
	c.MaxScanRows = cmp.Or(c.MaxScanRows, parse.DefaultMaxScanRows)
	c.MaxBulkRows = cmp.Or(c.MaxBulkRows, defaultMaxBulkRows)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	if c.Limiter == nil {
		c.Limiter = store.NewMemory()
	}
	return c
}

func validateTools(tools []*Tool) error {
	seen := make(map[string]bool, len(tools))
	for _, tool := range tools {
		if err := tool.validate(); err != nil {
			return fmt.Errorf("tool %q: %w", tool.Name, err)
		}
		if seen[tool.Name] {
			return fmt.Errorf("there are two tools named %s", tool.Name)
		}
		seen[tool.Name] = true
	}
	return nil
}

// Close releases idle connections, and interrupts changes that have outlasted their calls. Calls under
// way still finish.
func (app *App) Close() error {
	app.jobs.close()
	app.identities.StopRenewing()
	app.grants.StopRenewing()
	if app.retriever != nil {
		app.retriever.Close()
	}
	if app.files != nil {
		app.files.Close()
	}
	if app.ownsBackend {
		app.backend.Close()
	}
	return nil
}

func (app *App) readsSchema() bool { return app.backend.ReadsSchema() }

// asksParse reports whether a caller's schema and roles come from Parse Server. They do where they
// can, so that reads through it never depend on our own way to the database.
func (app *App) asksParse(scope Scope) bool { return app.parse.HasMasterKey() && !scope.actsAs() }

// schema returns nil, and no error, if this App has no way to read it.
func (app *App) schema(ctx context.Context, scope Scope) (*security.Schema, error) {
	if app.asksParse(scope) {
		return app.backend.ParseSchema(ctx)
	}
	return app.backend.MongoSchema(ctx)
}

// schemaForCall is schema, but lets direct reads go on while Parse Server is down.
func (app *App) schemaForCall(ctx context.Context, scope Scope) (*security.Schema, error) {
	if app.hasDirectReads && app.asksParse(scope) {
		return app.backend.SchemaEvenIfDown(ctx)
	}
	return app.schema(ctx, scope)
}

// forgetSchema makes a change to the schema count at once.
func (app *App) forgetSchema() { app.backend.ForgetSchema() }
