package agent

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/internal/option"
	"github.com/parse-mcp/caddy-parse-mcp/internal/outcome"
	"github.com/parse-mcp/caddy-parse-mcp/internal/preview"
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
	// Digest is equal for two proposals only if the principal, the user and tenants that it acts for, the
	// tool, the arguments and the state of the target are. An approval that is kept for a repeated call
	// must be bound to it.
	Digest string
	// Timeout is how long the person has.
	Timeout time.Duration

	question preview.Question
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
	if err := option.CheckApprovalTiers(c.RequireApproval); err != nil {
		return err
	}
	return option.NotNegative("approval_timeout", c.ApprovalTimeout)
}

// commit applies a change, after approval if its tier needs that.
func (c *Call) commit(ctx context.Context, change *Change) (any, error) {
	if c.needsApproval(change.Tier) {
		c.keepDates()
		if err := c.seekApproval(ctx, change); err != nil {
			return nil, err
		}
		replanned, err := c.replan(ctx, change)
		if err != nil {
			return nil, err
		}
		change = replanned
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	// A caller who is refused the answer to a change would make it again.
	load.Insist(ctx)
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
		return &Approval{
			Agent:    c.agent.factory.definition.Name,
			Tool:     c.tool.Name,
			Tier:     change.Tier,
			Verdict:  verdict,
			Duration: time.Since(started),
			call:     c,
		}
	})
	if verdict.Outcome == Approved {
		return nil
	}
	if verdict.Reason == "" {
		return notApproved(string(verdict.Outcome))
	}
	return notApproved(verdict.Reason)
}

func notApproved(reason string) error {
	return security.Errorf(security.ApprovalDenied, "Not approved (%s). Nothing was changed.", reason)
}

func (c *Call) ask(ctx context.Context, change *Change) (Verdict, error) {
	if c.request.Approver == nil {
		return Verdict{Outcome: Unanswered, Reason: "there is no way to ask a person"}, nil
	}
	proposal, err := c.propose(ctx, change)
	if err != nil {
		return Verdict{}, err
	}
	waiting, stop := context.WithTimeout(ctx, proposal.Timeout)
	defer stop()
	verdict := c.request.Approver(waiting, proposal)
	if verdict.Outcome == Approved && waiting.Err() != nil {
		return Verdict{Outcome: Unanswered, Reason: "the answer came too late"}, nil
	}
	switch verdict.Outcome {
	case Approved, Denied, Deferred:
		return verdict, nil
	}
	return Verdict{Outcome: Unanswered, Reason: verdict.Reason}, nil
}

// replan passes every gate again: the caller, the policy and the row may all have changed while a
// person was deciding.
func (c *Call) replan(ctx context.Context, approved *Change) (*Change, error) {
	const signedOut = "your credential ended during the wait"
	readmitted, err := c.readmit(ctx)
	if errors.Is(err, ErrUnauthenticated) {
		return nil, notApproved(signedOut)
	}
	if err != nil {
		return nil, err
	}
	if readmitted.owner != c.agent.owner || readmitted.principal.UserID != c.agent.principal.UserID {
		return nil, notApproved(signedOut)
	}
	// Nothing keeps the first plan from here on, so its memory serves the second.
	state, tier := approved.State, approved.Tier
	load.Reuse(ctx, approved.treeBytes)
	again := readmitted.newCall(c.request)
	again.dates.from = c.dates.from
	value, err := again.plan(ctx)
	if err != nil {
		return nil, err
	}
	change, isChange := value.(*Change)
	hasSameDates := again.dates.state() == c.dates.state()
	if !isChange || change.State != state || change.Tier != tier || !hasSameDates {
		return nil, notApproved("the data changed during the wait; read it and ask again")
	}
	return change, nil
}

func (c *Call) readmit(ctx context.Context) (*Agent, error) {
	if c.request.Readmit != nil {
		return c.request.Readmit(ctx)
	}
	return c.agent.factory.Admit(ctx, c.agent.caller)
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
