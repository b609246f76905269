// Package inspect answers an operator's questions about a live app: what configuration to start
// from, whether one fits the app, and what it lets a caller reach. It changes nothing in the app,
// and prints no key, token or value of a row.
package inspect

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/store"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// Deployment is one handler's configuration, with its secrets read.
type Deployment struct {
	agent.Config
	MongoWriteURI string
	Redis         *store.RedisConfig // nil with no shared store
	Agents        []Agent
}

// Agent is one kind of caller.
type Agent struct {
	agent.Definition
	Scope ScopeKind
	// Subject is the scope's token, user id or role name. It is empty if each request brings its own.
	Subject string
	// Mint is set if a session is made for a Subject who has none. Nothing here makes one.
	Mint    bool
	Tenancy []security.Tenancy
}

// ScopeKind says whose rights an Agent has.
type ScopeKind int

// The kinds of scope.
const (
	// SignedIn is a user with a session: their own, or one that is borrowed to impersonate them.
	SignedIn ScopeKind = iota
	// Session is a session that the configuration holds.
	Session
	Master
	Public
	ActAsUser
	ActAsRole
)

// newUser is the id of a user who has just signed up, and so has no roles and owns nothing.
const newUser = "the-user"

// reach asks the gates themselves about a caller whose scope has this subject.
func (a *Agent) reach(ctx context.Context, app *agent.App, subject string) (*agent.Reach, error) {
	factory, err := app.Define(a.Definition)
	if err != nil {
		return nil, err
	}
	caller := agent.Caller{Tenancy: a.Tenancy}
	switch a.Scope {
	case SignedIn:
		return factory.ReachSignedIn(ctx, caller, subject)
	case Session:
		caller.Scope = agent.SessionScope(subject)
	case Master:
		caller.Scope = agent.MasterScope()
	case Public:
		caller.Scope = agent.PublicScope()
	case ActAsUser:
		caller.Scope = agent.UserScope(subject)
	case ActAsRole:
		caller.Scope = agent.RoleScope(subject)
	}
	reach, err := factory.Reach(ctx, caller)
	if errors.Is(err, agent.ErrUnauthenticated) {
		if a.Scope == Session {
			return nil, errors.New("Parse Server does not accept the session token of its scope") //nolint:staticcheck // a name
		}
		return nil, fmt.Errorf("the app has no user or role %q", subject)
	}
	return reach, err
}

var quiet = slog.New(slog.DiscardHandler)

// newApp returns an App that shares nothing with a running server, and repeats none of its warnings.
func (d *Deployment) newApp() (*agent.App, error) {
	config := d.Config
	config.Limiter, config.Indexes, config.Observe, config.Logger = nil, nil, nil, quiet
	return agent.NewApp(config)
}

// cause words an error for the operator, who may know what a caller may not.
func cause(err error) string {
	if known, ok := errors.AsType[*fault.Error](err); ok && known.Cause != nil && known.Code != fault.ParseError && known.Code != fault.Timeout {
		err = known.Cause
	}
	return strings.TrimSuffix(err.Error(), ".")
}

// count is like "1 row" and "2 rows".
func count[N int | int64](n N, noun string) string {
	switch {
	case n == 1:
		return "1 " + noun
	case strings.HasSuffix(noun, "s"):
		return fmt.Sprintf("%d %ses", n, noun)
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
