package mcp

import (
	"context"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/journal"
)

// An ApprovalPage asks one caller in their browser.
type ApprovalPage interface {
	// Ask defers a call with a link, or gives the answer that the person gave there.
	Ask(context.Context, agent.Proposal) agent.Verdict
	// IsAnswered reports whether Ask has such an answer.
	IsAnswered(context.Context, agent.Proposal) (bool, error)
	// Withdraw closes the question, if there is one.
	Withdraw(context.Context, agent.Proposal) error
}

// orOnPage takes to the caller's page, if they have one, a question that their client does not settle.
func (a *approvalCall) orOnPage(askClient agent.Approver) agent.Approver {
	if a.settings.PageOf == nil {
		return askClient
	}
	return func(ctx context.Context, proposal agent.Proposal) agent.Verdict {
		page := a.settings.PageOf(a.request, a.agent)
		if page == nil {
			return askClient(ctx, proposal)
		}
		if a.settings.AlwaysOnPage {
			return a.askOnPage(ctx, page, proposal)
		}
		answered, err := page.IsAnswered(ctx, proposal)
		if err != nil {
			return a.failed(ctx, err)
		}
		if answered {
			return a.askOnPage(ctx, page, proposal)
		}
		return a.followUp(ctx, page, proposal, askClient(ctx, proposal))
	}
}

// followUp takes the client's verdict.
func (a *approvalCall) followUp(
	ctx context.Context, page ApprovalPage, proposal agent.Proposal, verdict agent.Verdict,
) agent.Verdict {
	switch verdict {
	case noCapability, noSession, noStream:
		return a.askOnPage(ctx, page, proposal)
	case approved:
		if err := page.Withdraw(ctx, proposal); err != nil {
			return a.failed(ctx, err)
		}
	case rejected, dismissed:
		// Some hosts say no without showing anyone the question.
		onPage := a.askOnPage(ctx, page, proposal)
		if onPage.Outcome == agent.Approved {
			return onPage
		}
		if onPage.Outcome == agent.Deferred {
			journal.NoteLink(ctx)
			a.advice = " If the user said no, stop here. But your client may have answered without showing them " +
				"the question. In that case: " + onPage.Reason
		}
	}
	return verdict
}

func (a *approvalCall) askOnPage(ctx context.Context, page ApprovalPage, proposal agent.Proposal) agent.Verdict {
	verdict := page.Ask(ctx, proposal)
	if verdict == tooManyPending {
		a.reportLimit(fault.LimitApprovals)
	}
	return verdict
}

// advise adds the link, if there is one, to the error of a call that the client declined.
func (a *approvalCall) advise(err error) error {
	if a.advice == "" || err == nil {
		return err
	}
	advised := *fault.AsError(err)
	advised.Message += a.advice
	return &advised
}
