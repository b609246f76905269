// Package mcp serves the Model Context Protocol over Streamable HTTP: the stateless 2026-07-28
// version and the session versions before it, on one endpoint. It translates between the wire
// and an [agent.Agent]. It must not decide what a caller may see or do, and must not import Caddy.
package mcp

import (
	"cmp"
	"context"
	"crypto/sha256"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/internal/store"
)

// DefaultMaxBodySize is the size of the largest request, in bytes, unless [Config] has another.
const DefaultMaxBodySize = 1 << 20

const (
	defaultMaxStreams         = 10_000
	defaultMaxConcurrentCalls = 1_000
	defaultMaxSessions        = 10_000
	defaultMaxSubscriptions   = 100
	defaultMaxCallMemory      = 64 << 20
	defaultMaxHeavyQueries    = 2
	// bodiesInMemory is how many of the largest bodies the default memory has room for.
	bodiesInMemory = 16
)

// An Authenticator returns the agent that serves a request. It is called for every request,
// and again at intervals while a stream is open. [agent.ErrUnauthenticated] becomes 401, a
// rate_limited error 429, an unavailable or timeout error 503, and any other 500.
type Authenticator func(*http.Request) (*agent.Agent, error)

// Config is what a reload can change.
type Config struct {
	// Authenticate is required.
	Authenticate Authenticator
	// Challenge, if set, gives the WWW-Authenticate header of a 401, or "" for the plain one.
	Challenge func(*http.Request) string
	// ScopeChallenge, if set, gives that of a 403 if the Authenticator's error is for lack of a scope, or else "".
	ScopeChallenge func(*http.Request, error) string
	// PageOf, if set, gives the page on which a caller approves what their client does not settle, or nil.
	// With AlwaysOnPage, the client of a caller who has one is not asked.
	PageOf       func(*http.Request, *agent.Agent) ApprovalPage
	AlwaysOnPage bool
	// NamesClients keeps what a client calls itself in its session id, for previews and the journal.
	NamesClients bool
	// OwnerOf, if set, says whose share a request takes. Default: its principal's. The agent is nil
	// for a request that was refused for load before its caller was known.
	OwnerOf func(*http.Request, *agent.Agent) Owner
	// Refused, if set, is told of each refusal for load.
	Refused func(fault.Limit)
	// Digest is the same for two Configs whose handlers are configured alike.
	Digest [sha256.Size]byte
	// Secret signs session ids, and is required. Changing it ends every session.
	Secret []byte
	// Title and Version are reported to clients as the server's.
	Title, Version string
	// AllowedOrigins are the browser origins besides the site's own that may call, each as
	// [ParseOrigin] returns it.
	AllowedOrigins []string
	// PublicURL, if set, has the site's own origin.
	PublicURL string
	// SiteHosts are the hosts that the site block names; a label may be "*". A Host header
	// counts as the site's own origin only if it is named here, or if it is a loopback name on
	// a loopback connection.
	SiteHosts []string
	// MaxBodySize is in bytes. Zero means 1 MiB.
	MaxBodySize int64
	// MaxStreams and MaxConcurrentCalls are separate caps. Zero means 10,000 and 1,000.
	MaxStreams, MaxConcurrentCalls int
	// MaxCallMemory caps the bytes of all requests under way, with their rows and replies. Zero means
	// 64 MiB, or more where MaxBodySize or MaxConcurrentCalls needs it.
	MaxCallMemory int64
	// MaxHeavyQueries caps the queries that run on after a second. Zero means 2.
	MaxHeavyQueries int
	// MaxSessions caps the sessions that subscribe, on all nodes together, and apart from them the
	// claimed ids. MaxSubscriptions caps the resources of one. Zero means 10,000 and 100.
	MaxSessions, MaxSubscriptions int
	// Notifications allows [Server.Notify], and session ids that an application chose.
	Notifications bool
	// OmitStructuredContent sends a tool's result as text only.
	OmitStructuredContent bool
	// Logger gets the causes that callers are not told. Nil means [slog.Default].
	Logger *slog.Logger
}

