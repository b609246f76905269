// Package endpoint assembles one MCP endpoint over one Parse app. A [Spec] describes it,
// [Spec.Validate] finds its mistakes, and [Build] makes the [Endpoint] that serving and the commands
// all use. A [Group] takes the endpoints of one configuration through a start and a reload.
//
// Nothing here contacts a server or starts a job before a Group is activated. It must not import Caddy.
package endpoint

import (
	"cmp"
	"crypto/sha256"
	"net/http"
	"net/netip"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/admit"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/mcp"
)

const (
	// DefaultName stands for an endpoint that was given no name.
	DefaultName = "default"
	defaultPath = "/mcp"
)

// Spec describes an endpoint. It holds the configs of the layers below as they are, so that a new
// option of theirs needs no field here.
type Spec struct {
	// Name is empty for an endpoint that shares nothing with others.
	Name string
	// Path defaults to /mcp.
	Path string

	// App is the Parse app, its policy and its tools. Build sets Name, CacheTTL, Limiter and Indexes.
	App agent.Config
	// Wire is the transport's limits. The endpoint sets what it supplies itself: authentication, the
	// secret, the site's hosts and the logger.
	Wire mcp.Config
	// Rules are the agents, in the order in which they are tried.
	Rules []admit.Rule

	MongoWriteURI string
	// AllowedLLMEndpoints is nil to allow any.
	AllowedLLMEndpoints []string
	// CacheTTL is nil for the default, and zero for no caching.
	CacheTTL     *time.Duration
	ApprovalPage bool
	// ApprovalPageAlways uses the page even for a client that can elicit.
	ApprovalPageAlways bool
	// MaxDownloadRows is zero for the default.
	MaxDownloadRows int
	// Store is nil for this process's memory.
	Store *Store
	// Secret is empty for a generated key.
	Secret string

	// Digest is of the configuration as written. It tells whether two endpoints are configured alike.
	Digest [sha256.Size]byte
	Host   Host
	// Draft is set if the Spec can only be validated.
	Draft *Draft
}

// Host is what an endpoint needs of the web server that it runs in.
type Host struct {
	// ClientIP is as for [admit.Admitter].
	ClientIP func(*http.Request) netip.Addr
	// RequestedPath returns the path that the client asked for, before any rewrite.
	RequestedPath func(*http.Request) string
	// ShuttingDown reports whether the server that took the request is about to stop.
	ShuttingDown func(*http.Request) bool
	// AdmissionFailed is told of each request that admitted nobody.
	AdmissionFailed func(admit.Failure, error)
}

// Draft marks a Spec that was made without the environment, as when a Caddyfile is adapted on
// another machine. Its secrets are unread and its guest modules are not loaded: embedders, rerankers
// and chunkers are there by name only.
type Draft struct {
	// Unread reports whether a value stands for one that will come from the environment.
	Unread func(value string) bool
	// HasGuestTools means that any name may turn out to be a tool's.
	HasGuestTools bool
}

// Label returns the name that logs, metrics and the store know the endpoint by.
func (s *Spec) Label() string { return cmp.Or(s.Name, DefaultName) }

func (s *Spec) hasMongo() bool { return s.App.MongoURI != "" }

// readsSchema reports whether there is a way to read the schema, roles and query plans.
func (s *Spec) readsSchema() bool { return s.App.MasterKey != "" || s.hasMongo() }

func (s *Spec) isUnread(value string) bool { return s.Draft != nil && s.Draft.Unread(value) }
