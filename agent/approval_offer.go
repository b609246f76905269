package agent

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/journal"
	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
)

// This file keeps what a person was shown for the repeated call that brings their answer.

// openOffer returns the offer that the call may bring the answer to, or nil.
func (c *Call) openOffer(ctx context.Context, digest string) (*journal.Offer, error) {
	offer, err := c.agent.app.journal.Offer(ctx, c.agent.journalOwner(), digest)
	if err != nil || offer == nil {
		return nil, err
	}
	// A client that is asked directly marks the call that brings its answer. Any other is a new question.
	if !offer.ByLink && !c.request.RequireApproval {
		return nil, nil
	}
	return offer, nil
}

// keepWhileOpen has the call's Approver keep a plan for as long as its question stays open. earlier is
// the offer that the plan came from, or nil.
func (c *Call) keepWhileOpen(digest string, plan *journal.Plan, earlier *journal.Offer) {
	ask := c.request.Approver
	if ask == nil {
		return
	}
	app, owner := c.agent.app, c.agent.journalOwner()
	c.request.Approver = func(ctx context.Context, proposal Proposal) Verdict {
		ctx, isLinked := journal.WatchLink(ctx)
		verdict := ask(ctx, proposal)
		// Only a question that goes by a link has anything to tell the caller.
		byLink := *isLinked || (verdict.Outcome == Deferred && verdict.Reason != "")
		isOpen := byLink || verdict.Outcome == Deferred
		isKept := earlier != nil && earlier.ByLink == byLink
		switch {
		case isOpen && !isKept:
			// There is one timeout to answer, and one to repeat the call. Without the offer, a row or a
			// date that changes meanwhile has the person asked again.
			offer := journal.Offer{Plan: *plan, ByLink: byLink}
			load.Report(ctx, app.journal.KeepOffer(ctx, owner, digest, offer, 2*app.config.ApprovalTimeout))
		case !isOpen && earlier != nil && verdict.Outcome != Unanswered:
			app.journal.DropOffer(ctx, owner, digest)
		}
		return verdict
	}
}

// relativeDates holds a change's "tomorrow" or "in 2 hours" to the time that a person was shown for it.
type relativeDates struct {
	// from is the time that they count from. Zero is the present.
	from time.Time
	// offer is where from was found, if an earlier call has asked.
	offer *journal.Offer
	// read has the times that they were read as, in Unix milliseconds.
	read map[int64]bool
}

func (d *relativeDates) note(times []time.Time) {
	for _, at := range times {
		if d.read == nil {
			d.read = map[int64]bool{}
		}
		d.read[at.UnixMilli()] = true
	}
}

// state adds to a Change's State. It is empty if the change has no relative date.
func (d *relativeDates) state() string {
	if len(d.read) == 0 {
		return ""
	}
	return fmt.Sprint(" dates ", slices.Sorted(maps.Keys(d.read)))
}

// recallDates has relative dates count from when the call's question was first asked, if it is open.
func (c *Call) recallDates(ctx context.Context) {
	mayChange := c.tool.Effect != Reads || cmp.Or(c.tool.Tier, Readonly) != Readonly
	isGated := len(c.agent.app.config.RequireApproval) > 0
	mayAsk := c.request.RequireApproval || (mayChange && isGated)
	if c.request.Approver == nil || !mayAsk {
		return
	}
	// If this fails they count from the present, and an answer about other times does not fit the Digest.
	offer, _ := c.openOffer(ctx, c.digestOf(""))
	if offer == nil {
		return
	}
	c.dates.from = offer.Plan.At
	c.dates.offer = offer
	c.access = nil
}

// keepDates fixes the time that the planned change's relative dates count from, before a person is asked.
func (c *Call) keepDates() {
	if len(c.dates.read) == 0 {
		return
	}
	c.dates.from = c.access.Now()
	c.keepWhileOpen(c.digestOf(""), &journal.Plan{At: c.dates.from}, c.dates.offer)
}
