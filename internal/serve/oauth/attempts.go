package oauth

import (
	"context"
	"crypto/rand"
	"net/http"
	"strings"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/preview"
	"github.com/parse-mcp/caddy-parse-mcp/internal/store"
)

// These are failed sign-ins in any one failureWindow, on all nodes together.
const (
	maxSenderFailures   = 50
	maxPasswordFailures = 10 // for one account
	maxCodeFailures     = 5  // for one account

	failureWindow = 15 * time.Minute

	// maxTexts is how many new codes one account can ask for in that time.
	maxTexts = 5
)

// A reservation is a slot in each of some pools. It is sealed into flows and questions, so that
// any node can release it.
type reservation struct {
	ID    string   `json:"id"`
	Pools []string `json:"pools"`
}

// reserve takes a slot in every pool, or in none.
func (s *Server) reserve(ctx context.Context, ttl time.Duration, pools ...store.Pool) (reservation, bool, error) {
	id := rand.Text()
	held, err := store.HoldAll(ctx, s.state.Store, id, ttl, pools...)
	if err != nil || !held {
		return reservation{}, false, err
	}
	return reservation{ID: id, Pools: store.PoolNames(pools)}, true, nil
}

// release frees the slots. If the store fails, they expire by themselves.
func (s *Server) release(ctx context.Context, slots reservation) {
	_ = store.ReleaseAll(ctx, s.state.Store, slots.ID, slots.Pools...)
}

func senderPool(r Request) store.Pool {
	return store.Pool{Name: "oauth:v1:sender:" + r.Sender, Limit: maxSenderFailures}
}

func (s *Server) passwordPool(username string) store.Pool {
	return store.Pool{Name: "oauth:v1:passwords:" + s.accountName(username), Limit: maxPasswordFailures}
}

// codePool is needed because Parse Server's own lockout does not count wrong codes.
func (s *Server) codePool(username string) store.Pool {
	return store.Pool{Name: "oauth:v1:codes:" + s.accountName(username), Limit: maxCodeFailures}
}

func (s *Server) accountName(username string) string {
	return s.sealer.name("account", strings.ToLower(username))
}

// countAttempt counts an attempt as failed before Parse Server is asked, so that a burst cannot
// outrun the count. The caller releases it if it was no wrong guess.
func (s *Server) countAttempt(ctx context.Context, pools ...store.Pool) (reservation, error) {
	attempt, held, err := s.reserve(ctx, failureWindow, pools...)
	if err != nil {
		return reservation{}, err
	}
	if !held {
		return reservation{}, tooManyAttempts(failureWindow)
	}
	return attempt, nil
}

// countText counts a request for a new code, which is no guess.
func (s *Server) countText(ctx context.Context, username string) (reservation, error) {
	pool := store.Pool{Name: "oauth:v1:texts:" + s.accountName(username), Limit: maxTexts}
	text, held, err := s.reserve(ctx, failureWindow, pool)
	if err != nil || held {
		return text, err
	}
	return reservation{}, refuse(unavailable, "No more codes can be sent for %s. Use the last one that you got.",
		preview.InWords(failureWindow)).with(http.StatusTooManyRequests)
}

func tooManyAttempts(wait time.Duration) error {
	refused := refuse(unavailable, "Too many attempts. Try again in %s.", preview.InWords(wait))
	refused.status = http.StatusTooManyRequests
	refused.retryAfter = wait
	return refused
}
