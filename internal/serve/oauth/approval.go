package oauth

import (
	"context"
	"encoding/hex"
	"errors"
	"net/http"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
	"github.com/parse-mcp/caddy-parse-mcp/internal/preview"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/pages"
	"github.com/parse-mcp/caddy-parse-mcp/internal/store"
)

// This file is the approval page as a person meets it.

const (
	// maxOwnReviews is how many reviews can be on their way to one user, each for at most reviewTimeout.
	maxOwnReviews = 4
	reviewTimeout = 2 * time.Minute
)

// An approval is the question that a flow is about.
type approval struct {
	ID string `json:"id"`
	// Shown is the reservation of the question that the person saw. The same call can be asked about
	// again later, and an old form must not answer that.
	Shown string `json:"shown,omitempty"`
}

// isOtherAsking reports whether the call has been asked about again since the person saw it.
func (a *approval) isOtherAsking(q *question) bool {
	return a.Shown != "" && q.record != nil && a.Shown != q.Slots.ID
}

// openApproval serves the link, which shows nothing of the change: a model has seen it, and may pass it on.
func (s *Server) openApproval(w http.ResponseWriter, r Request) error {
	id := r.URL.Query().Get("id")
	if len(id) != hex.EncodedLen(nameSize) {
		return refuse(invalidRequest, "This link is incomplete. Copy all of it, or ask your assistant for it again.")
	}
	q, err := s.loadQuestion(r.Context(), id)
	if err != nil {
		return err
	}
	if q.Stage != pending {
		return s.showStep(w, r, noticeStep(http.StatusGone, s.stagePage(q)))
	}
	visitor, err := s.visitor(r)
	if err != nil {
		return err
	}
	f := &flow{Approval: &approval{ID: id}}
	if visitor == nil || visitor.ID != q.User {
		return s.beginFlow(w, r, f)
	}
	s.bindFlow(w, r, f)
	f.User = visitor
	f.User.Session.Borrowed = true // the visit goes on after the answer
	return s.showQuestion(w, r, f)
}

// admitApprover takes a flow whose user has just signed in. Their session is kept until they
// answer, so that the answer counts only if the session still does.
func (s *Server) admitApprover(r Request, f *flow) (step, error) {
	ctx := r.Context()
	q, err := s.loadQuestion(ctx, f.Approval.ID)
	if err == nil && q.Stage == pending && q.User == f.User.ID {
		s.endSessionAt(f.Expires, f.User.Session)
		return step{Flow: f}, nil
	}
	s.endSession(ctx, f.User.Session)
	switch {
	case err != nil:
		return step{}, err
	case q.Stage != pending:
		return noticeStep(http.StatusGone, s.stagePage(q)), nil
	}
	return noticeStep(http.StatusForbidden, pages.Notice{
		Title: "Wrong account",
		Text:  "This request is for another account. Sign in with the one that your assistant uses.",
		Next:  &pages.Next{URL: approvalLink(r, q.id), Text: "Sign in again"},
	}), nil
}

// showQuestion shows the change to the user who has signed in for it, or else what became of it.
func (s *Server) showQuestion(w http.ResponseWriter, r Request, f *flow) error {
	ctx := r.Context()
	q, err := s.loadQuestion(ctx, f.Approval.ID)
	if err != nil {
		return err
	}
	if q.Stage != pending || f.Approval.isOtherAsking(q) {
		return s.showStep(w, r, s.outcomeStep(r, f.Approval, q))
	}
	if f.User == nil || f.User.ID != q.User {
		return s.showStep(w, r, leftBehind(r, f))
	}
	obstacle, err := s.obstacleTo(r, f, q)
	if err != nil {
		return err
	}
	if obstacle != nil {
		return s.showStep(w, r, *obstacle)
	}
	slot, err := s.beginReview(w, r, q)
	if err != nil {
		return err
	}
	defer s.release(ctx, slot)
	change, rows, err := s.loadPreview(ctx, q)
	if errors.Is(err, errPreviewGone) {
		return s.showStep(w, r, outOfDate(r, q))
	}
	if err != nil {
		return err
	}
	f.Approval.Shown = q.Slots.ID
	page := pages.Approval{Form: s.formFor(r, f), Change: change, Rows: rows, Deadline: s.moment(q.Deadline)}
	s.show(w, r, http.StatusOK, page)
	return nil
}

// beginReview counts a review that is being sent, which holds its preview for as long as the browser takes.
func (s *Server) beginReview(w http.ResponseWriter, r Request, q *question) (reservation, error) {
	pool := store.Pool{Name: "oauth:v1:reviews:" + s.sealer.name("user", q.User), Limit: maxOwnReviews}
	slot, held, err := s.reserve(r.Context(), reviewTimeout, pool)
	if err != nil {
		return slot, err
	}
	if !held {
		refused := refuse(unavailable, "Several of your requests are still loading. Let them finish, or close them.")
		refused.next = &pages.Next{URL: approvalLink(r, q.id), Text: "Try again"}
		return slot, refused.with(http.StatusTooManyRequests)
	}
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(reviewTimeout)) // not every writer has one
	return slot, nil
}

