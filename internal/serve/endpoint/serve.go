package endpoint

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/admit"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/mcp"
)

// Serves reports whether a request is for the endpoint's path, its readiness probe or its sign-in.
func (e *Endpoint) Serves(r *http.Request) bool {
	return r.URL.Path == e.Spec.Path || e.isReadinessProbe(r) || e.signIn.server.Serves(r.URL.Path)
}

// ServeHTTP answers a request for which [Endpoint.Serves] is true.
func (e *Endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if e.isReadinessProbe(r) {
		e.serveReadiness(w, r)
		return
	}
	if !e.awaitActive(r) {
		w.Header().Set("Retry-After", "1")
		http.Error(w, "Caddy is changing its configuration. Try again.", http.StatusServiceUnavailable)
		return
	}
	r = r.WithContext(parse.OnBehalfOf(r.Context(), e.Spec.Host.ClientIP(r)))
	e.state.AwaitStore(r.Context())
	if e.signIn.server.Serves(r.URL.Path) {
		e.signIn.server.Serve(w, e.signIn.request(r))
		return
	}
	e.serveOwnPath(w, r)
}

func (e *Endpoint) awaitActive(r *http.Request) bool {
	return e.group != nil && e.group.awaitActive(r.Context())
}

func (e *Endpoint) isReadinessProbe(r *http.Request) bool {
	endpointPath, isReady := strings.CutSuffix(r.URL.Path, "/ready")
	return isReady && endpointPath == strings.TrimSuffix(e.Spec.Path, "/") &&
		(r.Method == http.MethodGet || r.Method == http.MethodHead)
}

// serveReadiness tells a load balancer whether to use this node. It takes no credential, so it
// asks no other server. Parse Server and MongoDB have no say: when one is down, a node can still
// serve what does not need it, and explain the rest.
func (e *Endpoint) serveReadiness(w http.ResponseWriter, r *http.Request) {
	status, text := e.readiness(r)
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_, _ = fmt.Fprintln(w, text)
}

func (e *Endpoint) readiness(r *http.Request) (status int, text string) {
	switch {
	case !e.awaitActive(r):
		return http.StatusServiceUnavailable, "starting"
	case e.Spec.Host.ShuttingDown(r):
		return http.StatusServiceUnavailable, "stopping"
	case !e.state.StoreWorks(r.Context()):
		return http.StatusServiceUnavailable, "no store"
	}
	return http.StatusOK, "ready"
}

// Server returns the MCP server, which the endpoint shares with those before and after it in a
// series of reloads. It is nil until a [Group] has started the endpoint.
func (e *Endpoint) Server() *mcp.Server {
	if e.state == nil {
		return nil
	}
	return e.state.Server
}

// wireConfig completes the Spec's, once the endpoint has its state.
func (e *Endpoint) wireConfig(secret []byte, hosts []string) *mcp.Config {
	config := e.Spec.Wire
	config.Authenticate = e.authenticator()
	config.Challenge = e.signIn.challenge
	config.ScopeChallenge = e.signIn.scopeChallenge
	config.PageOf = e.signIn.pageOf
	config.AlwaysOnPage = e.Spec.ApprovalPageAlways
	config.NamesClients = len(e.Spec.App.RequireApproval) > 0 || e.Spec.App.UndoWindow > 0
	config.OwnerOf = e.ownerOf
	config.Digest = e.Spec.Digest
	config.Secret = secret
	config.SiteHosts = hosts
	config.Logger = e.logger()
	return &config
}

func (e *Endpoint) admitter() *admit.Admitter {
	clientIP := e.Spec.Host.ClientIP
	return &admit.Admitter{Rules: e.Rules, Throttle: e.state.Throttle, ClientIP: clientIP, Logger: e.logger()}
}

func (e *Endpoint) authenticator() mcp.Authenticator {
	host := e.Spec.Host
	admitter := e.admitter()
	return func(r *http.Request) (*agent.Agent, error) {
		admitted, err := admitter.Admit(r)
		if err != nil {
			host.AdmissionFailed(admit.FailureOf(r, err), err)
		}
		return admitted, err
	}
}

// ownerOf says whose share of the server a request takes.
func (e *Endpoint) ownerOf(r *http.Request, caller *agent.Agent) mcp.Owner {
	if caller == nil {
		return mcp.Owner{Name: "unknown" + e.atAddress(r)}
	}
	owner := mcp.Owner{Name: caller.Principal()}
	name := caller.Identity().Agent
	for _, rule := range e.Rules {
		if rule.Name != name {
			continue
		}
		owner.IsPerson = rule.Auth.OwnScope || rule.Auth.Issuer != nil
		owner.IsShared = !owner.IsPerson && !rule.Auth.Anonymous
		if rule.Auth.Anonymous {
			// All who bring no credential are one principal, and only their addresses tell them apart.
			owner.Name += e.atAddress(r)
		}
	}
	return owner
}

func (e *Endpoint) atAddress(r *http.Request) string {
	return "@" + admit.SubnetOf(e.Spec.Host.ClientIP(r)).String()
}
