package agent

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/parse-mcp/caddy-parse-mcp/internal/journal"
	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
)

// An approval binds the rows that were shown. So a change of many is not planned afresh after it: the
// plan is kept, in the attempt if the call waits for the answer, and in the journal if a repeated call
// brings it.

// recall binds the bulk to the plan that a person was shown for the same request, if there is one.
func (b *bulk) recall(ctx context.Context, request json.RawMessage) error {
	c := b.call
	subject := fmt.Sprintf("%s %s %q", c.request.Tool, b.kind, tenantsIn(c.agent.caller.Tenancy))
	digest, err := canonicalDigest(subject, request)
	if err != nil {
		return err
	}
	b.digest = digest
	if plan := attemptOf(ctx).plans[digest]; plan != nil {
		b.bind(plan)
		return nil
	}
	if !c.needsApproval(b.tier()) {
		return nil
	}
	offer, err := c.agent.app.journal.Offer(ctx, c.agent.journalOwner(), digest)
	if err != nil || offer == nil {
		return err
	}
	// A client that is asked directly marks the call that brings its answer. Any other is a new question.
	if !offer.ByLink && !c.request.RequireApproval {
		return nil
	}
	b.offer = offer
	b.bind(&offer.Plan)
	return load.Keep(ctx, load.Rows, len(offer.Plan.Targets)*targetBytes)
}

// keepForApproval keeps the plan for when the answer comes. New rows are never recalled, since nobody
// else can edit them.
func (b *bulk) keepForApproval(ctx context.Context) {
	current := attemptOf(ctx)
	if current.plans == nil {
		current.plans = map[string]*journal.Plan{}
	}
	current.plans[b.digest] = b.plan
	ask := b.call.request.Approver
	if ask == nil || b.kind == journal.Create {
		return
	}
	b.call.request.Approver = func(ctx context.Context, proposal Proposal) Verdict {
		ctx, isLinked := journal.WatchLink(ctx)
		verdict := ask(ctx, proposal)
		// Only a question that goes by a link has anything to tell the caller.
		byLink := *isLinked || (verdict.Outcome == Deferred && verdict.Reason != "")
		b.updateOffer(ctx, verdict.Outcome, byLink)
		return verdict
	}
}

func (b *bulk) updateOffer(ctx context.Context, outcome Outcome, byLink bool) {
	app, owner := b.call.agent.app, b.call.agent.journalOwner()
	isOpen := byLink || outcome == Deferred
	isKept := b.offer != nil && b.offer.ByLink == byLink
	switch {
	case isOpen && !isKept:
		// There is one timeout to answer, and one to repeat the call. Without the offer, a row that
		// changes meanwhile has the person asked again.
		offer := journal.Offer{Plan: *b.plan, ByLink: byLink}
		_ = app.journal.KeepOffer(ctx, owner, b.digest, offer, 2*app.config.ApprovalTimeout)
	case !isOpen && b.offer != nil && outcome != Unanswered:
		app.journal.DropOffer(ctx, owner, b.digest)
	}
}
