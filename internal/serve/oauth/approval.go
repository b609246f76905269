package oauth

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
)

const (
	// Questions that await an answer are counted in the store, so these hold for all nodes together.
	maxOwnQuestions = 16
	maxQuestions    = 1000

	// maxPreviewSize bounds what is kept beside the message, which says how much it leaves out.
	maxPreviewSize = 32 << 10
)

// An approval is the question that a visit is about.
type approval struct {
	ID string `json:"id"`
	// Shown is the asking that the person saw. The same call can be asked about again later, and an
	// old form must not answer that.
	Shown string `json:"shown,omitempty"`
}

// A question is a change that awaits its user, or their answer awaiting the repeated call.
type question struct {
	User    string        `json:"user"`
	Asking  attempt       `json:"asking"`
	Message string        `json:"message,omitempty"`
	Preview string        `json:"preview,omitempty"`
	Timeout time.Duration `json:"timeout"`
	// Outcome is empty until the user answers.
	Outcome agent.Outcome `json:"outcome,omitempty"`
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
		return agent.Verdict{Outcome: agent.Unanswered, Reason: "the approval page has no address; the operator can set public_url"}
	}
	var id string
	var verdict agent.Verdict
	keyed, err := s.keyed()
	if err == nil {
		id = keyed.sealer.name("question", userID+" "+proposal.Digest)
		verdict, err = keyed.ask(ctx, id, userID, proposal)
	}
	if err != nil {
		s.config.Logger.ErrorContext(ctx, "an approval failed", "cause", err.Error())
		return agent.Verdict{Outcome: agent.Unanswered, Reason: "the session store failed"}
	}
	if verdict.Outcome == agent.Deferred {
		verdict.Reason = fmt.Sprintf("Ask the user to open %s within %s, sign in and answer. Then repeat this call with the same arguments.",
			r.link(approvePath)+"?id="+id, inWords(proposal.Timeout))
	}
	return verdict
}

func (s *Server) ask(ctx context.Context, id, userID string, proposal agent.Proposal) (agent.Verdict, error) {
	deferred := agent.Verdict{Outcome: agent.Deferred}
	q, record, err := s.loadQuestion(ctx, id)
	switch {
	case err != nil:
		return deferred, err
	case record == nil:
		return s.pose(ctx, id, userID, proposal)
	case q.Outcome == "":
		return deferred, nil
	}
	switch taken, err := s.state.Store.Swap(ctx, questionKey(id), record, nil, proposal.Timeout); {
	case err != nil:
		return deferred, err
	case !taken:
		return agent.Verdict{Outcome: agent.Unanswered, Reason: "another call has just used the answer"}, nil
	case q.Outcome == agent.Approved:
		return agent.Verdict{Outcome: agent.Approved}, nil
	}
	return agent.Verdict{Outcome: agent.Denied, Reason: "rejected"}, nil
}

func (s *Server) pose(ctx context.Context, id, userID string, proposal agent.Proposal) (agent.Verdict, error) {
	q := question{User: userID, Asking: attempt{ID: rand.Text()}, Message: proposal.Message, Timeout: proposal.Timeout}
	if len(proposal.Preview) <= maxPreviewSize {
		q.Preview = string(proposal.Preview)
	}
	own := pool{"oauth:v1:questions:" + s.sealer.name("user", userID), maxOwnQuestions}
	if held, err := s.hold(ctx, &q.Asking, q.Timeout, own, pool{"oauth:v1:questions", maxQuestions}); !held {
		return agent.Verdict{Outcome: agent.Unanswered, Reason: "too many approvals are pending"}, err
	}
	added, err := s.state.Store.Add(ctx, questionKey(id), []byte(s.sealer.seal(asQuestion, q)), q.Timeout)
	if !added { // an equal call was first, and its link is the same
		s.release(ctx, q.Asking)
	}
	return agent.Verdict{Outcome: agent.Deferred}, err
}

// openQuestion returns a question that still awaits its answer.
func (s *Server) openQuestion(ctx context.Context, id string) (question, []byte, error) {
	if len(id) != 2*nameSize {
		return question{}, nil, refuse(invalidRequest, "This link is incomplete. Copy all of it, or ask your assistant for it again.")
	}
	q, record, err := s.loadQuestion(ctx, id)
	if err == nil && (record == nil || q.Outcome != "") {
		err = questionClosed()
	}
	return q, record, err
}

func questionClosed() error {
	return refuse(invalidRequest, "This request has been answered, or has expired. Ask your assistant to try again.").with(http.StatusGone)
}

// openApproval serves the link, which shows nothing of the change: a model has seen it, and may pass it on.
func (s *Server) openApproval(w http.ResponseWriter, r Request) error {
	id := r.URL.Query().Get("id")
	if _, _, err := s.openQuestion(r.Context(), id); err != nil {
		return err
	}
	s.begin(w, r, &visit{Approval: &approval{ID: id}})
	return nil
}

// review shows the change to a person who has just signed in.
func (s *Server) review(w http.ResponseWriter, r Request, v *visit) error {
	// Knowing who they are is all that is needed.
	s.endSession(r.Context(), v.User.Session)
	v.User.Session = session{}

	q, _, err := s.openQuestion(r.Context(), v.Approval.ID)
	if err != nil {
		return err
	}
	if q.User != v.User.ID {
		return refuse(invalidRequest, "This request is for another account. Open the link again, and sign in with the account that your assistant uses.").
			with(http.StatusForbidden)
	}
	v.Approval.Shown = q.Asking.ID
	s.showQuestion(w, r, v, q)
	return nil
}

// decide acts on the forms of an approval.
func (s *Server) decide(w http.ResponseWriter, r Request, v *visit, form url.Values) error {
	if v.User == nil {
		if err := s.logIn(w, r, v, form); err != nil || v.User == nil {
			return err
		}
		return s.review(w, r, v)
	}
	q, record, err := s.openQuestion(r.Context(), v.Approval.ID)
	if err != nil {
		return err
	}
	if q.Asking.ID != v.Approval.Shown {
		return questionClosed()
	}
	answered := question{User: q.User, Outcome: agent.Denied}
	if form.Get(fieldAnswer) == answerYes {
		answered.Outcome = agent.Approved
	}
	switch swapped, err := s.state.Store.Swap(r.Context(), questionKey(v.Approval.ID), record, []byte(s.sealer.seal(asQuestion, answered)), q.Timeout); {
	case err != nil:
		return err
	case !swapped:
		return questionClosed()
	}
	s.release(r.Context(), q.Asking)
	s.config.Logger.InfoContext(r.Context(), "a user answered on the approval page", "user_id", q.User, "outcome", string(answered.Outcome))
	s.showAnswered(w, r, answered.Outcome == agent.Approved, q.Timeout)
	return nil
}
