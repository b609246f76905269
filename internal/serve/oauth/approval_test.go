package oauth

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/internal/preview"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

var linkPattern = regexp.MustCompile(`/mcp/oauth/approve\?id=\w+`)

// asking returns a question about a call, which the user has five minutes to answer.
func asking(call string) preview.Question {
	values := json.RawMessage("{\"a\":\"a\u202eb\"}")
	change := preview.Preview{Title: "Update <Task>", Client: "Example", Values: values}
	return preview.Question{Preview: change, Asker: "one", Call: call, Digest: call, Timeout: 5 * time.Minute}
}

func (s *site) propose(userID string, asked preview.Question) agent.Verdict {
	return s.Ask(s.t.Context(), s.request(http.MethodPost, "/mcp", ""), userID, asked)
}

// wantLink checks that a call is deferred with these words.
func (s *site) wantLink(user stack.User, asked preview.Question, words string) string {
	s.t.Helper()
	got := s.propose(user.ID, asked)
	if got.Outcome != agent.Deferred || !strings.Contains(got.Reason, words) {
		s.t.Fatalf("got %+v, want a link and %q", got, words)
	}
	return linkPattern.FindString(got.Reason)
}

func (s *site) wantVerdict(user stack.User, asked preview.Question, want agent.Outcome) {
	s.t.Helper()
	if got := s.propose(user.ID, asked); got.Outcome != want {
		s.t.Errorf("got %+v, want %s", got, want)
	}
}

func (s *site) get(address string) answer {
	s.t.Helper()
	return s.do(http.MethodGet, address, "")
}

func (s *site) review(link string, user stack.User) answer {
	s.t.Helper()
	return s.signIn(s.get(link), user.Username)
}

func TestAQuestionIsShownAsTextAndOnlyToItsUser(t *testing.T) {
	s := newSite(t)
	user, other := signUp(t, s.app, "approver", nil), signUp(t, s.app, "onlooker", nil)
	link := s.wantLink(user, asking("a"), "within 5 minutes")
	s.get(link).lacks("Task", "Example")
	s.review(link, user).want(http.StatusOK, "Update &lt;Task&gt;", `a\u202eb`, "Example", "Answer within")
	s.review(link, other).want(http.StatusForbidden, "another account").lacks("Task", "Example", "approver")
	s.wantSessions(other, 0)
	s.get(link[:len(link)-1]).want(http.StatusBadRequest, "incomplete")
}

func TestAnAnswerCanBeSentTwice(t *testing.T) {
	s := newSite(t)
	user := signUp(t, s.app, "hasty", nil)
	page := s.review(s.wantLink(user, asking("a"), ""), user)
	for _, got := range s.tapTwice(page, "answer", "yes") {
		got.want(http.StatusOK, "Approved", "Nothing has changed yet")
	}
	s.submit(page, "answer", "no").want(http.StatusOK, "Approved")
	s.wantSessions(user, 0)
	s.wantVerdict(user, asking("a"), agent.Approved)
	s.submit(page, "answer", "yes").want(http.StatusOK, "Approved", "has gone ahead")

	s.wantLink(user, asking("a"), "")
	s.submit(page, "answer", "yes").want(http.StatusGone, "out of date")
	s.wantVerdict(user, asking("a"), agent.Deferred)
}

func TestALinkSaysHowItsRequestEnded(t *testing.T) {
	s := newSite(t)
	user := signUp(t, s.app, "late", nil)
	declined, approved := s.wantLink(user, asking("no"), ""), s.wantLink(user, asking("yes"), "")
	ignored := s.wantLink(user, asking("ignored"), "")
	s.submit(s.review(declined, user), "answer", "no").want(http.StatusOK, "Declined")
	s.submit(s.review(approved, user), "answer", "yes").want(http.StatusOK, "Approved")
	s.wantVerdict(user, asking("no"), agent.Denied)
	open := s.review(ignored, user)

	s.skew = 4 * time.Minute
	if again := s.wantLink(user, asking("ignored"), " seconds, sign in"); again != ignored {
		t.Errorf("a repeat has the link %s, and the first had %s", again, ignored)
	}

	s.skew = 6 * time.Minute
	const nothing = "Nothing was changed"
	s.get(declined).want(http.StatusGone, "was declined", nothing).lacks("xpired")
	s.get(ignored).want(http.StatusGone, "expired with no answer", nothing).lacks("eclined")
	s.submit(open, "answer", "yes").want(http.StatusGone, "expired with no answer")
	s.get(approved).want(http.StatusGone, "did not go ahead in time", nothing)
	s.get("/mcp/oauth/approve?id="+strings.Repeat("0", 32)).want(http.StatusGone, "has expired")
	s.wantLink(user, asking("yes"), "not used in time")
	s.wantLink(user, asking("ignored"), "earlier link expired")
}

