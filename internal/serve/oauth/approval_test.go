package oauth

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

var linkPattern = regexp.MustCompile(`/mcp/oauth/approve\?id=\w+`)

func (s *site) propose(user, digest string, timeout time.Duration) agent.Verdict {
	return s.Ask(s.t.Context(), s.request(http.MethodPost, "/mcp", ""), user, agent.Proposal{
		Message: "Approve?\n\nUpdate <Task>",
		Preview: json.RawMessage("{\"after\":\"a\u202eb\"}"),
		Digest:  digest,
		Timeout: timeout,
	})
}

func TestAQuestionIsShownAsTextAndExpires(t *testing.T) {
	s := newSite(t)
	user := signUp(t, s.app, "approver", nil)
	link := linkPattern.FindString(s.propose(user.ID, "slow", time.Hour).Reason)
	s.signIn(s.do(http.MethodGet, link, ""), "approver").want(http.StatusOK, "Update &lt;Task&gt;", `a\u202eb`)
	s.do(http.MethodGet, link[:len(link)-1], "").want(http.StatusBadRequest, "incomplete")

	link = linkPattern.FindString(s.propose(user.ID, "quick", time.Millisecond).Reason)
	harness.Eventually(t, "the link to expire", func() bool {
		return s.do(http.MethodGet, link, "").Code == http.StatusGone
	})
}

func TestQuestionsAreBoundedAndFailClosed(t *testing.T) {
	s := newSite(t)
	for i := range 2 * maxOwnQuestions {
		if got := s.propose("ann", fmt.Sprint(i%maxOwnQuestions), time.Hour); got.Outcome != agent.Deferred {
			t.Fatalf("question %d: %v", i, got)
		}
	}
	got := s.propose("ann", "more", time.Hour)
	others := s.propose("ben", "more", time.Hour)
	if !strings.Contains(got.Reason, "too many") || others.Outcome != agent.Deferred {
		t.Errorf("one more got %v", got)
	}
	harness.Check(t, s.state.Store.Close())
	if got := s.propose("ann", "0", time.Hour); got.Outcome != agent.Unanswered {
		t.Errorf("with no store: %v", got)
	}
}
