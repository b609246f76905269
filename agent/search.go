package agent

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend"
	"github.com/parse-mcp/caddy-parse-mcp/internal/bridge"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/search"
	"github.com/parse-mcp/caddy-parse-mcp/internal/tokens"
	"github.com/parse-mcp/caddy-parse-mcp/retrieval"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const embedBudgetWindow = time.Hour

var newRetriever = bridge.NewRetriever.(func(retrieval.Config, *backend.Backend) (*retrieval.Retriever, error))

func (app *App) anyClass(has func(security.ClassPolicy) bool) bool { return app.config.anyClass(has) }

func (c *Config) anyClass(has func(security.ClassPolicy) bool) bool {
	for _, class := range c.Policy.Classes {
		if has(class) {
			return true
		}
	}
	return false
}

func isSearchable(class security.ClassPolicy) bool  { return class.Searchable != nil }
func hasTextSearch(class security.ClassPolicy) bool { return class.TextSearch != nil }

// embedderNames leaves out a name that has no Embedder behind it.
func (c Config) embedderNames() []string {
	var defined []string
	for _, name := range slices.Sorted(maps.Keys(c.Embedders)) {
		if c.Embedders[name] != nil {
			defined = append(defined, name)
		}
	}
	return defined
}

// retriever returns nil if no class can be searched.
func (c *Config) retriever(on *backend.Backend) (*retrieval.Retriever, error) {
	if !c.anyClass(isSearchable) && !c.anyClass(hasTextSearch) {
		return nil, nil
	}
	if on.Mongo == nil {
		return nil, errors.New("searchable and text_search need mongo_uri")
	}
	config := retrieval.Config{
		Policy:    &c.Policy,
		Embedders: c.Embedders,
		Rerankers: c.Rerankers,
		Chunkers:  c.Chunkers,
		Indexes:   c.Indexes,
		Logger:    c.Logger,
	}
	return newRetriever(config, on)
}

func errNothingSearchable() error {
	return security.Errorf(security.InvalidArgument, "No class is set up for semantic search.")
}

// Retrieve searches a class by meaning, for a tool with [NeedsSearch]. Below the admin tier, scores
// are rounded and the query counts against the embed budget.
func (c *Call) Retrieve(ctx context.Context, query retrieval.Query) (*retrieval.Result, error) {
	if c.agent.app.retriever == nil {
		return nil, errNothingSearchable()
	}
	access, err := c.Access(ctx)
	if err != nil {
		return nil, err
	}
	// The Retriever refuses a class that has no View, in its own words.
	if view, refusal := access.View(query.Class, security.Find); refusal == nil {
		if err := c.checkWrittenPaths(ctx, view, query.Filters...); err != nil {
			return nil, err
		}
	}
	if c.agent.tier() != Admin {
		query.RoundScores = true
		query.BeforeEmbed = func(view *security.View) error { return c.agent.spendEmbedding(ctx, view, query.Text) }
	}
	return c.agent.app.retriever.Retrieve(c.searching(ctx), access, query)
}

// searching gives a search the caller's way to Parse Server, which the Retriever's methods do not take.
func (c *Call) searching(ctx context.Context) context.Context {
	return search.WithCaller(ctx, search.Caller{Rows: callRows{call: c}, MaxScanRows: c.MaxScanRows()})
}

// spendEmbedding charges the first of the caller's tenants that has room or, with none, the caller.
func (a *Agent) spendEmbedding(ctx context.Context, view *security.View, query string) error {
	definition := &a.factory.definition
	config := &a.app.config
	budget := definition.EmbedBudget
	cost := tokens.In(len(query))
	if budget == 0 {
		return nil
	}
	if cost > budget {
		return security.Errorf(security.InvalidArgument,
			"The query takes %d tokens, and the budget for an hour is %d. Shorten it.", cost, budget)
	}
	payers := []string{a.owner}
	if _, tenants := view.TenantScope(); len(tenants) > 0 {
		payers = nil
		for _, tenant := range tenants {
			payers = append(payers, "tenant:"+tenant)
		}
	}
	soonest := embedBudgetWindow
	for _, payer := range payers {
		key := "embed:" + config.Name + ":" + strconv.Quote(definition.Name) + ":" + payer
		retryAfter, err := config.Limiter.Spend(ctx, key, cost, budget, embedBudgetWindow)
		if err != nil {
			return fault.RateLimiter.Outage(err)
		}
		if retryAfter <= 0 {
			return nil
		}
		soonest = min(soonest, retryAfter)
	}
	return fault.LimitEmbedBudget.Refusal(soonest,
		"Over the search budget of %d tokens an hour. Try again in %.0f seconds.", budget, soonest.Seconds())
}
