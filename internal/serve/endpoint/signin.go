package endpoint

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
	"github.com/parse-mcp/caddy-parse-mcp/internal/option"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/admit"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/assemble"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/mcp"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/node"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/oauth"
)

// A signIn joins an endpoint to its OAuth routes. It has none unless the configuration asks.
type signIn struct {
	spec      *Spec
	server    *oauth.Server
	isUsed    bool
	publicURL string   // of the endpoint; empty to go by the request's host
	hosts     []string // that the site names, once the endpoint starts
}

func (s *Spec) validateSignIn() error {
	var first *admit.Rule
	for i := range s.Rules {
		rule := &s.Rules[i]
		switch {
		case rule.Auth.Login == nil:
		case first == nil:
			first = rule
		case rule.Auth.Digest != first.Auth.Digest:
			err := fmt.Errorf("a handler has one sign-in: give this the same options as in agent %s", first.Name)
			return option.In("agent "+rule.Name, option.In("auth", err))
		}
	}
	if s.ApprovalPageAlways && !s.ApprovalPage {
		return option.In("approval_page_always", errors.New("needs approval_page"))
	}
	asksNothing := s.ApprovalPage && len(s.App.RequireApproval) == 0
	return option.FailIf(asksNothing, "approval_page", "has nothing to ask without require_approval")
}

// newSignIn takes the endpoint's own client. A login never has the master key's rights, so
// people sign in as they would in the app.
func newSignIn(s *Spec, client *parse.Client, agents pageAgents) *signIn {
	in := &signIn{spec: s}
	config := oauth.Config{
		Path:         s.Path,
		ApprovalPage: s.ApprovalPage,
		Parse:        client,
		CacheTTL:     s.cacheTTL(),
		Logger:       s.App.Logger,
		Refused:      agents.refuse,
	}
	if s.App.UndoWindow > 0 {
		config.Agents = agents
	}
	if public, err := url.Parse(s.Wire.PublicURL); err == nil && public.Host != "" {
		config.PublicPath = cmp.Or(strings.TrimSuffix(public.Path, "/"), s.Path)
		in.publicURL = endpointURL(public.Scheme, public.Host, config.PublicPath)
	}
	for i := range s.Rules {
		auth := &s.Rules[i].Auth
		if auth.Issuer != nil {
			config.Authorities = append(config.Authorities, *auth.Issuer)
		}
		if auth.Login != nil {
			config.Authorities = append(config.Authorities, oauth.Authority{Scopes: s.loginScopes()})
			config.Login = *auth.Login
		}
	}
	in.server = oauth.New(config)
	in.isUsed = s.ApprovalPage || len(config.Authorities) > 0
	return in
}

// loginScopes offers changes only if some agent that people sign in to can make them.
func (s *Spec) loginScopes() []string {
	for i := range s.Rules {
		if s.Rules[i].Auth.Login != nil && s.Rules[i].Permissions.Includes(agent.Write) {
			return []string{oauth.ScopeRead, oauth.ScopeWrite}
		}
	}
	return []string{oauth.ScopeRead}
}

// start takes a nil secret where the nodes agree on one through the store.
func (in *signIn) start(
	lifetime context.Context, state *node.State, storage node.Storage, secret []byte, hosts []string,
) {
	logger := in.spec.App.Logger
	in.hosts = hosts
	if in.isUsed && in.publicURL == "" && len(hosts) == 0 {
		logger.WarnContext(lifetime, "people can sign in only from this machine, since the site names no host: "+
			"set public_url")
	}
	shared := oauth.State{Secret: state.SharedKey, Store: state.Store, Grants: state.Store}
	if secret != nil {
		shared.Secret = func() []byte { return secret }
	}
	if in.spec.Store == nil {
		shared.Grants = node.NewGrants(lifetime, storage, logger)
	}
	in.server.Start(shared)
}

func (in *signIn) request(r *http.Request) oauth.Request {
	sender := admit.SubnetOf(in.spec.Host.ClientIP(r))
	return oauth.Request{Request: r, Endpoint: in.addressOf(r), Sender: sender.String()}
}

// addressOf returns the endpoint's URL as the request's client sees it, or "" for a foreign host.
func (in *signIn) addressOf(r *http.Request) string {
	if in.publicURL != "" || !mcp.IsOwnHost(in.hosts, r) {
		return in.publicURL
	}
	// OAuth needs TLS anywhere else, so there a plain connection comes from a proxy that ended it.
	scheme := "https"
	if r.TLS == nil && admit.IsLoopbackHost(r.Host) {
		scheme = "http"
	}
	return endpointURL(scheme, r.Host, in.spec.Path)
}

// endpointURL gives an address one spelling, or none if the host is malformed.
func endpointURL(scheme, host, path string) string {
	origin, err := mcp.ParseOrigin(scheme + "://" + host)
	if err != nil {
		return ""
	}
	return origin + strings.TrimSuffix((&url.URL{Path: path}).EscapedPath(), "/")
}

// authenticate opens a bearer token that the endpoint's own sign-in issued.
func (in *signIn) authenticate(r *http.Request) (admit.Identity, bool, error) {
	access, err := in.server.Authenticate(in.request(r), admit.BearerToken(r))
	if errors.Is(err, oauth.ErrUnknownToken) {
		return admit.Identity{}, false, nil
	}
	if err != nil {
		return admit.Identity{}, false, err
	}
	credential := admit.Credential{SessionToken: access.SessionToken, Granted: true, Readonly: !access.Write}
	credential.Client = agent.Client{ID: access.Grant, Name: access.Client}
	return admit.Identity{Credential: credential}, true, nil
}

func (in *signIn) challenge(r *http.Request) string { return in.server.Challenge(in.request(r)) }

func (in *signIn) scopeChallenge(r *http.Request, err error) string {
	return in.server.ScopeChallenge(in.request(r), err)
}

func (in *signIn) pageOf(r *http.Request, caller *agent.Agent) mcp.ApprovalPage {
	userID := caller.Identity().UserID
	if !in.spec.ApprovalPage || userID == "" {
		return nil
	}
	return approvalPage{server: in.server, request: in.request(r), userID: userID}
}

// An approvalPage is the page as one user's request meets it.
type approvalPage struct {
	server  *oauth.Server
	request oauth.Request
	userID  string
}

func (p approvalPage) Ask(ctx context.Context, proposal agent.Proposal) agent.Verdict {
	return p.server.Ask(ctx, p.request, p.userID, assemble.Question(proposal))
}

func (p approvalPage) IsAnswered(ctx context.Context, proposal agent.Proposal) (bool, error) {
	return p.server.IsAnswered(ctx, p.userID, assemble.Question(proposal))
}

func (p approvalPage) Withdraw(ctx context.Context, proposal agent.Proposal) error {
	return p.server.Withdraw(ctx, p.userID, assemble.Question(proposal))
}

// pageAgents are the endpoint's agents, as the account page uses them.
type pageAgents struct{ endpoint *Endpoint }

func (p pageAgents) Admit(r *http.Request, sessionToken string) ([]*agent.Agent, error) {
	agents, err := p.endpoint.admitter().AdmitUser(r, sessionToken)
	p.refuse(r, err)
	return agents, err
}

func (p pageAgents) refuse(r *http.Request, err error) { p.endpoint.Server().RefuseUnknown(r, err) }

func (p pageAgents) Execute(ctx context.Context, caller *agent.Agent, call agent.Request) (json.RawMessage, error) {
	return p.endpoint.Server().Execute(ctx, caller, call)
}
