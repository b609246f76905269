package caddymodule

import (
	"encoding/json"
	"os"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/agent/prompts"
	"github.com/parse-mcp/caddy-parse-mcp/agent/tools"
	"github.com/parse-mcp/caddy-parse-mcp/internal/option"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/endpoint"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/mcp"
	"github.com/parse-mcp/caddy-parse-mcp/retrieval"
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

	// Name tells handlers apart in logs and metrics. Handlers with the same name are one endpoint, and
	// must be configured alike. Default: default, which shares nothing.
	Name string `json:"name,omitempty"`

	// Title is the server's name as hosts show it. Default: parse_mcp.
	Title string `json:"title,omitempty"`

	// Briefing is the instructions, the time zone and the form of object arguments.
	agent.Briefing

	// ServerURL is where Parse Server's REST API is mounted, such as
	// http://127.0.0.1:1337/parse. Required.
	ServerURL string `json:"server_url,omitempty"`

	// AppID is the app's application id. Required.
	AppID string `json:"app_id,omitempty"`

	// MasterKey reads the schema and roles, finds triggers, and serves the master scope.
	MasterKey string `json:"master_key,omitempty"`

	// RESTAPIKey is Parse Server's restAPIKey. If it has client keys, any one is enough.
	RESTAPIKey string `json:"rest_api_key,omitempty"`

	// ClientKey is Parse Server's clientKey.
	ClientKey string `json:"client_key,omitempty"`

	// JavaScriptKey is Parse Server's javascriptKey.
	JavaScriptKey string `json:"javascript_key,omitempty"`

	// DotNetKey is Parse Server's dotNetKey.
	DotNetKey string `json:"dotnet_key,omitempty"`

	// MongoURI is Parse Server's databaseURI, for direct reads, pipelines, search, and the user and role
	// scopes. Its user needs only the read role.
	MongoURI string `json:"mongo_uri,omitempty"`

	// MongoWriteURI is the same database with the readWrite role, used only to store vectors. Default:
	// mongo_uri.
	MongoWriteURI string `json:"mongo_write_uri,omitempty"`

	// CollectionPrefix is Parse Server's collectionPrefix.
	CollectionPrefix string `json:"collection_prefix,omitempty"`

	// LiveQueryURL is the app's LiveQuery server, as ws:// or wss://. It turns subscriptions on.
	LiveQueryURL string `json:"live_query_url,omitempty"`

	// Notifications lets your application send messages to listening clients, and lets clients choose
	// their session ids.
	Notifications bool `json:"notifications,omitempty"`

	// Policy is the metadata and rules of each class, which hold for every agent.
	security.Policy

	// RerankersRaw names each [Reranker], a model that reorders what a search found.
	RerankersRaw map[string]json.RawMessage `json:"rerankers,omitempty" caddy:"namespace=http.handlers.parse_mcp.rerankers inline_key=kind"`

	// ChunkersRaw cuts a found row's text into passages: fixed, sentences or a plugin's kind. The
	// handler's JSON holds these by class. Default: fixed.
	ChunkersRaw map[string]json.RawMessage `json:"chunkers,omitempty" caddy:"namespace=http.handlers.parse_mcp.chunkers inline_key=kind"`

	// Agents defines the kinds of caller. At least one is required.
	Agents []Agent `json:"agents,omitempty"`

	// EmbeddersRaw names each [Embedder], a model that turns text into vectors.
	EmbeddersRaw map[string]json.RawMessage `json:"embedders,omitempty" caddy:"namespace=http.handlers.parse_mcp.embedders inline_key=kind"`

	// AllowedLLMEndpoints are the URLs at or below which text may be sent to a model. Default: any, with
	// a warning.
	AllowedLLMEndpoints []string `json:"allowed_llm_endpoints,omitempty"`

	// ToolsRaw adds the tools of a plugin's [ToolProvider].
	ToolsRaw []json.RawMessage `json:"tools,omitempty" caddy:"namespace=http.handlers.parse_mcp.tools inline_key=kind"`

	// PromptsRaw adds the prompts of a plugin's [PromptProvider].
	PromptsRaw []json.RawMessage `json:"prompts,omitempty" caddy:"namespace=http.handlers.parse_mcp.prompts inline_key=kind"`

	// Profiles names lists of tools, for agents to pick from. "lean" is built in.
	Profiles map[string][]string `json:"profiles,omitempty"`

	// Allow opens kinds of change: write_tools, raw_crud, "bulk", schema_ops and raw_schema. Default:
	// those whose variable, such as PARSE_AGENT_ALLOW_WRITE_TOOLS, is true, 1, yes or on.
	Allow []string `json:"allow,omitempty"`

	// RequireApproval lists the tiers whose changes a person must approve: write, admin or both.
	RequireApproval []string `json:"require_approval,omitempty"`

	// ApprovalTimeout is how long a person has to approve. Default: 300s.
	ApprovalTimeout caddy.Duration `json:"approval_timeout,omitempty"`

	// ApprovalPage lets a Parse user approve in their browser if their client cannot ask them.
	ApprovalPage bool `json:"approval_page,omitempty"`

	// ApprovalPageAlways uses that page with every client. It needs approval_page.
	ApprovalPageAlways bool `json:"approval_page_always,omitempty"`

	// MaxBulkRows caps the rows that one call changes. Default: 10,000.
	MaxBulkRows int `json:"max_bulk_rows,omitempty"`

	// UndoWindow is how long a create or an update can be undone. Default: no undo.
	UndoWindow caddy.Duration `json:"undo_window,omitempty"`

	// RateLimit bounds each principal's tool calls and resource reads. Default: 60 a minute.
	RateLimit *RateLimit `json:"rate_limit,omitempty"`

	// CacheTTL is the longest that a revoked session token, role or class permission can still
	// count. Zero asks Parse Server every time. Default: 5s.
	CacheTTL *caddy.Duration `json:"cache_ttl,omitempty"`

	// MaxSubscriptionsPerSession caps the resources that one session subscribes to. Default: 100.
	MaxSubscriptionsPerSession int `json:"max_subscriptions_per_session,omitempty"`

	// MaxSessions caps the sessions that have subscriptions, and separately the session ids that clients
	// chose. Default: 10,000.
	MaxSessions int `json:"max_sessions,omitempty"`

	// MaxStreams caps open listening streams. Default: 10,000.
	MaxStreams int `json:"max_streams,omitempty"`

	// MaxConcurrentCalls caps calls under way. Default: 1,000.
	MaxConcurrentCalls int `json:"max_concurrent_calls,omitempty"`

	// MaxCallMemory caps the bytes that all calls under way hold. Default: 64 MiB, or if more, 16 times
	// max_body_size or 64 KiB for each of max_concurrent_calls.
	MaxCallMemory int64 `json:"max_call_memory,omitempty"`

	// MaxHeavyQueries caps the queries that run on after a second. Set it to the database cores that
	// this node may keep busy. Default: 2.
	MaxHeavyQueries int `json:"max_heavy_queries,omitempty"`

	// MaxBodySize caps a request's body, in bytes. Default: 1 MiB.
	MaxBodySize int64 `json:"max_body_size,omitempty"`

	// MaxResultTokens caps one result, at 4 characters a token. Default: 20,000.
	MaxResultTokens int `json:"max_result_tokens,omitempty"`

	// MaxDownloadRows caps the rows of one download. Default: 1,000,000.
	MaxDownloadRows int `json:"max_download_rows,omitempty"`

	// MaxScanRows caps the rows that one call pages through Parse Server to total or filter them.
	// Default: 50,000.
	MaxScanRows int `json:"max_scan_rows,omitempty"`

	// RefuseCollscan refuses filters that MongoDB would answer by reading a whole collection. It needs
	// master_key or mongo_uri.
	RefuseCollscan *agent.ScanGuard `json:"refuse_collscan,omitempty"`

	// Files lets a model read files, and upload into File columns.
	Files *agent.Files `json:"files,omitempty"`

	// Hardening is provenance, strict markers and canaries.
	agent.Hardening

	// CostPerMillionTokens is the price of the model's input, for est_cost_usd in events.
	CostPerMillionTokens float64 `json:"cost_per_million_tokens,omitempty"`

	// StructuredContent repeats each result as structuredContent. Turn it off for clients that
	// show a model both copies. Default: true.
	StructuredContent *bool `json:"structured_content,omitempty"`

	// AllowedOrigins are the web pages that may call from a browser, or * for any. Default: the site's
	// own.
	AllowedOrigins []string `json:"allowed_origins,omitempty"`

	// PublicURL is the endpoint's address as clients see it. Set it behind another proxy, in a named
	// route, or where the site names no host. Default: from the site's hosts.
	PublicURL string `json:"public_url,omitempty"`

	// Store makes several nodes one server. Default: this process's memory.
	Store *Store `json:"store,omitempty"`

	// Secret signs session ids and sign-in tokens, and has at least 32 characters. Changing it ends all
	// sessions and grants. Default: a generated key, kept in the store or else in Caddy's storage.
	Secret string `json:"secret,omitempty"`

	endpoint  *endpoint.Endpoint
	telemetry *telemetry
	server    *caddyhttp.Server // nil outside an HTTP server, as in a command
}

