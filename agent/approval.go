package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/outcome"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const defaultApprovalTimeout = 300 * time.Second

// ErrApprovalDeferred is the cause of the error that follows a [Deferred] verdict.
var ErrApprovalDeferred = outcome.ErrApprovalDeferred

// Approver asks a person about a change that policy allows. It must return once ctx ends.
type Approver func(ctx context.Context, proposal Proposal) Verdict

// Proposal is a change that awaits approval.
type Proposal struct {
	Tool string
	Tier Tier
	// Message spells the change out in plain text.
	Message string
	// Preview is {tool, args, before?, after?, dry_run?}.
	Preview json.RawMessage
	// Digest is equal for two proposals only if the principal, the tool, the arguments and the
	// state of the target are. An approval that is kept for a repeated call must be bound to it.
	Digest string
	// Timeout is how long the person has.
	Timeout time.Duration
}

// Outcome is how an [Approver] ended. Only [Approved] lets a change go ahead.
type Outcome string

// The outcomes.
const (
	Approved Outcome = "approve"
	Denied   Outcome = "deny"
	// Unanswered means that nobody could be asked, or nobody answered in time.
	Unanswered Outcome = "unavailable"
	// Deferred means that the question goes out by another route. The call ends, and can be repeated.
	Deferred Outcome = "deferred"
)

// Verdict is an [Approver]'s answer.
type Verdict struct {
	Outcome Outcome
	// Reason is a few fixed words. The caller and the event both get them.
	Reason string
}

func (c Config) validateApproval() error {
	for _, tier := range c.RequireApproval {
		if tier != Write && tier != Admin {
			_, err := parseTier(string(tier))
			return cmp.Or(err, errors.New("require_approval takes write and admin: a read changes nothing to approve"))
		}
	}
	if c.ApprovalTimeout < 0 {
		return errors.New("approval_timeout must be positive")
	}
	return nil
}

// warnIfUngated tells the operator, once, of an agent that can change data with nobody asked.
func (f *Factory) warnIfUngated() {
	config := &f.app.config
	var ungated []string
	for _, tier := range []Tier{Write, Admin} {
		if f.canChange(tier) && !slices.Contains(config.RequireApproval, tier) {
			ungated = append(ungated, string(tier))
		}
	}
	if len(ungated) > 0 {
		config.Logger.Warn("this agent can change data with no approval: add "+strings.Join(ungated, " and ")+" to require_approval", "agent", f.definition.Name)
	}
}

// canChange reports whether the switches open a method or a tool of this tier to the agent.
func (f *Factory) canChange(tier Tier) bool {
	_, closed := f.app.closedSwitch(switchesFor(tier))
	open := !closed
	for _, tool := range f.app.config.Tools {
		_, closed := f.app.closedSwitch(tool.Switches)
		open = open || tool.Tier == tier && tool.Effect != Reads && !closed
	}
	return open && f.definition.Permissions.Includes(tier)
}

// commit applies a change, after approval if its tier needs that.
func (c *Call) commit(ctx context.Context, change *Change) (any, error) {
	if c.request.RequireApproval || slices.Contains(c.agent.app.config.RequireApproval, change.Tier) {
		if err := c.seekApproval(ctx, change); err != nil {
			return nil, err
		}
		var err error
		if change, err = c.replan(ctx, change); err != nil {
			return nil, err
		}
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return within(ctx, c.tool, change.Apply)
}

func (c *Call) seekApproval(ctx context.Context, change *Change) error {
	started := time.Now()
	verdict, err := c.ask(ctx, change)
	if err != nil {
		return err
	}
	if verdict.Outcome == Deferred {
		message := "The change awaits approval, and nothing was changed. " + verdict.Reason
		return &security.Error{Code: security.ApprovalDenied, Message: message, Cause: ErrApprovalDeferred}
	}
	c.agent.app.emit(ctx, func() Event {
		return &Approval{Agent: c.agent.factory.definition.Name, Tool: c.tool.Name, Tier: change.Tier, Verdict: verdict, Duration: time.Since(started), call: c}
	})
	if verdict.Outcome != Approved {
		return notApproved(cmp.Or(verdict.Reason, string(verdict.Outcome)))
	}
	return nil
}

func notApproved(reason string) error {
	return security.Errorf(security.ApprovalDenied, "Not approved (%s). Nothing was changed.", reason)
}

func (c *Call) ask(ctx context.Context, change *Change) (Verdict, error) {
	if c.request.Approver == nil {
		return Verdict{Unanswered, "there is no way to ask a person"}, nil
	}
	proposal, err := c.propose(ctx, change)
	if err != nil {
		return Verdict{}, err
	}
	waiting, stop := context.WithTimeout(ctx, proposal.Timeout)
	defer stop()
	switch verdict := c.request.Approver(waiting, proposal); {
	case verdict.Outcome == Approved && waiting.Err() != nil:
		return Verdict{Unanswered, "the answer came too late"}, nil
	case verdict.Outcome == Approved, verdict.Outcome == Denied, verdict.Outcome == Deferred:
		return verdict, nil
	default:
		return Verdict{Unanswered, verdict.Reason}, nil
	}
}

// replan passes every gate again: the caller, the policy and the row may all have changed while a
// person was deciding.
func (c *Call) replan(ctx context.Context, approved *Change) (*Change, error) {
	readmit := c.request.Readmit
	if readmit == nil {
		readmit = func(ctx context.Context) (*Agent, error) { return c.agent.factory.Admit(ctx, c.agent.caller) }
	}
	now, err := readmit(ctx)
	if errors.Is(err, ErrUnauthenticated) || err == nil && (now.owner != c.agent.owner || now.principal.UserID != c.agent.principal.UserID) {
		return nil, notApproved("your credential ended during the wait")
	}
	if err != nil {
		return nil, err
	}
	value, err := now.newCall(c.request).plan(ctx)
	if err != nil {
		return nil, err
	}
	change, isChange := value.(*Change)
	if !isChange || change.State != approved.State || change.Tier != approved.Tier {
		return nil, notApproved("the data changed during the wait; read it and ask again")
	}
	return change, nil
}

// Approval is the Event of a question that was settled, or could not be asked.
type Approval struct {
	Agent    string
	Tool     string
	Tier     Tier
	Verdict  Verdict
	Duration time.Duration

	call *Call
}

// Name implements [Event].
func (*Approval) Name() string { return "parse.agent.approval" }

// AppendAttrs implements [Event].
func (e *Approval) AppendAttrs(to []slog.Attr) []slog.Attr {
	attrs := append(attrList(to),
		slog.Duration("duration", e.Duration),
		slog.String("tool", e.Tool),
		slog.String("effective_permission", string(e.Tier)),
		slog.Duration("timeout", e.call.agent.app.config.ApprovalTimeout),
		slog.String("outcome", string(e.Verdict.Outcome)),
	)
	attrs.text("reason", e.Verdict.Reason)
	attrs.caller(e.call)
	return attrs
}
