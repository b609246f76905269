package oauth

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/preview"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/pages"
	"github.com/parse-mcp/caddy-parse-mcp/internal/store"
)

const (
	// Questions that await an answer are counted in the store, so these hold for all nodes together.
	maxOwnQuestions = 16
	maxQuestions    = 1000
	questionPool    = "oauth:v1:questions"

	// maxPreviewSize bounds what is kept beside the message, which says how much it leaves out.
	maxPreviewSize = 32 << 10
)

// An approval is the question that a flow is about.
type approval struct {
	ID string `json:"id"`
	// Shown is the reservation of the question that the person saw. The same call can be asked about
	// again later, and an old form must not answer that.
	Shown string `json:"shown,omitempty"`
}

// A question is a change that awaits its user, or their answer awaiting the repeated call.
type question struct {
	User  string      `json:"user"`
	Slots reservation `json:"asking"`
	// Message and Preview are the stored form of a [preview.Preview].
	Message string        `json:"message,omitempty"`
	Preview string        `json:"preview,omitempty"`
	Timeout time.Duration `json:"timeout"`
	// Outcome is empty until the user answers.
	Outcome agent.Outcome `json:"outcome,omitempty"`
}

func unanswered(reason string) agent.Verdict {
	return agent.Verdict{Outcome: agent.Unanswered, Reason: reason}
}

func questionKey(id string) string { return "oauth:v1:question:" + id }

// loadQuestion returns a nil record if there is no such question.
func (s *Server) loadQuestion(ctx context.Context, id string) (q question, record []byte, err error) {
	record, found, err := s.state.Store.Get(ctx, questionKey(id))
	if err != nil || !found {
		return q, nil, err
	}
	if !s.sealer.open(asQuestion, string(record), &q) {
		return q, nil, errors.New("a pending approval is damaged")
	}
	return q, record, nil
}

// Ask is the [agent.Approver] of a Parse user's call. The first call is deferred with a link; once the
// user has answered there, one repeat of it gets their verdict.
func (s *Server) Ask(ctx context.Context, r Request, userID string, proposal agent.Proposal) agent.Verdict {
	if r.Endpoint == "" {
		return unanswered("the approval page has no address; the operator can set public_url")
	}
	verdict, err := s.ask(ctx, r, userID, proposal)
	if err != nil {
		s.config.Logger.ErrorContext(ctx, "an approval failed", "cause", err.Error())
		return unanswered("the session store failed")
	}
	return verdict
}

func (s *Server) ask(ctx context.Context, r Request, userID string, proposal agent.Proposal) (agent.Verdict, error) {
	s, err := s.withSealer()
	if err != nil {
		return agent.Verdict{}, err
	}
	id := s.sealer.name("question", userID+" "+proposal.Digest)
	q, record, err := s.loadQuestion(ctx, id)
	if err != nil {
		return agent.Verdict{}, err
	}
	if q.Outcome != "" {
		return s.takeAnswer(ctx, id, q, record)
	}
	if record == nil {
		hadRoom, err := s.addQuestion(ctx, id, userID, proposal)
		if err != nil {
			return agent.Verdict{}, err
		}
		if !hadRoom {
			return unanswered("too many approvals are pending"), nil
		}
	}
	link := r.link(approvePath) + "?id=" + id
	reason := fmt.Sprintf("Ask the user to open %s within %s, sign in and answer. "+
		"Then repeat this call with the same arguments.", link, inWords(proposal.Timeout))
	return agent.Verdict{Outcome: agent.Deferred, Reason: reason}, nil
}

// takeAnswer deletes an answered question, so that its verdict goes to one call.
func (s *Server) takeAnswer(ctx context.Context, id string, q question, record []byte) (agent.Verdict, error) {
	taken, err := s.state.Store.Swap(ctx, questionKey(id), record, nil, 0)
	switch {
	case err != nil:
		return agent.Verdict{}, err
	case !taken:
		return unanswered("another call has just used the answer"), nil
	case q.Outcome == agent.Approved:
		return agent.Verdict{Outcome: agent.Approved}, nil
	}
	return agent.Verdict{Outcome: agent.Denied, Reason: "rejected"}, nil
}