var handlerOptions = grammar[Handler]{
	"server_url":           text("<url>", func(h *Handler) *string { return &h.ServerURL }),
	"app_id":               text("<id>", func(h *Handler) *string { return &h.AppID }),
	"master_key":           text("<key>", func(h *Handler) *string { return &h.MasterKey }),
	"rest_api_key":         text("<key>", func(h *Handler) *string { return &h.RESTAPIKey }),
	"client_key":           text("<key>", func(h *Handler) *string { return &h.ClientKey }),
	"javascript_key":       text("<key>", func(h *Handler) *string { return &h.JavaScriptKey }),
	"dotnet_key":           text("<key>", func(h *Handler) *string { return &h.DotNetKey }),
	"mongo_uri":            text("<uri>", func(h *Handler) *string { return &h.MongoURI }),
	"collection_prefix":    text("<prefix>", func(h *Handler) *string { return &h.CollectionPrefix }),
	"reads":                reads(func(h *Handler) *security.Route { return &h.Reads }),
	"name":                 text("<name>", func(h *Handler) *string { return &h.Name }),
	"store":                {"redis <url> {…}", once, parseStore},
	"secret":               text("<key>", func(h *Handler) *string { return &h.Secret }),
	"public_url":           text("<url>", func(h *Handler) *string { return &h.PublicURL }),
	"allowed_origins":      list("<origin>...", func(h *Handler) *[]string { return &h.AllowedOrigins }),
	"live_query_url":       text("<url>", func(h *Handler) *string { return &h.LiveQueryURL }),
	"notifications":        toggle(func(h *Handler) *bool { return &h.Notifications }),
	"max_sessions":         number(func(h *Handler) *int { return &h.MaxSessions }),
	"max_streams":          number(func(h *Handler) *int { return &h.MaxStreams }),
	"max_heavy_queries":    number(func(h *Handler) *int { return &h.MaxHeavyQueries }),
	"max_concurrent_calls": number(func(h *Handler) *int { return &h.MaxConcurrentCalls }),
	"max_result_tokens":    number(func(h *Handler) *int { return &h.MaxResultTokens }),
	"max_download_rows":    number(func(h *Handler) *int { return &h.MaxDownloadRows }),
	"max_scan_rows":        number(func(h *Handler) *int { return &h.MaxScanRows }),
	"refuse_collscan":      {"[show_plan]", once, parseRefuseCollscan},
	"files":                {"{…}", once, parseFiles},
	"rate_limit":           rateLimit(func(h *Handler) **RateLimit { return &h.RateLimit }),
	"allow":                list("<switch>...", func(h *Handler) *[]string { return &h.Allow }),
	"require_approval":     list("<tier>...", func(h *Handler) *[]string { return &h.RequireApproval }),
	"approval_timeout":     timeout(func(h *Handler) *caddy.Duration { return &h.ApprovalTimeout }),
	"approval_page":        {"[on|off|always]", once, (*Handler).parseApprovalPage},
	"max_bulk_rows":        number(func(h *Handler) *int { return &h.MaxBulkRows }),
	"undo_window":          timeout(func(h *Handler) *caddy.Duration { return &h.UndoWindow }),
	"max_call_memory":      byteSize(func(h *Handler) *int64 { return &h.MaxCallMemory }),
	"max_body_size":        byteSize(func(h *Handler) *int64 { return &h.MaxBodySize }),
	"cache_ttl":            durationOrZero(func(h *Handler) **caddy.Duration { return &h.CacheTTL }),
	"structured_content":   onByDefault(func(h *Handler) **bool { return &h.StructuredContent }),
	"protect_own_user":     flag(func(h *Handler) *bool { return &h.ProtectOwnUser }),
	"protected_fields":     {"<class> <who> [<field>...]", freely, parseProtectedFields},
	"profile":              {"<name> <tool>...", perName, parseProfile},
	"agent":                {"<name> {…}", perName, parseAgent},
	"class":                {"<name> {…}", perName, parseClass},

	"function": {"<name> {…}", perName, parseFunction},
	"query":    {"<name> {…}", perName, parseQuery},

	"tool":                    guest(toolNamespace, func(h *Handler) *[]json.RawMessage { return &h.ToolsRaw }),
	"prompt":                  guest(promptNamespace, func(h *Handler) *[]json.RawMessage { return &h.PromptsRaw }),
	"provenance":              toggle(func(h *Handler) *bool { return &h.Provenance }),
	"strict_markers":          toggle(func(h *Handler) *bool { return &h.StrictMarkers }),
	"canary":                  {"<phrase>...", freely, parseCanary},
	"canary_regexp":           {"<pattern>", freely, parseCanaryRegexp},
	"canary_action":           text("log|refuse", func(h *Handler) *string { return &h.CanaryAction }),
	"cost_per_million_tokens": dollars(func(h *Handler) *float64 { return &h.CostPerMillionTokens }),

	"title":            text("<text>", func(h *Handler) *string { return &h.Title }),
	"instructions":     text("<text>", func(h *Handler) *string { return &h.Instructions }),
	"timezone":         text("<zone>", func(h *Handler) *string { return &h.Timezone }),
	"object_arguments": text("json|text", func(h *Handler) *string { return &h.ObjectArguments }),

	"reranker":                      {"<name> <kind> [<argument>...] {…}", perName, parseReranker},
	"embedder":                      {"<name> <kind> [<argument>...] {…}", perName, parseEmbedder},
	"allowed_llm_endpoints":         list("<url>...", func(h *Handler) *[]string { return &h.AllowedLLMEndpoints }),
	"mongo_write_uri":               text("<uri>", func(h *Handler) *string { return &h.MongoWriteURI }),
	"max_subscriptions_per_session": number(func(h *Handler) *int { return &h.MaxSubscriptionsPerSession }),
}

