// Package admit turns a request into a caller. It tries the configuration's agents in order, fills
// in what the request decides of the caller's scope and tenants, and throttles guessing.
//
// It finds out who is calling, and must not decide what they may see. It must not import Caddy.
package admit

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/netip"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/oauth"
)

// An Admitter finds the agent that serves a request. It is safe for concurrent use.
type Admitter struct {
	Rules    []*Rule
	Throttle *Throttle
	// ClientIP returns the sender's address as the web server's trusted proxies report it. It is
	// the zero Addr for a caller on a Unix socket.
	ClientIP func(*http.Request) netip.Addr
	Logger   *slog.Logger
}

// Admit tries the rules in order. Once one's auth and match hold, its answer is final: what goes
// wrong after that must not hand the caller to a later rule, which may be a wider one.
func (a *Admitter) Admit(r *http.Request) (*agent.Agent, error) {
	var tokenRefusal error // why the request's own session token did not count
	var leastLack *oauth.ScopeError
	for _, rule := range a.Rules {
		id, applies, err := a.recognise(r, rule)
		if lack, ok := errors.AsType[*oauth.ScopeError](err); ok {
			// A later rule may ask for less.
			leastLack = lesserLack(leastLack, lack)
			continue
		}
		if err != nil {
			return nil, a.reportFailure(r, rule, err)
		}
		bringsToken := id.SessionToken != ""
		if !applies || (bringsToken && tokenRefusal != nil) {
			continue
		}
		caller, complete := rule.caller(r, id)
		if !complete {
			a.Logger.Warn("refused a caller whose principal or scope came out empty", "agent", rule.Name)
			return nil, agent.ErrUnauthenticated
		}
		admitted, err := a.admitAs(r, rule, caller)
		if !bringsToken || !isRefusal(err) {
			return admitted, err
		}
		tokenRefusal = err
	}
	if tokenRefusal != nil {
		return nil, tokenRefusal
	}
	if leastLack != nil {
		return nil, a.refuseScope(leastLack)
	}
	// A request with no credential is how a client learns that it needs one, and is no failure.
	if hasCredential(r) {
		return nil, a.Throttle.fail(a.ClientIP(r), a.Logger)
	}
	return nil, agent.ErrUnauthenticated
}

// lesserLack returns the one that asks a client for less. The first may be nil.
func lesserLack(first, second *oauth.ScopeError) *oauth.ScopeError {
	if first == nil || len(second.Missing) < len(first.Missing) {
		return second
	}
	return first
}

// refuseScope is for a token that its issuer signed, and so is no guess.
func (a *Admitter) refuseScope(lack *oauth.ScopeError) error {
	if lack.Misspelt {
		a.Logger.Warn("a token has a required scope only under its short name: put that in required_scopes",
			"required", lack.Missing)
	}
	return errors.Join(agent.ErrUnauthenticated, lack)
}

// recognise reports whether a rule's auth and match both hold, as far as shows without Parse Server.
func (a *Admitter) recognise(r *http.Request, rule *Rule) (Identity, bool, error) {
	id, accepted, err := rule.Auth.identify(r)
	_, lacksScope := errors.AsType[*oauth.ScopeError](err)
	switch {
	case lacksScope:
		return id, false, err
	case errors.Is(err, oauth.ErrLapsedToken):
		// It is no guess, and a throttled client would not learn that it should refresh.
		return id, false, agent.ErrUnauthenticated
	case err != nil:
		return id, false, fault.Authenticator.Outage(err)
	case !accepted || id == Identity{}:
		return id, false, nil
	case id.Anonymous && rule.Scope.Kind != ScopePublic && !isLocal(r, a.ClientIP(r)):
		return id, false, nil
	}
	// Matchers come second so that they can test the placeholders that auth has set.
	matches, err := rule.matches(r)
	return id, matches, err
}

func (rule *Rule) matches(r *http.Request) (bool, error) {
	if !rule.HasMatch {
		return true, nil
	}
	matches, err := rule.Match(r)
	return matches && err == nil, err
}

// reportFailure logs an outage, whose cause the caller is not told, and returns what they are told.
func (a *Admitter) reportFailure(r *http.Request, rule *Rule, err error) error {
	failure := fault.AsError(err)
	if failure.Code == fault.Unavailable && failure.Cause != nil && r.Context().Err() == nil {
		a.Logger.Error("a credential could not be checked", "agent", rule.Name, "cause", failure.Cause.Error())
	}
	return failure
}

// admitAs has the caller looked up in the app, through the throttle if their token may be a guess.
func (a *Admitter) admitAs(r *http.Request, rule *Rule, caller claim) (*agent.Agent, error) {
	from := a.ClientIP(r)
	leave, err := a.Throttle.joinBurst(r.Context(), from, caller.Scope)
	if err != nil {
		return nil, err
	}
	defer leave()
	lookUp := func(ctx context.Context) (*agent.Agent, error) { return rule.Factory.Admit(ctx, caller.Caller) }
	if caller.untrustedToken != "" {
		return a.Throttle.try(r.Context(), from, caller.untrustedToken, a.Logger, lookUp)
	}
	admitted, err := lookUp(r.Context())
	if errors.Is(err, agent.ErrUnauthenticated) && rule.Scope.Kind == ScopeSession {
		const message = "Parse Server does not know the session token in this agent's scope: replace it"
		a.Logger.Error(message, "agent", rule.Name)
	}
	return admitted, err
}

func isRefusal(err error) bool {
	return errors.Is(err, agent.ErrUnauthenticated) || errors.Is(err, errThrottled)
}

// Failure is why a request admitted nobody. Refused and Throttled are labels in metrics.
type Failure string

// The kinds of Failure.
const (
	// NoCredential is how a client learns that it needs one.
	NoCredential Failure = "no_credential" //nolint:gosec // the name of an outcome
	// Refused means that no rule took the credential.
	Refused Failure = "refused"
	// Throttled means that the sender has failed too often.
	Throttled Failure = "throttled"
	// Undecided means that the credential could not be checked.
	Undecided Failure = "undecided"
)

// FailureOf classifies an error of [Admitter.Admit].
func FailureOf(r *http.Request, err error) Failure {
	switch {
	case errors.Is(err, errThrottled):
		return Throttled
	case !errors.Is(err, agent.ErrUnauthenticated):
		return Undecided
	case hasCredential(r):
		return Refused
	}
	return NoCredential
}