// settings is a Config with its defaults filled in, and what is derived from it.
type settings struct {
	Config
	origins     originPolicy
	signer      *signer
	serverInfo  encoded       // the member of _meta that names this server
	toolEntries sync.Map      // entryKey to its encoded tools/list entry
	replaced    chan struct{} // closed when other settings take over

	// These say whether the operator set MaxStreams and MaxSessions.
	choseStreams, choseSessions bool
}

// Server is the live state of one endpoint, which outlasts any one [Config].
type Server struct {
	store    store.Store
	settings atomic.Pointer[settings]
	activity *activity

	load          *load.Controller
	subscriptions atomic.Int64

	running context.Context //nolint:containedctx // the server's lifetime
	stop    context.CancelFunc
}

// NewServer returns a Server that answers 503 until it is configured. It does not touch the
// store before the first request.
func NewServer(shared store.Store) *Server {
	s := &Server{store: shared, activity: newActivity(shared), load: load.NewController()}
	s.running, s.stop = context.WithCancel(context.Background())
	return s
}

// Configure swaps the settings at once, for open streams too.
func (s *Server) Configure(c Config) {
	if c.Logger == nil {
		c.Logger = slog.Default()
	}
	if c.Authenticate == nil || len(c.Secret) == 0 {
		c.Logger.Error("refusing every MCP request: there is no authenticator or no secret")
		s.replace(nil)
		return
	}
	next := &settings{
		Config:        c.withDefaults(),
		replaced:      make(chan struct{}),
		origins:       newOriginPolicy(c),
		signer:        newSigner(c.Secret),
		serverInfo:    encodeServerInfo(&c),
		choseStreams:  c.MaxStreams != 0,
		choseSessions: c.MaxSessions != 0,
	}
	s.load.SetLimits(load.Limits{
		Calls:        next.MaxConcurrentCalls,
		Streams:      next.MaxStreams,
		Memory:       next.MaxCallMemory,
		HeavyQueries: next.MaxHeavyQueries,
	})
	s.replace(next)
}

func (c Config) withDefaults() Config {
	c.MaxBodySize = cmp.Or(c.MaxBodySize, DefaultMaxBodySize)
	c.MaxStreams = cmp.Or(c.MaxStreams, defaultMaxStreams)
	c.MaxConcurrentCalls = cmp.Or(c.MaxConcurrentCalls, defaultMaxConcurrentCalls)
	c.MaxSessions = cmp.Or(c.MaxSessions, defaultMaxSessions)
	c.MaxSubscriptions = cmp.Or(c.MaxSubscriptions, defaultMaxSubscriptions)
	c.MaxHeavyQueries = cmp.Or(c.MaxHeavyQueries, defaultMaxHeavyQueries)
	if c.MaxCallMemory == 0 {
		// Waiting calls must fit too, however many the operator allows.
		requests := 2 * requestBytes * int64(c.MaxConcurrentCalls)
		c.MaxCallMemory = max(defaultMaxCallMemory, bodiesInMemory*c.MaxBodySize, requests)
	}
	return c
}

func (s *Server) replace(next *settings) {
	if old := s.settings.Swap(next); old != nil {
		close(old.replaced)
	}
}

// Close ends open streams and refuses new requests. Calls under way still finish. It leaves
// the store open, and may be called more than once.
func (s *Server) Close() {
	s.stop()
	s.activity.close()
}

// current returns the settings, or nil when the server is not serving.
func (s *Server) current() *settings {
	if s.running.Err() != nil {
		return nil
	}
	return s.settings.Load()
}

// ServeHTTP serves the endpoint, whatever the request's path.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	x := &exchange{server: s, settings: s.current(), request: r, reply: reply{w: w}}
	x.limitBodyTime()
	defer x.closeTicket()
	if err := x.serve(); err != nil {
		x.refuse(err)
	}
}