// spec returns what the options describe, without the guest modules that [Handler.loadGuests] adds.
func (h *Handler) spec(r *reader) (endpoint.Spec, error) {
	spec := endpoint.Spec{
		Name: h.Name,
		Path: h.Path,
		App: agent.Config{
			ServerURL:            r.fixed("server_url", h.ServerURL),
			AppID:                r.fixed("app_id", h.AppID),
			MasterKey:            r.fixed("master_key", h.MasterKey),
			RESTAPIKey:           r.fixed("rest_api_key", h.RESTAPIKey),
			ClientKey:            r.fixed("client_key", h.ClientKey),
			JavaScriptKey:        r.fixed("javascript_key", h.JavaScriptKey),
			DotNetKey:            r.fixed("dotnet_key", h.DotNetKey),
			MongoURI:             r.fixed("mongo_uri", h.MongoURI),
			CollectionPrefix:     r.fixed("collection_prefix", h.CollectionPrefix),
			LiveQueryURL:         r.fixed("live_query_url", h.LiveQueryURL),
			Policy:               r.withSecrets(r.policy(h.Policy)),
			Tools:                append(tools.Builtin(), tools.ForLinks(&h.Policy)...),
			Prompts:              prompts.Builtin(),
			Profiles:             h.Profiles,
			Embedders:            unloaded[retrieval.Embedder](h.EmbeddersRaw),
			Rerankers:            unloaded[retrieval.Reranker](h.RerankersRaw),
			Chunkers:             unloaded[retrieval.Chunker](h.ChunkersRaw),
			Allow:                convert[agent.Switch](h.allowedSwitches()),
			RequireApproval:      convert[agent.Tier](h.RequireApproval),
			ApprovalTimeout:      time.Duration(h.ApprovalTimeout),
			MaxBulkRows:          h.MaxBulkRows,
			UndoWindow:           time.Duration(h.UndoWindow),
			RateLimit:            r.rateLimit(h.RateLimit),
			MaxResultTokens:      h.MaxResultTokens,
			MaxScanRows:          h.MaxScanRows,
			ScanGuard:            h.RefuseCollscan,
			Files:                r.files(h.Files),
			Briefing:             h.Briefing,
			Hardening:            h.Hardening,
			CostPerMillionTokens: h.CostPerMillionTokens,
		},
		Wire: mcp.Config{
			Title:                 h.Title,
			Version:               version(),
			AllowedOrigins:        r.fixedList("allowed_origins", h.AllowedOrigins),
			PublicURL:             r.fixed("public_url", h.PublicURL),
			MaxCallMemory:         h.MaxCallMemory,
			MaxHeavyQueries:       h.MaxHeavyQueries,
			MaxBodySize:           h.MaxBodySize,
			MaxSessions:           h.MaxSessions,
			MaxSubscriptions:      h.MaxSubscriptionsPerSession,
			MaxStreams:            h.MaxStreams,
			MaxConcurrentCalls:    h.MaxConcurrentCalls,
			Notifications:         h.Notifications,
			OmitStructuredContent: h.StructuredContent != nil && !*h.StructuredContent,
		},
		Rules:               r.rules(h.Agents),
		MongoWriteURI:       r.fixed("mongo_write_uri", h.MongoWriteURI),
		AllowedLLMEndpoints: r.fixedList("allowed_llm_endpoints", h.AllowedLLMEndpoints),
		CacheTTL:            (*time.Duration)(h.CacheTTL),
		ApprovalPage:        h.ApprovalPage,
		ApprovalPageAlways:  h.ApprovalPageAlways,
		MaxDownloadRows:     h.MaxDownloadRows,
		Store:               r.store(h.Store),
		Secret:              r.fixed("secret", h.Secret),
	}
	for name := range h.Profiles {
		spec.App.FreeName(name)
	}
	declared := tools.Declared(&spec.App.Policy)
	for _, tool := range declared {
		spec.App.FreeName(tool.Name)
	}
	spec.App.Tools = append(spec.App.Tools, declared...)
	if r.draft {
		spec.Draft = &endpoint.Draft{Unread: hasPlaceholder, HasGuestTools: len(h.ToolsRaw) > 0}
	}
	return spec, r.err
}

// allowedSwitches returns the allow option or, if that was left out, what the environment allows.
func (h *Handler) allowedSwitches() []string {
	if h.Allow != nil {
		return h.Allow
	}
	var allowed []string
	for _, name := range option.Switches() {
		value := os.Getenv("PARSE_AGENT_ALLOW_" + strings.ToUpper(name))
		switch strings.ToLower(strings.TrimSpace(value)) {
		case "1", "true", "yes", "on":
			allowed = append(allowed, name)
		}
	}
	return allowed
}

func convert[Word ~string](texts []string) []Word {
	var converted []Word
	for _, text := range texts {
		converted = append(converted, Word(text))
	}
	return converted
}
