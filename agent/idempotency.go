package agent

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/journal"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const maxKeyLength = 255

var keyArg = Arg{Name: "idempotency_key", Description: "Unique per change; a retry with it runs once"}

func isKeyArg(arg Arg) bool { return arg.Name == keyArg.Name && arg.Description == keyArg.Description }

// withKeyArgs gives idempotency_key to each tool that can change data, and names those tools. One that
// declares such an argument itself keeps it for its own use.
func withKeyArgs(declared []*Tool) (tools []*Tool, keyed map[string]bool) {
	keyed = map[string]bool{}
	for _, tool := range declared {
		hasOwn := slices.ContainsFunc(tool.Args, func(arg Arg) bool { return arg.isNamed(keyArg.Name) })
		if tool.Effect != Reads && !hasOwn {
			extended := *tool
			extended.Args = append(slices.Clone(tool.Args), keyArg)
			tool = &extended
			keyed[tool.Name] = true
		}
		tools = append(tools, tool)
	}
	return tools, keyed
}

// takeKey moves idempotency_key out of the arguments, so that neither the tool nor an approval sees it.
func (c *Call) takeKey() error {
	if !c.agent.app.keyed[c.tool.Name] {
		return nil
	}
	c.key = gjson.GetBytes(c.arguments, keyArg.Name).Str
	if utf8.RuneCountInString(c.key) > maxKeyLength {
		return security.Errorf(security.InvalidArgument,
			"%s takes at most %d characters. A UUID suits.", keyArg.Name, maxKeyLength)
	}
	if c.key != "" {
		c.arguments = compactjson.Without(gjson.ParseBytes(c.arguments), keyArg.Name)
	}
	return nil
}

// An attempt is what one [Agent.Execute] keeps while its tool is planned, approved and planned again.
type attempt struct {
	// claim is nil if the call has no key.
	claim   *journal.Claim
	effects *parse.Effects
	// plans holds the rows that a change of many is bound to, by what was asked for.
	plans map[string]*journal.Plan

	argumentsAreCounted bool
	// isPlanned is set once the tool has used a Call's own ways to plan a change. It then changes
	// nothing unless it returns one.
	isPlanned bool
	// foundNothing marks a change that had no rows. That is its outcome, though nothing is sent.
	foundNothing bool
	// showsNoData is set if the result holds only ids and times.
	showsNoData bool
	// returned holds the rows that a function returned, whose classes and ids its result may leave out.
	returned []security.Pointer
}

type attemptKey struct{}

func beginAttempt(ctx context.Context) context.Context {
	return context.WithValue(ctx, attemptKey{}, new(attempt))
}

// attemptOf never returns nil.
func attemptOf(ctx context.Context) *attempt {
	if current, ok := ctx.Value(attemptKey{}).(*attempt); ok {
		return current
	}
	return new(attempt)
}

// journalOwner is whose keys and changes the caller's are.
func (a *Agent) journalOwner() string { return strconv.Quote(a.owner) + a.principal.UserID }

// keyNamed binds a key to the tenants that came with the request. Those that follow from the user
// cannot differ between two callers of one owner.
func (a *Agent) keyNamed(name string) journal.Key {
	return journal.Key{Owner: a.journalOwner(), Name: name, Tenants: tenantsIn(a.caller.Tenancy)}
}

// journalKey reports false for a call that may run any number of times.
func (c *Call) journalKey() (journal.Key, bool) {
	if c.key != "" {
		return c.agent.keyNamed(c.key), true
	}
	answer := c.agent.keyNamed(c.request.AnswerID)
	answer.IsBrief = true
	return answer, answer.Name != ""
}

// performOnce is perform, unless a call with the same key has been made.
func (c *Call) performOnce(ctx context.Context) (performed, error) {
	key, hasKey := c.journalKey()
	if !hasKey {
		return c.perform(ctx)
	}
	claim, earlier, err := c.claim(ctx, key)
	switch {
	case errors.Is(err, journal.ErrOtherArguments) && key.IsBrief:
		// The Approver refuses an answer that is used up.
		return c.perform(ctx)
	case errors.Is(err, journal.ErrOtherArguments):
		return performed{}, security.Errorf(security.InvalidArgument, "This %s has been used with another tool, "+
			"tenant or arguments, and nothing was changed. Give a new change a new key.", keyArg.Name)
	case err != nil:
		return performed{}, err
	case claim == nil:
		return c.replay(ctx, earlier)
	}
	defer claim.Abandon()
	attemptOf(ctx).claim = claim
	done, err := c.perform(ctx)
	c.remember(ctx, done, err)
	return done, err
}

// claim waits for a call that has the key for as long as that call may take.
func (c *Call) claim(ctx context.Context, key journal.Key) (*journal.Claim, journal.Use, error) {
	digest, err := canonicalDigest(c.tool.Name, c.arguments)
	if err != nil {
		return nil, journal.Use{}, err
	}
	waiting, stop := context.WithTimeout(ctx, c.agent.app.config.ApprovalTimeout+c.tool.timeout())
	defer stop()
	claim, earlier, err := c.agent.app.journal.Claim(waiting, key, digest)
	if errors.Is(err, context.DeadlineExceeded) {
		err = security.Errorf(security.Timeout,
			"An earlier call with this %s is still under way. Repeat this one to learn its outcome.", keyArg.Name)
	}
	return claim, earlier, err
}

// underKey returns a Change that notes under the call's key that it is being made, and then is.
func underKey(change *Change) *Change {
	if change.keepsProgress {
		return change
	}
	guarded := *change
	guarded.Apply = func(ctx context.Context) (any, error) {
		current := attemptOf(ctx)
		if current.claim == nil {
			return change.Apply(ctx)
		}
		if err := current.claim.Send(ctx); err != nil {
			return nil, notMade(err)
		}
		ctx, current.effects = parse.WatchEffects(ctx)
		value, err := change.Apply(ctx)
		_, current.showsNoData = value.(writeResult)
		return value, err
	}
	return &guarded
}

// notMade adds to an error of the journal what follows from it.
func notMade(err error) error {
	if errors.Is(err, journal.ErrTakenOver) {
		return security.Errorf(security.Unavailable,
			"Another call with this %s has taken over. Repeat this one to learn its outcome.", keyArg.Name)
	}
	failure := *security.AsError(err)
	failure.Message += " Nothing was changed."
	return &failure
}

// remember keeps the outcome of a call that may have changed data. Any other leaves its key free.
func (c *Call) remember(ctx context.Context, done performed, failure error) {
	current := attemptOf(ctx)
	claim := current.claim
	actedAlone := !done.isChange && !current.isPlanned && c.tool.Effect != Reads
	if failure == nil && (actedAlone || current.foundNothing) {
		// The caller is owed the result whether or not it can be kept.
		_ = claim.Send(context.WithoutCancel(ctx))
	}
	switch {
	case !claim.IsOpen():
	case failure == nil:
		claim.Finish(ctx, c.outcomeOf(ctx, done.result))
	case current.effects.AllRefused():
		claim.Unsend(ctx)
	default:
		claim.Finish(ctx, c.outcomeOfFailure(ctx, failure))
	}
}

func withMember(object json.RawMessage, name, value string) json.RawMessage {
	return json.RawMessage(withKey(gjson.ParseBytes(object), name, gjson.Parse(value)).Raw)
}
