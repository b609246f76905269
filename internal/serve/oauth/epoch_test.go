package oauth

import (
	"context"
	"net/http"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/store"
)

// inEpoch is a store that says that it is in this epoch.
type inEpoch struct {
	store.Store
	epoch string
}

func (s *inEpoch) Epoch(context.Context) (string, error) { return s.epoch, nil }

func TestAYesFromBeforeAFailoverDoesNotCount(t *testing.T) {
	s := newSite(t)
	shared := &inEpoch{Store: s.state.Store, epoch: "first"}
	s.state.Store = shared
	user := signUp(t, s.app, "failed-over", nil)
	sayYes := func() {
		s.submit(s.review(s.wantLink(user, asking("a"), ""), user), "answer", "yes").want(http.StatusOK, "Approved")
	}
	sayYes()
	shared.epoch = "second"
	if got := s.propose(user.ID, asking("a")); got != unanswered(store.OtherEpoch) {
		t.Errorf("got %+v", got)
	}
	sayYes()
	s.wantVerdict(user, asking("a"), agent.Approved)
}
