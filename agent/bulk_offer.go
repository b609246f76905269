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
	subject := fmt.Sprintf("%s %s%s", c.request.Tool, b.kind, c.agent.onBehalfOf())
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
	offer, err := c.openOffer(ctx, digest)
	if err != nil || offer == nil {
		return err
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
	if b.kind != journal.Create {
		b.call.keepWhileOpen(b.digest, b.plan, b.offer)
	}
}
