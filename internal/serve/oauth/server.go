// Package oauth lets people sign in to an MCP endpoint. It publishes the endpoint's OAuth metadata,
// checks the tokens of outside issuers, is a small OAuth 2.1 authorization server in front of
// Parse's own login, takes a user's approval of a change, and serves their account page. Package
// pages draws what the user sees.
//
// It finds out who a caller is, and must not decide what they may see. It must not import Caddy,
// and must never hand a client a Parse session token.
package oauth

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
	"github.com/parse-mcp/caddy-parse-mcp/internal/cache"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/internal/store"
)

const (
	resourceMetadataPath = "/.well-known/oauth-protected-resource"
	serverMetadataPath   = "/.well-known/oauth-authorization-server"

	// These follow the endpoint's own path.
	authorizePath = "/oauth/authorize"
	tokenPath     = "/oauth/token" //nolint:gosec // a path
	registerPath  = "/oauth/register"
	revokePath    = "/oauth/revoke"
	signInPath    = "/oauth/sign-in"
	returnPath    = "/oauth/return"
	approvePath   = "/oauth/approve"
	accountPath   = "/account"
)

// Config describes how people sign in to one endpoint.
type Config struct {
	// Path is the endpoint's path as requests arrive. PublicPath is set if clients see another.
	Path, PublicPath string
	// Authorities issue the tokens that the endpoint takes. Clients use the first.
	Authorities []Authority
	// ApprovalPage turns the page of [Server.Ask] on.
	ApprovalPage bool
	// Agents is set if changes can be listed and undone.
	Agents Agents
	Login  Login
	Parse  *parse.Client
	// CacheTTL is the longest that a grant which another node revoked can still count.
	CacheTTL time.Duration
	Logger   *slog.Logger
	// Refused, if set, is told of each refusal for load, and returns when the sender should be.
	Refused func(*http.Request, error)
}

// An Authority issues tokens.
type Authority struct {
	// Issuer is its URL, or empty for the Server itself.
	Issuer string
	// Scopes are what a client should ask it for.
	Scopes []string
	// Required are those that an outside issuer's tokens must have.
	Required []string
}

// Login shapes the sign-in with a Parse account.
type Login struct {
	// AppName is what the pages call the app. Default: the endpoint's host.
	AppName string
	// URL, if set, is the app's own sign-in page, which replaces the password form.
	URL string
	// AllowedRedirects, unless empty, are the only origins to which a code may go.
	AllowedRedirects []string
	// NoClientDocuments stops client ID metadata documents from being fetched.
	NoClientDocuments bool
	// RefreshGrace is how long a replaced refresh token still works. Zero means two hours.
	RefreshGrace time.Duration
}

// State is what the nodes of an endpoint share.
type State struct {
	// Secret returns the key that seals everything handed out, or nil while that is unknown.
	// Changing it ends every grant.
	Secret func() []byte
	// Store holds failed attempts and pending approvals, and Grants what must outlive the process.
	Store  store.Store
	Grants Records
}

// Records is the part of a [store.Store] that keeps grants.
type Records interface {
	Get(ctx context.Context, key string) (value []byte, found bool, err error)
	Swap(ctx context.Context, key string, old, next []byte, ttl time.Duration) (swapped bool, err error)
}

// Request is an HTTP request with what only the web server can tell of it.
type Request struct {
	*http.Request
	// Endpoint is the MCP endpoint's URL as clients see it, or empty if the site does not name the
	// request's host. It is the audience of our tokens, and their issuer too.
	Endpoint string
	// Sender is the network whose failures are counted together.
	Sender string
}

// link returns the URL of one of our routes.
func (r Request) link(path string) string { return strings.TrimSuffix(r.Endpoint, "/") + path }

// site returns the endpoint's URL in parts.
func (r Request) site() *url.URL {
	site, err := url.Parse(r.Endpoint)
	if err != nil {
		return new(url.URL)
	}
	return site
}

func originOf(u *url.URL) string { return u.Scheme + "://" + u.Host }

// Server is safe for concurrent use once it has started.
type Server struct {
	config Config
	routes map[string]route
	// scopes are those of our own tokens, and nil if we issue none.
	scopes     []string
	documents  *documents
	termsCache *cache.Cache[Access]
	checks     *load.Gate
	logins     *load.Gate
	transfers  *load.Room[string]
	now        func() time.Time

	state  State
	sealer sealer // set by withSealer
}

// New returns a Server that knows its routes. It dials nothing.
func New(config Config) *Server {
	s := &Server{config: config, routes: map[string]route{}, now: time.Now}
	s.checks = load.NewPacedGate(maxChecks, checkPatience, checkSpacing, fault.LimitSignIns)
	s.logins = load.NewPacedGate(maxChecks, checkPatience, loginSpacing, fault.LimitSignIns)
	s.transfers = load.NewRoom[string](maxTransfers)
	base := strings.TrimSuffix(config.Path, "/")
	publicBase := s.publicBase()
	if len(config.Authorities) > 0 {
		s.routes[resourceMetadataPath] = route{get: (*Server).resourceMetadata}
		s.routes[resourceMetadataPath+publicBase] = route{get: (*Server).resourceMetadata}
	}
	own := slices.IndexFunc(config.Authorities, func(a Authority) bool { return a.Issuer == "" })
	if own >= 0 {
		s.scopes = config.Authorities[own].Scopes
		s.documents = newDocuments(publicOnly())
		s.termsCache = cache.New[Access](maxCachedGrants, config.CacheTTL, requestTimeout)
		s.routes[serverMetadataPath+publicBase] = route{get: (*Server).serverMetadata}
		s.routes[base+registerPath] = route{post: (*Server).register}
		s.routes[base+tokenPath] = route{post: (*Server).token}
		s.routes[base+revokePath] = route{post: (*Server).revoke}
		s.routes[base+authorizePath] = route{isPage: true, get: (*Server).authorize}
	}
	if config.ApprovalPage {
		s.routes[base+approvePath] = route{isPage: true, get: (*Server).openApproval}
	}
	if s.scopes != nil || config.ApprovalPage {
		s.routes[base+signInPath] = route{isPage: true, get: (*Server).openStep, post: (*Server).submitForm}
		s.routes[base+accountPath] = route{isPage: true, get: (*Server).openAccount, post: (*Server).submitAccount}
		if config.Login.URL != "" {
			s.routes[base+returnPath] = route{isPage: true, get: (*Server).openStep, post: (*Server).returnFromApp}
		}
	}
	return s
}

// publicBase is the endpoint's path as clients see it, with no slash at its end.
func (s *Server) publicBase() string {
	return strings.TrimSuffix(cmp.Or(s.config.PublicPath, s.config.Path), "/")
}

// Serves reports whether the path is one of the Server's. It alone may be called before Start.
func (s *Server) Serves(path string) bool {
	_, ours := s.routes[path]
	return ours
}

// Start hands the Server its state. Call it once.
func (s *Server) Start(state State) { s.state = state }

// withSealer returns a copy of the Server with a sealer, so that one request sees one secret.
func (s *Server) withSealer() (*Server, error) {
	secret := s.state.Secret()
	if len(secret) == 0 {
		return nil, errors.New("the signing key has not been read from the store")
	}
	keyed := *s
	keyed.sealer = newSealer(secret)
	return &keyed, nil
}