func TestAnApprovalIsTheAskingClients(t *testing.T) {
	s := newSite(t)
	user, others := signUp(t, s.app, "twofold", nil), asking("a")
	others.Asker = "other"
	link := s.wantLink(user, asking("a"), "")
	s.submit(s.review(link, user), "answer", "yes").want(http.StatusOK, "Approved")
	if s.wantLink(user, others, "") == link {
		t.Error("two clients have one link")
	}
	s.wantVerdict(user, asking("a"), agent.Approved)
}

func TestAChangeOfPasswordEndsAReview(t *testing.T) {
	s := newSite(t)
	user := signUp(t, s.app, "robbed", nil)
	page := s.review(s.wantLink(user, asking("a"), ""), user)
	harness.Check(t, s.app.Master().Update(t.Context(), "_User", user.ID, stack.Object{"password": "another"}))
	s.submit(page, "answer", "yes").want(http.StatusForbidden, "signed out", "Nothing was changed")
	s.wantVerdict(user, asking("a"), agent.Deferred)
}

func TestBothSidesAreToldThatTheRowHasChanged(t *testing.T) {
	s := newSite(t)
	user := signUp(t, s.app, "overtaken", nil)
	for _, byFind := range []bool{false, true} {
		id := s.app.Create(t, "Task", stack.Object{"n": 0})[0]
		edit := func() preview.Question {
			increment := stack.Object{"n": stack.Object{"__op": "Increment", "amount": 1}}
			var saved struct{ UpdatedAt string }
			harness.Check(t, s.app.Master().Do(t.Context(), http.MethodPut, "/classes/Task/"+id, increment, &saved))
			asked := asking(id)
			asked.Digest += saved.UpdatedAt
			asked.Target = &preview.Target{Class: "Task", ID: id, UpdatedAt: saved.UpdatedAt, ByFind: byFind}
			return asked
		}
		const changed = "The row has changed"

		link := s.wantLink(user, edit(), "")
		page, asked := s.review(link, user).want(http.StatusOK, "Approve"), edit()
		s.submit(page, "answer", "yes").want(http.StatusGone, changed, "Nothing was changed")
		s.get(link).want(http.StatusGone, changed)

		link, asked = s.wantLink(user, asked, changed), edit()
		s.review(link, user).want(http.StatusGone, changed)

		link = s.wantLink(user, asked, changed)
		s.submit(s.review(link, user), "answer", "yes").want(http.StatusOK, "Approved")
		next := s.wantLink(user, edit(), changed)
		s.get(link).want(http.StatusGone, changed)

		harness.Check(t, s.app.Master().Do(t.Context(), http.MethodDelete, "/classes/Task/"+id, nil, nil))
		s.review(next, user).want(http.StatusGone, changed)
	}
	s.wantSessions(user, 0)
}

// many returns a question about 10,000 rows whose names cannot be compressed.
func many(call string, words int) preview.Question {
	const count = 10_000
	asked := asking(call)
	asked.Preview.Count = count
	asked.Rows = func(yield func(preview.Row) bool) {
		for i := range count {
			name := fmt.Sprintf("row-%d", i)
			for range words {
				name += " " + rand.Text()
			}
			if !yield(preview.Row{Name: name}) {
				return
			}
		}
	}
	return asked
}

func TestThePageListsEveryRowWithinBounds(t *testing.T) {
	s := newSite(t)
	user := signUp(t, s.app, "thorough", nil)
	page := s.review(s.wantLink(user, many("a", 1), ""), user)
	if got := strings.Count(page.text(), ">row-"); got != 10_000 {
		t.Errorf("the page has %d rows", got)
	}
	s.submit(page, "answer", "no").want(http.StatusOK, "Declined")

	if got := s.propose(user.ID, many("huge", 30)); !strings.Contains(got.Reason, "too large") {
		t.Errorf("a huge change got %+v", got)
	}
	first := s.wantLink(user, many("b", 14), "")
	s.wantLink(user, many("c", 14), "")
	s.wantVerdict(user, many("d", 14), agent.Unanswered)
	s.submit(s.review(first, user), "answer", "no")
	s.wantLink(user, many("d", 14), "")
}

func TestQuestionsAreBoundedAndFailClosed(t *testing.T) {
	s := newSite(t)
	for i := range 2 * maxOwnQuestions {
		if got := s.propose("ann", asking(fmt.Sprint(i%maxOwnQuestions))); got.Outcome != agent.Deferred {
			t.Fatalf("question %d: %v", i, got)
		}
	}
	got := s.propose("ann", asking("more"))
	others := s.propose("ben", asking("more"))
	if !strings.Contains(got.Reason, "too many") || others.Outcome != agent.Deferred {
		t.Errorf("one more got %v", got)
	}
	harness.Check(t, s.state.Store.Close())
	if got := s.propose("ann", asking("0")); got.Outcome != agent.Unanswered {
		t.Errorf("with no store: %v", got)
	}
}
