package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/livequery"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
	"github.com/parse-mcp/caddy-parse-mcp/internal/cache"
	"github.com/parse-mcp/caddy-parse-mcp/internal/store"
	"github.com/parse-mcp/caddy-parse-mcp/retrieval"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	defaultCacheTTL        = 5 * time.Second
	defaultMaxResultTokens = 20_000
	defaultMaxScanRows     = 50_000
	// lookupTimeout is under the timeout of every tool that needs a look-up, so that a silent
	// Parse Server is reported as such.
	lookupTimeout       = 8 * time.Second
	maxCachedIdentities = 20_000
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
	// RESTAPIKey or ClientKey is needed if Parse Server is configured with one.
	RESTAPIKey string
	ClientKey  string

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

	// RateLimit applies to each principal. Default: 60 calls a minute.
	RateLimit RateLimit
	// CacheTTL is the longest that a revoked token, role or class permission can still count.
	// Default: 5 seconds. Negative turns caching off.
	CacheTTL time.Duration
	// MaxResultTokens is where lists of rows are cut, at 4 characters a token. Default: 20,000.
	MaxResultTokens int
	// MaxScanRows is the most rows that one call groups by paging through Parse Server. Default: 50,000.
	MaxScanRows int
	// ScanGuard, if set, refuses filters that no index serves. It needs MasterKey or MongoURI.
	ScanGuard *ScanGuard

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
	config     Config
	parse      *parse.Client
	mongo      *mongodb.Client      // nil with no MongoURI
	liveQuery  *livequery.Client    // nil with no LiveQueryURL
	retriever  *retrieval.Retriever // nil with no searchable class
	tools      map[string]*Tool
	schemas    *cache.Cache[*security.Schema]
	identities *cache.Cache[identity]
	canaries   *security.Canaries
	warned     warned
}

// NewApp checks a Config and returns its App. It dials nothing.
func NewApp(config Config) (*App, error) {
	if config.MaxResultTokens < 0 {
		return nil, errors.New("max_result_tokens must be positive")
	}
	if config.MaxScanRows < 0 {
		return nil, errors.New("max_scan_rows must be positive")
	}
	if config.ScanGuard != nil && config.MasterKey == "" && config.MongoURI == "" {
		return nil, errors.New("refuse_collscan needs master_key or mongo_uri, to ask for a query's plan")
	}
	tools, err := indexTools(config.Tools)
	if err != nil {
		return nil, err
	}
	err = errors.Join(config.Policy.Validate(), config.RateLimit.validate(), validateProfiles(config.Profiles, config.Tools), validatePrompts(config.Prompts),
		validateSwitches(config.Allow), config.validateApproval(), config.validateEmbedders(), config.Hardening.Check(&config.Policy))
	if err != nil {
		return nil, err
	}
	client, err := parse.New(parse.Config{
		ServerURL: config.ServerURL, AppID: config.AppID,
		MasterKey: config.MasterKey, RESTAPIKey: config.RESTAPIKey, ClientKey: config.ClientKey,
	})
	if err != nil {
		return nil, err
	}
	mongo, err := config.mongoClient()
	if err != nil {
		return nil, err
	}
	config = config.withDefaults()
	liveQuery, err := config.liveQueryClient()
	if err != nil {
		return nil, err
	}
	retriever, err := config.retriever()
	if err != nil {
		return nil, err
	}
	canaries, _ := security.NewCanaries(config.Hardening.Canaries, config.Hardening.CanaryRegexps) // checked above
	config.warnOfCutText()
	return &App{
		canaries:   canaries,
		retriever:  retriever,
		liveQuery:  liveQuery,
		config:     config,
		parse:      client,
		mongo:      mongo,
		tools:      tools,
		schemas:    cache.New[*security.Schema](2, config.CacheTTL, lookupTimeout),
		identities: cache.New[identity](maxCachedIdentities, config.CacheTTL, lookupTimeout),
	}, nil
}

func (c Config) mongoClient() (*mongodb.Client, error) {
	if c.MongoURI != "" {
		return mongodb.New(mongodb.Config{URI: c.MongoURI, CollectionPrefix: c.CollectionPrefix})
	}
	direct := c.Policy.Reads == security.ReadsDirect
	for _, class := range c.Policy.Classes {
		direct = direct || class.Reads == security.ReadsDirect
	}
	if direct {
		return nil, errors.New("reads direct needs mongo_uri")
	}
	return nil, nil
}

func (c Config) liveQueryClient() (*livequery.Client, error) {
	if c.LiveQueryURL == "" {
		return nil, nil
	}
	return livequery.New(livequery.Config{
		URL: c.LiveQueryURL, AppID: c.AppID, MasterKey: c.MasterKey, ClientKey: c.ClientKey, RESTAPIKey: c.RESTAPIKey, Logger: c.Logger,
	})
}

func (c Config) withDefaults() Config {
	c.Name = cmp.Or(c.Name, "default")
	c.RateLimit = cmp.Or(c.RateLimit, defaultRateLimit)
	c.CacheTTL = cmp.Or(c.CacheTTL, defaultCacheTTL)
	c.ApprovalTimeout = cmp.Or(c.ApprovalTimeout, defaultApprovalTimeout)
	c.MaxResultTokens = cmp.Or(c.MaxResultTokens, defaultMaxResultTokens)
	c.MaxScanRows = cmp.Or(c.MaxScanRows, defaultMaxScanRows)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	if c.Limiter == nil {
		c.Limiter = store.NewMemory()
	}
	return c
}

func indexTools(tools []*Tool) (map[string]*Tool, error) {
	byName := make(map[string]*Tool, len(tools))
	for _, tool := range tools {
		if err := tool.validate(); err != nil {
			return nil, fmt.Errorf("tool %q: %w", tool.Name, err)
		}
		if byName[tool.Name] != nil {
			return nil, fmt.Errorf("there are two tools named %s", tool.Name)
		}
		byName[tool.Name] = tool
	}
	return byName, nil
}

// Close releases idle connections. Calls under way still finish.
func (app *App) Close() error {
	app.parse.Close()
	if app.retriever != nil {
		app.retriever.Close()
	}
	if app.mongo != nil {
		app.mongo.Close()
	}
	return nil
}

func (app *App) readsSchema() bool { return app.parse.HasMasterKey() || app.mongo != nil }

// asksParse reports whether a caller's schema and roles come from Parse Server. They do where they
// can, so that reads through it never depend on our own way to the database.
func (app *App) asksParse(scope Scope) bool { return app.parse.HasMasterKey() && !scope.actsAs() }

// schema returns nil, and no error, if this App has no way to read it.
func (app *App) schema(ctx context.Context, scope Scope) (*security.Schema, error) {
	switch {
	case app.asksParse(scope):
		return app.schemas.Get(ctx, fromParse, app.parse.Schema)
	case app.mongo != nil:
		return app.schemas.Get(ctx, fromMongo, app.mongo.Schema)
	}
	return nil, nil
}

// The keys of the cached schemas.
const fromParse, fromMongo = "parse", "mongodb"

// forgetSchema makes a change to the schema count at once.
func (app *App) forgetSchema() {
	app.schemas.Forget(fromParse)
	app.schemas.Forget(fromMongo)
}