// outOfDate is the step for a page that is about an earlier state of the question.
func outOfDate(r Request, q *question) step {
	return noticeStep(http.StatusGone, pages.Notice{
		Title: "This page is out of date",
		Text:  "The request has been answered or made again since this page was opened.",
		Next:  &pages.Next{URL: approvalLink(r, q.id), Text: "See the request as it stands"},
	})
}

// outcomeStep tells a person what became of the question that they were shown.
func (s *Server) outcomeStep(r Request, a *approval, q *question) step {
	switch {
	case a.isOtherAsking(q):
		return outOfDate(r, q)
	case q.isAnswered() || q.Stage == used || q.Stage == refused:
		return noticeStep(http.StatusOK, s.stagePage(q))
	}
	return noticeStep(http.StatusGone, s.stagePage(q))
}

// obstacleTo returns the step that follows if a pending question's user can no longer approve it.
func (s *Server) obstacleTo(r Request, f *flow, q *question) (*step, error) {
	ctx := r.Context()
	if f.User.Session.Token == "" { // a form of the first format, which kept no session
		return nil, nil
	}
	live, err := s.isSignedIn(ctx, f.User)
	if err != nil {
		return nil, err
	}
	if !live {
		return new(noticeStep(http.StatusForbidden, pages.Notice{
			Title: "Sign in again",
			Text:  "You have been signed out, as also happens when a password changes. Nothing was changed.",
			Next:  &pages.Next{URL: approvalLink(r, q.id), Text: "Sign in to review the change"},
		})), nil
	}
	changed, err := s.hasChanged(ctx, f.User.Session, q.Target)
	if err != nil || !changed {
		return nil, err
	}
	if _, err := s.advance(ctx, q, outdated); err != nil {
		return nil, err
	}
	s.endSession(ctx, f.User.Session)
	return new(noticeStep(http.StatusGone, outdatedPage(q))), nil
}

// hasChanged reads a row as the user. If the app does not say, the repeated call will find out.
func (s *Server) hasChanged(ctx context.Context, as session, target *preview.Target) (bool, error) {
	if target == nil {
		return false, nil
	}
	reader := s.config.Parse.As(parse.Credential{SessionToken: as.Token})
	updatedAt, exists, err := reader.UpdatedAt(ctx, target.Class, target.ID, target.ByFind)
	if _, isRefusal := errors.AsType[*parse.Refusal](err); isRefusal {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	return !exists || updatedAt != target.UpdatedAt, nil
}

// answerQuestion acts on the form of the review. A repeat of it changes nothing, and says the same.
func (s *Server) answerQuestion(r Request, f *flow, answer pages.Answer) (step, error) {
	ctx := r.Context()
	q, err := s.loadQuestion(ctx, f.Approval.ID)
	if err != nil {
		return step{}, err
	}
	if q.Stage == pending && q.Slots.ID == f.Approval.Shown {
		to := declined
		if answer == pages.Yes {
			to = approved
		}
		obstacle, err := s.obstacleTo(r, f, q)
		if err != nil {
			return step{}, err
		}
		if obstacle != nil {
			return *obstacle, nil
		}
		answered, err := s.advance(ctx, q, to)
		if err != nil {
			return step{}, err
		}
		if answered {
			s.config.Logger.InfoContext(ctx, "a user answered on the approval page",
				"user_id", q.User, "outcome", string(to))
		}
	}
	s.endSession(ctx, f.User.Session)
	f.User = nil
	return step{Flow: f}, nil
}

// stagePage says how a question ended. Whoever has the link may see it, so it has nothing of the change.
func (s *Server) stagePage(q *question) pages.Notice {
	const again = " If you still want the change, ask your assistant again."
	switch q.Stage {
	case approved:
		return pages.Notice{
			Title: "Approved",
			Text: "Nothing has changed yet. Go back to your assistant within " +
				preview.InWords(q.Deadline.Sub(s.now())) + ", and tell it to go ahead.",
		}
	case used:
		return pages.Notice{Title: "Approved", Text: "Your assistant has gone ahead. Go back to it for the result."}
	case withdrawn:
		return pages.Notice{Title: "Approved", Text: "You agreed in your assistant. Go back to it for the result."}
	case declined, refused:
		return pages.Notice{Title: "Declined", Text: "This request was declined. Nothing was changed." + again}
	case outdated:
		return outdatedPage(q)
	case lapsed:
		text := "Your assistant did not go ahead in time, so your answer has expired. Nothing was changed."
		return pages.Notice{Title: "Expired", Text: text + again}
	}
	if q.record == nil {
		return pages.Notice{Title: "Expired", Text: "This link has expired, and can change nothing." + again}
	}
	return pages.Notice{Title: "Expired", Text: "This request expired with no answer. Nothing was changed." + again}
}

func outdatedPage(q *question) pages.Notice {
	subject := subjectOf(q.Target)
	return pages.Notice{
		Title: "The " + subject + " has changed",
		Text: "It was edited after your assistant asked, so the preview no longer holds. Nothing was changed. " +
			"Tell your assistant to try again, and it will give you a new link.",
	}
}
