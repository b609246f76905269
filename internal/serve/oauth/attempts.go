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
	maxPasswordFailures = 10 // for one name, and for one account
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

// accountPool is full after as many wrong passwords as passwordPool, but under any of an account's names.
func accountPool(account string) store.Pool {
	return store.Pool{Name: "oauth:v1:account-passwords:" + account, Limit: maxPasswordFailures}
}

// codePool is needed because Parse Server's own lockout does not count wrong codes.
func codePool(account string) store.Pool {
	return store.Pool{Name: "oauth:v1:codes:" + account, Limit: maxCodeFailures}
}

func (s *Server) accountName(username string) string {
	return s.sealer.name("account", strings.ToLower(username))
}

// findAccount returns the same for a user's username and their email, if Parse Server says whose they
// are. Any other name is an account of its own, and so takes the same steps.
func (s *Server) findAccount(ctx context.Context, name string) (string, error) {
	named, err := s.config.Parse.UserNamed(ctx, name)
	if err != nil || named.ObjectID == "" {
		return s.accountName(name), err
	}
	return s.sealer.name("account id", named.ObjectID), nil
}

// countPassword counts a guess under its sender, its name and its account. Only the first two refuse it
// openly, since a refusal for the account would tell that it exists, and which names are its own.
func (s *Server) countPassword(r Request, name string) (attempt reservation, isLocked bool, err error) {
	ctx := r.Context()
	attempt, err = s.countAttempt(ctx, senderPool(r), s.passwordPool(name))
	if err != nil {
		return reservation{}, false, err
	}
	account, err := s.findAccount(ctx, name)
	if err != nil {
		s.release(ctx, attempt)
		return reservation{}, false, err
	}
	pool := accountPool(account)
	attempt.Pools = append(attempt.Pools, pool.Name)
	held, err := store.HoldAll(ctx, s.state.Store, attempt.ID, failureWindow, pool)
	if err != nil {
		s.release(ctx, attempt)
		return reservation{}, false, err
	}
	return attempt, !held, nil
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
func (s *Server) countText(ctx context.Context, account string) (reservation, error) {
	pool := store.Pool{Name: "oauth:v1:texts:" + account, Limit: maxTexts}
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
