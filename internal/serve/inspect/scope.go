package inspect

import (
	"context"
	"errors"
	"fmt"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/admit"
)

// newUser is the id of a user who has just signed up, and so has no roles and owns nothing.
const newUser = "the-user"

//nolint:staticcheck // It starts with a name.
var errSessionRefused = errors.New("Parse Server does not accept the session token of its scope")

// isSignedIn reports whether a scope's caller is a user whose session the configuration does not
// hold: it comes with the request, or is borrowed to impersonate them.
func isSignedIn(scope admit.Scope) bool {
	switch scope.Kind {
	case admit.ScopeOwn, admit.ScopeImpersonate:
		return true
	case admit.ScopeSession:
		return scope.Value.PerRequest()
	}
	return false
}

// hasSession reports whether a scope's calls go with a session token.
func hasSession(scope admit.Scope) bool {
	return isSignedIn(scope) || scope.Kind == admit.ScopeSession
}

func isMaster(rule *admit.Rule) bool { return rule.Scope.Kind == admit.ScopeMaster }

// actsAs reports whether an agent has a user's or a role's rights, and no credential for Parse Server.
func actsAs(rule *admit.Rule) bool {
	return rule.Scope.Kind == admit.ScopeUser || rule.Scope.Kind == admit.ScopeRole
}

// callsAsClient reports whether an agent's requests reach Parse Server as those of the app's own clients do.
func callsAsClient(rule *admit.Rule) bool { return !isMaster(rule) && !actsAs(rule) }

// reachOf asks the gates themselves about a caller whose scope has this token, user id or role
// name. It makes no session, even for a scope that would.
func reachOf(ctx context.Context, rule *admit.Rule, subject string) (*agent.Reach, error) {
	ctx, cancel := context.WithTimeout(ctx, questionTimeout)
	defer cancel()
	caller := agent.Caller{Tenancy: rule.WrittenTenancy()}
	if isSignedIn(rule.Scope) {
		return rule.Factory.ReachSignedIn(ctx, caller, subject)
	}
	caller.Scope = rule.Scope.Of(subject)
	reach, err := rule.Factory.Reach(ctx, caller)
	if !errors.Is(err, agent.ErrUnauthenticated) {
		return reach, err
	}
	if rule.Scope.Kind == admit.ScopeSession {
		return nil, errSessionRefused
	}
	return nil, fmt.Errorf("the app has no user or role %q", subject)
}
