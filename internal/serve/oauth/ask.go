package oauth

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/preview"
	"github.com/parse-mcp/caddy-parse-mcp/internal/store"
)

// This file is the approval page as a call meets it.

func unanswered(reason string) agent.Verdict {
	return agent.Verdict{Outcome: agent.Unanswered, Reason: reason}
}

// Ask gives the verdict on a Parse user's call. The first call is deferred with a link; once the
// user has answered there, one repeat of it by the same client gets their answer.
func (s *Server) Ask(ctx context.Context, r Request, userID string, asked preview.Question) agent.Verdict {
	if r.Endpoint == "" {
		return unanswered("the approval page has no address; the operator can set public_url")
	}
	verdict, err := s.ask(ctx, r, userID, asked)
	switch {
	case errors.Is(err, errTooManyQuestions), errors.Is(err, errPreviewTooLarge):
		return unanswered(err.Error())
	case err != nil:
		s.config.Logger.ErrorContext(ctx, "an approval failed", "cause", err.Error())
		return unanswered("the session store failed")
	}
	return verdict
}

func (s *Server) ask(ctx context.Context, r Request, userID string, asked preview.Question) (agent.Verdict, error) {
	s, err := s.withSealer()
	if err != nil {
		return agent.Verdict{}, err
	}
	q, err := s.questionFor(ctx, userID, asked)
	switch {
	case err != nil:
		return agent.Verdict{}, err
	case q.isAnswered():
		return s.takeAnswer(ctx, q)
	case q.Stage == pending:
		return deferredTo(r, q.id, "", q.Deadline.Sub(s.now())), nil
	}
	if err := s.addQuestion(ctx, q, userID, asked); err != nil {
		return agent.Verdict{}, err
	}
	added := listing{ID: q.id, Asker: asked.Asker, Call: asked.Call, Forget: s.now().Add(2 * asked.Timeout)}
	earlier, err := s.list(ctx, userID, added)
	if err != nil {
		return agent.Verdict{}, err
	}
	hasChanged, err := s.outdate(ctx, earlier)
	if err != nil {
		return agent.Verdict{}, err
	}
	var why string
	switch {
	case hasChanged || q.Stage == outdated:
		why = "The " + subjectOf(asked.Target) + " has changed since the user was asked, so they must be asked again. "
	case q.Stage == lapsed:
		why = "The user's approval was not used in time. "
	case q.Stage == expired && q.record != nil:
		why = "The earlier link expired with no answer. "
	}
	return deferredTo(r, q.id, why, asked.Timeout), nil
}

func subjectOf(target *preview.Target) string {
	if target == nil {
		return "data"
	}
	return "row"
}

func deferredTo(r Request, id, why string, left time.Duration) agent.Verdict {
	reason := fmt.Sprintf("%sAsk the user to open %s within %s, sign in and answer. "+
		"Then repeat this call with the same arguments.", why, approvalLink(r, id), preview.InWords(left))
	return agent.Verdict{Outcome: agent.Deferred, Reason: reason}
}

func approvalLink(r Request, id string) string { return r.link(approvePath) + "?id=" + id }

// questionFor returns the question about this call of this client, with the data as it is.
func (s *Server) questionFor(ctx context.Context, userID string, asked preview.Question) (*question, error) {
	q, err := s.loadQuestion(ctx, s.sealer.name("question", userID+" "+asked.Digest+" "+asked.Asker))
	if err != nil || q.record != nil {
		return q, err
	}
	// The first format names no client.
	first, err := s.loadQuestion(ctx, s.sealer.name("question", userID+" "+asked.Digest))
	if err != nil || first.Stage == pending || first.isAnswered() {
		return first, err
	}
	return q, nil
}

// outdate closes questions that were about other data. It reports whether the call was still open.
func (s *Server) outdate(ctx context.Context, earlier []listing) (wasOpen bool, err error) {
	for _, l := range earlier {
		q, err := s.loadQuestion(ctx, l.ID)
		if err != nil {
			return false, err
		}
		if q.Stage == pending || q.Stage == approved {
			if _, err := s.advance(ctx, q, outdated); err != nil {
				return false, err
			}
		}
		wasOpen = wasOpen || q.Stage == outdated
	}
	return wasOpen, nil
}

// takeAnswer gives a question's verdict to one call.
func (s *Server) takeAnswer(ctx context.Context, q *question) (agent.Verdict, error) {
	to, verdict := refused, agent.Verdict{Outcome: agent.Denied, Reason: "rejected"}
	if q.Stage == approved {
		to, verdict = used, agent.Verdict{Outcome: agent.Approved}
	}
	taken, err := s.advance(ctx, q, to)
	if err != nil || !taken {
		return unanswered("another call has just used the answer"), err
	}
	if q.Epoch == "" {
		return verdict, nil
	}
	// A yes from another epoch may have been used, and brought back.
	epoch, err := s.state.Store.Epoch(ctx)
	if err != nil || epoch != q.Epoch {
		return unanswered(store.OtherEpoch), err
	}
	return verdict, nil
}

// IsAnswered reports whether the user has answered on the page, so that [Server.Ask] has a verdict.
func (s *Server) IsAnswered(ctx context.Context, userID string, asked preview.Question) (bool, error) {
	s, err := s.withSealer()
	if err != nil {
		return false, err
	}
	q, err := s.questionFor(ctx, userID, asked)
	return err == nil && q.isAnswered(), err
}

// Withdraw closes a question that was approved by another route, so that it cannot be approved twice.
func (s *Server) Withdraw(ctx context.Context, userID string, asked preview.Question) error {
	s, err := s.withSealer()
	if err != nil {
		return err
	}
	q, err := s.questionFor(ctx, userID, asked)
	if err != nil || q.Stage != pending && q.Stage != approved {
		return err
	}
	_, err = s.advance(ctx, q, withdrawn)
	return err
}
