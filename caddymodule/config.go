package caddymodule

import (
	"encoding/json"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// Handler serves the Model Context Protocol over one Parse app, at one path, and passes other
// requests on.
//
// Addresses, keys and secrets take {env.X} and {file.X}, which are read once, at load.
// One that comes out empty is a load error.
type Handler struct {
	// Path is the endpoint, matched exactly. Default: /mcp.
	Path string `json:"path,omitempty"`

	// Name tells handlers apart in logs. Handlers that have the same name are one endpoint, with
	// one set of rate limits and streams, and must be configured alike. A handler without a name
	// shares nothing.
	Name string `json:"name,omitempty"`

	// ServerURL is where Parse Server's REST API is mounted, such as
	// http://127.0.0.1:1337/parse. Required.
	ServerURL string `json:"server_url,omitempty"`

	// AppID is the app's application id. Required.
	AppID string `json:"app_id,omitempty"`

	// MasterKey reads the schema and users' roles, and serves agents of the master scope.
	// Parse Server's masterKeyIps must list this machine.
	MasterKey string `json:"master_key,omitempty"`

	// RESTAPIKey and ClientKey are for a Parse Server that demands one of them.
	RESTAPIKey string `json:"rest_api_key,omitempty"`
	ClientKey  string `json:"client_key,omitempty"`

	// MongoURI is the app's MongoDB database, as in Parse Server's databaseURI. It allows direct
	// reads, aggregation and the user and role scopes. Its user needs only the read role.
	MongoURI string `json:"mongo_uri,omitempty"`

	// MongoWriteURI is the same database for a user with the readWrite role. It is used only to
	// keep vectors, so that MongoURI can stay read-only. Default: MongoURI.
	MongoWriteURI string `json:"mongo_write_uri,omitempty"`

	// CollectionPrefix is Parse Server's collectionPrefix.
	CollectionPrefix string `json:"collection_prefix,omitempty"`

	// LiveQueryURL is the app's LiveQuery server, such as ws://127.0.0.1:1337/parse. It turns
	// resource subscriptions on.
	LiveQueryURL string `json:"live_query_url,omitempty"`

	// Notifications lets the admin API and [Notify] send messages to listening clients, and lets
	// clients listen on session ids of their own choosing.
	Notifications bool `json:"notifications,omitempty"`

	// Policy is the metadata and rules of each class, which hold for every agent.
	security.Policy

	// RerankersRaw holds each [Reranker] under the name by which searchable classes use it.
	RerankersRaw map[string]json.RawMessage `json:"rerankers,omitempty" caddy:"namespace=http.handlers.parse_mcp.rerankers inline_key=kind"`

	// ChunkersRaw holds, by searchable class, the module that cuts its text into chunks.
	// Default: fixed.
	ChunkersRaw map[string]json.RawMessage `json:"chunkers,omitempty" caddy:"namespace=http.handlers.parse_mcp.chunkers inline_key=kind"`

	// Agents are tried in order, and the first whose auth and match both hold serves the
	// request. At least one is required.
	Agents []Agent `json:"agents,omitempty"`

	// EmbeddersRaw holds each [Embedder] under the name by which classes use it.
	EmbeddersRaw map[string]json.RawMessage `json:"embedders,omitempty" caddy:"namespace=http.handlers.parse_mcp.embedders inline_key=kind"`

	// AllowedLLMEndpoints are the URLs at or below which text may be sent to a model, such as
	// https://api.openai.com/v1. Default: any, with a warning.
	AllowedLLMEndpoints []string `json:"allowed_llm_endpoints,omitempty"`

	// ToolsRaw holds each [ToolProvider], and PromptsRaw each [PromptProvider].
	ToolsRaw   []json.RawMessage `json:"tools,omitempty" caddy:"namespace=http.handlers.parse_mcp.tools inline_key=kind"`
	PromptsRaw []json.RawMessage `json:"prompts,omitempty" caddy:"namespace=http.handlers.parse_mcp.prompts inline_key=kind"`

	// Profiles are named lists of tools, for agents to pick from. "lean" is built in.
	Profiles map[string][]string `json:"profiles,omitempty"`

	// Allow opens kinds of change: write_tools, raw_crud, schema_ops and raw_schema. If it is left
	// out, the variables PARSE_AGENT_ALLOW_WRITE_TOOLS and so on decide. Default: none.
	Allow []string `json:"allow,omitempty"`

	// RequireApproval lists the tiers, of write and admin, whose changes a person must approve.
	RequireApproval []string `json:"require_approval,omitempty"`

	// ApprovalTimeout is how long they have to answer. Default: 300s.
	ApprovalTimeout caddy.Duration `json:"approval_timeout,omitempty"`

	// ApprovalPage lets a Parse user whose client cannot elicit approve in their browser: the call
	// is refused with a link, and runs when it is repeated after their yes.
	ApprovalPage bool `json:"approval_page,omitempty"`

	// RateLimit bounds each principal's tool calls, unless their agent has its own.
	// Default: 60 a minute.
	RateLimit *RateLimit `json:"rate_limit,omitempty"`

	// CacheTTL is the longest that a revoked session token, role or class permission can still
	// count. Zero asks Parse Server every time. Default: 5s.
	CacheTTL *caddy.Duration `json:"cache_ttl,omitempty"`

	// MaxSubscriptionsPerSession caps the resources that one session subscribes to. Default: 100.
	MaxSubscriptionsPerSession int `json:"max_subscriptions_per_session,omitempty"`

	// MaxSessions caps the sessions that have subscriptions, and apart from them the session ids
	// that clients chose. One principal cannot take them all. Default: 10,000.
	MaxSessions int `json:"max_sessions,omitempty"`

	// MaxStreams caps open listening streams. Default: 10,000.
	MaxStreams int `json:"max_streams,omitempty"`

	// MaxConcurrentCalls caps calls under way. Default: 1,000.
	MaxConcurrentCalls int `json:"max_concurrent_calls,omitempty"`

	// MaxBodySize caps a request's body, in bytes. Default: 1 MiB.
	MaxBodySize int64 `json:"max_body_size,omitempty"`

	// MaxResultTokens caps one result, so that it cannot flood a model's context. Default: 20,000.
	MaxResultTokens int `json:"max_result_tokens,omitempty"`

	// MaxScanRows caps the rows that one call groups by paging through Parse Server, which it does
	// where it cannot ask MongoDB. Default: 50,000.
	MaxScanRows int `json:"max_scan_rows,omitempty"`

	// RefuseCollscan, if set, refuses filters that MongoDB would answer by reading a whole
	// collection. It needs MasterKey or MongoURI.
	RefuseCollscan *agent.ScanGuard `json:"refuse_collscan,omitempty"`

	// Hardening is provenance, strict markers and canaries.
	agent.Hardening

	// CostPerMillionTokens is what the model's input costs, in US dollars. It adds est_cost_usd to
	// each call's event.
	CostPerMillionTokens float64 `json:"cost_per_million_tokens,omitempty"`

	// StructuredContent repeats each result as structuredContent. Turn it off for clients that
	// show a model both copies. Default: true.
	StructuredContent *bool `json:"structured_content,omitempty"`

	// AllowedOrigins are the web pages that may call from a browser, such as
	// https://app.example.com. Default: only the site's own.
	AllowedOrigins []string `json:"allowed_origins,omitempty"`

	// PublicURL is the endpoint's address as clients see it. Set it behind another proxy, or
	// where the site names no host. Default: from the hosts that the site names.
	PublicURL string `json:"public_url,omitempty"`

	// Store makes several nodes one server. Default: this process's memory.
	Store *Store `json:"store,omitempty"`

	// Secret signs session ids and sign-in tokens, and has at least 32 characters. Default: a generated key, kept
	// in Store if that is set, and otherwise in Caddy's storage.
	Secret string `json:"secret,omitempty"`

	endpoint *endpoint
}

// Agent says who a kind of caller is, whose rights they have, and how far those are narrowed.
type Agent struct {
	// Name appears in logs and in whoami. Required, and unique in the handler.
	Name string `json:"name,omitempty"`

	// AuthRaw is the [Authenticator] that recognises the caller. Required.
	AuthRaw json.RawMessage `json:"auth,omitempty" caddy:"namespace=http.handlers.parse_mcp.auth inline_key=kind"`

	// MatchRaw is a further condition: any one of these sets of request matchers must hold.
	MatchRaw caddyhttp.RawMatcherSets `json:"match,omitempty" caddy:"namespace=http.matchers"`

	// Scope says whose rights apply. Required, except where the caller signs in as a Parse user:
	// there it is that user's, and must be left out.
	Scope *Scope `json:"scope,omitempty"`

	// Permissions is readonly, write or admin. Default: readonly.
	Permissions string `json:"permissions,omitempty"`

	// Tools narrows the tools, by the names of tools and profiles.
	Tools security.NameFilter `json:"tools,omitzero"`

	// Classes narrows the classes.
	Classes security.NameFilter `json:"classes,omitzero"`

	// Methods narrows the classes' methods, each known as name and as Class.name.
	Methods security.NameFilter `json:"methods,omitzero"`

	// Filters holds a where that is always ANDed in, by class name or under "*" for every class.
	// Placeholders are not allowed in it.
	Filters map[string]json.RawMessage `json:"filters,omitempty"`

	// Tenants opens rows of the classes that have a tenant scope.
	Tenants []Tenant `json:"tenants,omitempty"`

	// TenantRoles makes a tenant of the rest of each of the user's role names that has a prefix.
	// It needs the master key or mongo_uri.
	TenantRoles []agent.TenantRole `json:"tenant_roles,omitempty"`

	// Principal names the owner of sessions and rate limits, and takes request placeholders. If
	// it comes out empty, the request is refused. Default: this agent and the caller's identity.
	Principal string `json:"principal,omitempty"`

	// Label marks the agent's calls in the log, and takes request placeholders.
	Label string `json:"label,omitempty"`

	// EmbedBudget caps the query tokens that each tenant's searches send to embedders in an hour,
	// or each principal's where no tenant applies. The admin tier is exempt. Default: no cap.
	EmbedBudget int `json:"embed_budget,omitempty"`

	// RateLimit replaces the handler's.
	RateLimit *RateLimit `json:"rate_limit,omitempty"`
}

// Scope says whose rights apply in Parse Server.
type Scope struct {
	// Kind is master, public (a client that is not signed in), session, impersonate, user or
	// role. Impersonate needs the handler's master_key, and the last two its mongo_uri.
	Kind string `json:"kind"`

	// Value is the session token, the user's id or the role's name. It takes request placeholders.
	// If it comes out empty, the request is refused.
	Value string `json:"value,omitempty"`

	// Mint lets impersonate create a session, for an hour, where the user has none.
	Mint bool `json:"mint,omitempty"`
}

// Tenant opens the rows of one tenant, or of all.
type Tenant struct {
	// Value is what the class's tenant column must hold, and takes request placeholders.
	// If it comes out empty, it opens nothing.
	Value string `json:"value,omitempty"`

	// Bypass, in place of a value, opens the rows of every tenant.
	Bypass bool `json:"bypass,omitempty"`

	// Classes limits the grant to these classes. Grants that name no class then stop counting
	// for them. Default: every class.
	Classes []string `json:"classes,omitempty"`
}

// RateLimit allows so many calls in any one window, or is off.
type RateLimit struct {
	Calls  int            `json:"calls,omitempty"`
	Window caddy.Duration `json:"window,omitempty"`
	Off    bool           `json:"off,omitempty"`
}

func (l *RateLimit) orDefault() agent.RateLimit {
	if l == nil {
		return agent.RateLimit{}
	}
	return agent.RateLimit{Calls: l.Calls, Window: time.Duration(l.Window), Off: l.Off}
}