// addQuestion reports whether the user's quota had room for the question.
func (s *Server) addQuestion(ctx context.Context, id, userID string, proposal agent.Proposal) (bool, error) {
	quota := store.Quota{
		Pool:       questionPool,
		Limit:      maxQuestions,
		Owner:      s.sealer.name("user", userID),
		OwnerLimit: maxOwnQuestions,
	}
	slots := reservation{ID: rand.Text(), Pools: quota.PoolNames()}
	held, err := quota.Hold(ctx, s.state.Store, slots.ID, proposal.Timeout)
	if err != nil || !held {
		return false, err
	}
	q := question{User: userID, Slots: slots, Message: proposal.Message, Timeout: proposal.Timeout}
	if len(proposal.Preview) <= maxPreviewSize {
		q.Preview = string(proposal.Preview)
	}
	added, err := s.state.Store.Add(ctx, questionKey(id), []byte(s.sealer.seal(asQuestion, q)), q.Timeout)
	if !added { // the store failed, or an equal call was first, whose link is the same
		s.release(ctx, slots)
	}
	return true, err
}

// pendingQuestion returns a question that still awaits its answer, and its record.
func (s *Server) pendingQuestion(ctx context.Context, id string) (question, []byte, error) {
	if len(id) != hex.EncodedLen(nameSize) {
		return question{}, nil, refuse(invalidRequest,
			"This link is incomplete. Copy all of it, or ask your assistant for it again.")
	}
	q, record, err := s.loadQuestion(ctx, id)
	if err != nil {
		return question{}, nil, err
	}
	if record == nil || q.Outcome != "" {
		return question{}, nil, questionClosed()
	}
	return q, record, nil
}

func questionClosed() error {
	return refuse(invalidRequest, "This request has been answered, or has expired. Ask your assistant to try again.").
		with(http.StatusGone)
}

// openApproval serves the link, which shows nothing of the change: a model has seen it, and may pass it on.
func (s *Server) openApproval(w http.ResponseWriter, r Request) error {
	id := r.URL.Query().Get("id")
	if _, _, err := s.pendingQuestion(r.Context(), id); err != nil {
		return err
	}
	s.beginFlow(w, r, &flow{Approval: &approval{ID: id}})
	return nil
}

// showQuestion shows the change to a person who has just signed in.
func (s *Server) showQuestion(w http.ResponseWriter, r Request, f *flow) error {
	// Knowing who they are is all that is needed.
	s.endSession(r.Context(), f.User.Session)
	f.User.Session = session{}

	q, _, err := s.pendingQuestion(r.Context(), f.Approval.ID)
	if err != nil {
		return err
	}
	if q.User != f.User.ID {
		return forbid("This request is for another account. " +
			"Open the link again, and sign in with the account that your assistant uses.")
	}
	f.Approval.Shown = q.Slots.ID
	change := preview.FromMessage(q.Message, []byte(q.Preview))
	s.show(w, r, http.StatusOK, pages.Approval{Form: s.formFor(r, f), Change: change})
	return nil
}

// submitApproval acts on the forms of an approval: first the sign-in, and then the answer.
func (s *Server) submitApproval(w http.ResponseWriter, r Request, f *flow, sent pages.Submission) error {
	if f.User != nil {
		return s.answerQuestion(w, r, f.Approval, sent.Answer)
	}
	err := s.logIn(w, r, f, sent)
	if err != nil || f.User == nil {
		return err
	}
	return s.showQuestion(w, r, f)
}

func (s *Server) answerQuestion(w http.ResponseWriter, r Request, a *approval, answer pages.Answer) error {
	ctx := r.Context()
	q, record, err := s.pendingQuestion(ctx, a.ID)
	if err != nil {
		return err
	}
	if q.Slots.ID != a.Shown {
		return questionClosed()
	}
	outcome := agent.Denied
	if answer == pages.Yes {
		outcome = agent.Approved
	}
	answered := s.sealer.seal(asQuestion, question{User: q.User, Outcome: outcome})
	swapped, err := s.state.Store.Swap(ctx, questionKey(a.ID), record, []byte(answered), q.Timeout)
	if err != nil {
		return err
	}
	if !swapped {
		return questionClosed()
	}
	s.release(ctx, q.Slots)
	s.config.Logger.InfoContext(ctx, "a user answered on the approval page",
		"user_id", q.User, "outcome", string(outcome))
	s.show(w, r, http.StatusOK, answeredPage(outcome, q.Timeout))
	return nil
}
