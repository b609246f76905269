package oauth

import (
	"context"
	"net/http"
	"strings"
	"time"
)

// These are failed sign-ins in any one failureWindow, on all nodes together.
const (
	maxSenderFailures   = 50
	maxPasswordFailures = 10 // for one account
	maxCodeFailures     = 5  // for one account

	failureWindow = 15 * time.Minute
)

// A pool is a limited number of places in the store.
type pool struct {
	name  string
	limit int
}

// An attempt takes its places before Parse Server is asked, so that a burst cannot outrun the
// count, and gives them back if it succeeds.
type attempt struct {
	ID    string   `json:"id"`
	Pools []string `json:"pools"`
}

func senderPool(r Request) pool { return pool{"oauth:v1:sender:" + r.Sender, maxSenderFailures} }

func (s *Server) accountPool(guessing, name string, limit int) pool {
	return pool{"oauth:v1:" + guessing + ":" + s.sealer.name("account", strings.ToLower(name)), limit}
}

func (s *Server) count(ctx context.Context, try *attempt, pools ...pool) error {
	held, err := s.hold(ctx, try, failureWindow, pools...)
	if err == nil && !held {
		return tooManyAttempts(failureWindow)
	}
	return err
}

// hold takes a place in every pool, or in none.
func (s *Server) hold(ctx context.Context, try *attempt, ttl time.Duration, pools ...pool) (bool, error) {
	for _, p := range pools {
		if held, err := s.state.Store.Hold(ctx, p.name, try.ID, p.limit, ttl); !held {
			s.release(ctx, *try)
			return false, err
		}
		try.Pools = append(try.Pools, p.name)
	}
	return true, nil
}

// release gives an attempt's places back. If the store fails, they expire by themselves.
func (s *Server) release(ctx context.Context, try attempt) {
	for _, name := range try.Pools {
		_ = s.state.Store.Release(ctx, name, try.ID)
	}
}

func tooManyAttempts(wait time.Duration) error {
	refused := refuse(unavailable, "Too many attempts. Try again in %s.", inWords(wait)).with(http.StatusTooManyRequests)
	refused.retryAfter = wait
	return refused
}
