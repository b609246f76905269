package caddymodule

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/mcp"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/oauth"
)

const defaultGrantCacheTTL = 5 * time.Second

var onOff = []string{"on", "off"}

// A signIn adapts an endpoint's OAuth routes to Caddy. It has none unless the configuration asks.
type signIn struct {
	server       *oauth.Server
	isUsed       bool
	approvalPage bool
	path         string
	publicURL    string   // of the endpoint; empty to go by the request's host
	hosts        []string // that the site names, once the config starts
}

func parseApprovalPage(h *Handler, l *line) error {
	h.ApprovalPage = cmp.Or(l.from(0)...) != "off"
	return allAmong("setting", l.args, onOff)
}

func (h *Handler) checkSignIn() error {
	var first *Agent
	for i := range h.Agents {
		if a := &h.Agents[i]; gjson.GetBytes(a.AuthRaw, "kind").Str == loginKind {
			if first = cmp.Or(first, a); !sameJSON(first.AuthRaw, a.AuthRaw) {
				return inOption("agent "+a.Name, inOption("auth", errors.New("a handler has one sign-in: give this the same options as in agent "+first.Name)))
			}
		}
	}
	return failIf(h.ApprovalPage && len(h.RequireApproval) == 0, "approval_page", "has nothing to ask without require_approval")
}

func newSignIn(e *endpoint) (*signIn, error) {
	s := &e.settings
	in := &signIn{approvalPage: s.ApprovalPage, path: s.Path}
	config := oauth.Config{Path: s.Path, ApprovalPage: s.ApprovalPage, CacheTTL: defaultGrantCacheTTL, Logger: e.logger}
	if s.CacheTTL != nil {
		config.CacheTTL = time.Duration(*s.CacheTTL)
	}
	if public, err := url.Parse(s.PublicURL); err == nil && public.Host != "" {
		config.PublicPath = cmp.Or(strings.TrimSuffix(public.Path, "/"), s.Path)
		in.publicURL = endpointURL(public.Scheme, public.Host, config.PublicPath)
	}
	scopes := []string{oauth.ScopeRead}
	for i, c := range e.agents {
		if _, own := c.auth.(*loginAuth); own && agent.Tier(s.Agents[i].Permissions).Includes(agent.Write) {
			scopes = []string{oauth.ScopeRead, oauth.ScopeWrite}
		}
	}
	for _, c := range e.agents {
		switch auth := c.auth.(type) {
		case *jwtAuth:
			config.Authorities = append(config.Authorities, auth.authority)
		case *loginAuth:
			config.Authorities = append(config.Authorities, oauth.Authority{Scopes: scopes})
			config.Login, auth.signIn = auth.login(), in
		}
	}
	var err error
	// It has no master key: people sign in as they would in the app.
	config.Parse, err = parse.New(parse.Config{ServerURL: s.ServerURL, AppID: s.AppID, RESTAPIKey: s.RESTAPIKey, ClientKey: s.ClientKey})
	in.server, in.isUsed = oauth.New(config), s.ApprovalPage || len(config.Authorities) > 0
	return in, err
}

func (in *signIn) start(ctx caddy.Context, e *endpoint, secret []byte, hosts []string) {
	in.hosts = hosts
	if in.isUsed && in.publicURL == "" && len(hosts) == 0 {
		e.logger.Warn("people can sign in only from this machine, since the site names no host: set public_url")
	}
	state := oauth.State{Secret: e.live.keyInStore, Store: e.live.store, Grants: e.live.store}
	if secret != nil {
		state.Secret = func() []byte { return secret }
	}
	if e.redis == nil {
		state.Grants = newStoredGrants(ctx, ctx.Storage(), e.logger)
	}
	in.server.Start(state)
}

func (in *signIn) request(r *http.Request) oauth.Request {
	endpoint := in.publicURL
	if endpoint == "" && mcp.IsOwnHost(in.hosts, r) {
		// OAuth needs TLS anywhere else, so there a plain connection comes from a proxy that ended it.
		scheme := "https"
		if r.TLS == nil && isLoopbackHost(r.Host) {
			scheme = "http"
		}
		endpoint = endpointURL(scheme, r.Host, in.path)
	}
	return oauth.Request{Request: r, Endpoint: endpoint, Sender: subnetOf(clientIP(r)).String()}
}

// endpointURL gives an address one spelling, or none if the host is malformed.
func endpointURL(scheme, host, path string) string {
	origin, err := mcp.ParseOrigin(scheme + "://" + host)
	if err != nil {
		return ""
	}
	return origin + strings.TrimSuffix((&url.URL{Path: path}).EscapedPath(), "/")
}

func (in *signIn) challenge(r *http.Request) string { return in.server.Challenge(in.request(r)) }

func (in *signIn) approver(r *http.Request, caller *agent.Agent) agent.Approver {
	userID := caller.Identity().UserID
	if !in.approvalPage || userID == "" {
		return nil
	}
	return func(ctx context.Context, proposal agent.Proposal) agent.Verdict {
		return in.server.Ask(ctx, in.request(r), userID, proposal)
	}
}
