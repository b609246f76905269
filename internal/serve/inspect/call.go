package inspect

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/journal"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/admit"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/endpoint"
)

var errUnfinished = errors.New(
	"the change is unfinished, and ends with this command: read the rows to see which are left")

// Actor is a [Caller], with the rest of what their request would bring.
type Actor struct {
	Caller
	// Session is a Parse session token, in place of User.
	Session string
	// Tenants has a value for each of the agent's tenants that takes one from a request.
	Tenants []string
}

// Call runs one tool, and returns what a model would be given. The agent's auth and match are taken
// as passed, since whoever has the configuration has its keys. Every later gate is the real one.
func Call(ctx context.Context, e *endpoint.Endpoint, actor Actor, request agent.Request) (json.RawMessage, error) {
	rule, err := chooseAgent(e.Rules, actor.Agent)
	if err != nil {
		return nil, err
	}
	if err := actor.checkFits(rule); err != nil {
		return nil, err
	}
	if gjson.GetBytes(request.Arguments, "idempotency_key").String() != "" {
		return nil, errors.New("call keeps no journal, so it would not know a repeat: leave idempotency_key out")
	}
	p := probe{backend: e.Backend}
	subject, err := p.subjectToActAs(ctx, rule.Scope, actor)
	if err != nil {
		return nil, err
	}
	admitted, err := actor.admit(ctx, rule, subject)
	if err != nil {
		return nil, fmt.Errorf("%w%s", err, p.batchNote(ctx, err))
	}
	result, err := admitted.Execute(journal.AwaitWhole(ctx), request)
	if err != nil {
		return nil, errors.New(describeFailure(err) + p.batchNote(ctx, err))
	}
	return result, nil
}

// CheckFinished fails for the result of a change to many rows that was stopped short.
func CheckFinished(ctx context.Context, e *endpoint.Endpoint, result json.RawMessage) error {
	status := journal.Status(gjson.GetBytes(result, "status").Str)
	isUnfinished := status == journal.Running || status == journal.Interrupted
	if !isUnfinished || !gjson.GetBytes(result, "change_id").Exists() {
		return nil
	}
	p := probe{backend: e.Backend}
	return fmt.Errorf("%w%s", errUnfinished, p.batchNote(ctx, errUnfinished))
}

// takesToken reports whether a scope's subject is a session token.
func takesToken(scope admit.Scope) bool {
	return scope.Kind == admit.ScopeOwn || scope.Kind == admit.ScopeSession
}

// checkFits is stricter than for a description, which can do with a user who does not exist.
func (a Actor) checkFits(rule *admit.Rule) error {
	if err := a.Caller.checkFits(rule); err != nil {
		return err
	}
	needsSession := takesToken(rule.Scope) && servesAnyUser(rule)
	switch {
	case a.Session != "" && !needsSession:
		return fmt.Errorf("the scope of agent %s takes no session from a request: leave --session out", rule.Name)
	case a.Session != "" && a.User != "":
		return errors.New("a session already says who the user is: give --user or --session, not both")
	case a.Session == "" && a.User == "" && needsSession:
		return fmt.Errorf("agent %s acts as whoever has signed in: "+
			"give --user <id or username>, or --session <token>", rule.Name)
	case a.Session == "" && a.User == "" && servesAnyUser(rule):
		return fmt.Errorf("agent %s acts as the user that a request names: give one with --user", rule.Name)
	}
	return a.checkTenants(rule)
}

func (a Actor) checkTenants(rule *admit.Rule) error {
	needed := 0
	for _, tenant := range rule.Tenants {
		if tenant.Value.PerRequest() {
			needed++
		}
	}
	switch {
	case len(a.Tenants) == needed:
		return nil
	case needed == 0:
		return fmt.Errorf("agent %s takes no tenant from a request: leave --tenant out", rule.Name)
	}
	return fmt.Errorf("agent %s takes %s from each request: give each with --tenant, in the order of its lines",
		rule.Name, count(needed, "tenant"))
}

// subjectToActAs returns the session token, user id or role name for a scope that the actor fits.
func (p *probe) subjectToActAs(ctx context.Context, scope admit.Scope, actor Actor) (string, error) {
	if actor.User == "" {
		return cmp.Or(scope.Value.Fixed, actor.Session, actor.Role), nil
	}
	if !p.backend.ReadsSchema() {
		return "", errors.New("finding a session for --user takes master_key or mongo_uri: " +
			"set one, or give --session <token>")
	}
	if err := p.readSchema(ctx, parse.OptionNames); err != nil {
		return "", err
	}
	id, err := p.findUser(ctx, actor.User)
	if err != nil || !takesToken(scope) {
		return id, err
	}
	ctx, cancel := context.WithTimeout(ctx, questionTimeout)
	defer cancel()
	token, err := p.sessionOf(ctx, id, !p.backend.Parse.HasMasterKey())
	if err != nil {
		return "", fmt.Errorf("the user's sessions cannot be read: %s", explain(err))
	}
	if token == "" {
		return "", fmt.Errorf("%s has no live session to borrow: log in to the app as that user", actor.User)
	}
	return token, nil
}

func (a Actor) admit(ctx context.Context, rule *admit.Rule, subject string) (*agent.Agent, error) {
	ctx, cancel := context.WithTimeout(ctx, questionTimeout)
	defer cancel()
	admitted, err := rule.Factory.Admit(ctx, agent.Caller{
		Scope:     rule.Scope.Of(subject),
		Principal: rule.Principal.Fixed,
		Label:     rule.Label.Fixed,
		Tenancy:   rule.TenancyWith(a.Tenants),
	})
	switch {
	case err == nil:
		return admitted, nil
	case !errors.Is(err, agent.ErrUnauthenticated):
		return nil, fmt.Errorf("agent %s: %s", rule.Name, explain(err))
	case a.Session != "":
		return nil, errors.New("--session: Parse Server does not accept this token: log in again for a new one")
	case takesToken(rule.Scope):
		return nil, fmt.Errorf("agent %s: %w", rule.Name, errSessionRefused)
	case rule.Scope.Kind == admit.ScopeImpersonate:
		return nil, fmt.Errorf("agent %s: the app has no user %q with a live session", rule.Name, subject)
	}
	return nil, fmt.Errorf("agent %s: the app has no user or role %q", rule.Name, subject)
}

// describeFailure adds the cause that a running server would put in its log.
func describeFailure(err error) string {
	failure := fault.AsError(err)
	text := string(failure.Code) + ": " + failure.Message
	switch failure.Code {
	case fault.InternalError, fault.Unavailable, fault.AccessDenied:
		if failure.Cause != nil {
			text += "\nThe cause, which a model is not told: " + failure.Cause.Error()
		}
	}
	return text
}

// batchNote returns a line for a failure on a Parse Server whose /batch is broken, and otherwise "".
// Cloud Code can turn that fault into any error, so the failure's own words do not tell.
func (p *probe) batchNote(ctx context.Context, failure error) string {
	_, isNamed := errors.AsType[*parse.Misconfiguration](failure)
	// After a timeout, another question would only double the wait.
	if isNamed || fault.AsError(failure).Code == fault.Timeout {
		return ""
	}
	mistake := p.brokenBatch(ctx)
	if mistake == nil {
		return ""
	}
	return "\nThis may be the cause: " + mistake.Error()
}
