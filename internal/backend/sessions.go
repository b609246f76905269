package backend

import (
	"context"
	"crypto/sha256"
	"errors"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/identity"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
	"github.com/parse-mcp/caddy-parse-mcp/internal/cache"
)

// confirmEvery is how often Parse Server is shown a token whose row says that it is live.
const confirmEvery = 5 * time.Minute

// Sessions checks session tokens. It reads the rows of many together, and remembers none of those.
type Sessions struct {
	parse *parse.Client
	// rows is nil where they cannot be read.
	rows      *cache.Batcher[identity.Session]
	confirmed *cache.Cache[struct{}]
	// users has the user of each token that was good when last checked. It only chooses the queue.
	users *lru.Cache[string, string]
	// The queues are apart so that wrong tokens hold up no token that has been good.
	good, unknown *cache.Queue
}

func (b *Backend) newSessions(ttl time.Duration) *Sessions {
	confirmedFor := confirmEvery
	if ttl < 0 {
		confirmedFor = 0
	}
	// It fails only for a size under 1.
	users, _ := lru.New[string, string](MaxCallers)
	s := &Sessions{
		parse:     b.Parse,
		confirmed: cache.New[struct{}](MaxCallers, confirmedFor, QueueTimeout),
		users:     users,
		good:      NewQueue(),
		unknown:   NewQueue(),
	}
	switch {
	case b.hasMasterKey():
		s.rows = cache.NewBatcher(LookupTimeout, b.Parse.LiveSessions)
	case b.Mongo != nil:
		s.rows = cache.NewBatcher(LookupTimeout, b.Mongo.LiveSessions)
	}
	return s
}

type onGenuineKey struct{}

// OnGenuineToken returns a context under which [Sessions.Check] calls notify as soon as it knows that a
// token is no guess. The rest of a caller's look-up can take much longer.
func OnGenuineToken(ctx context.Context, notify func()) context.Context {
	return context.WithValue(ctx, onGenuineKey{}, notify)
}

func notifyGenuine(ctx context.Context) {
	if notify, ok := ctx.Value(onGenuineKey{}).(func()); ok {
		notify()
	}
}

// keyOf returns a key that is short, and gives no secret away.
func keyOf(text string) string {
	digest := sha256.Sum256([]byte(text))
	return string(digest[:])
}

// Check returns the live session of a token, or [parse.ErrInvalidSession]. Parse Server itself judges any
// token whose row is not plainly good.
func (s *Sessions) Check(ctx context.Context, token string) (identity.Session, error) {
	if s.rows != nil {
		session, isLive, err := s.rows.Get(ctx, token)
		if isLive {
			notifyGenuine(ctx)
			s.users.Add(keyOf(token), session.UserID)
			return session, s.confirm(ctx, token, session)
		}
		if err != nil && !errors.Is(err, identity.ErrOneByOne) {
			return session, err
		}
	}
	userID, err := s.askAlone(ctx, token)
	switch {
	case err == nil:
		notifyGenuine(ctx)
		s.users.Add(keyOf(token), userID)
	case errors.Is(err, parse.ErrInvalidSession):
		s.users.Remove(keyOf(token))
	}
	return identity.Session{UserID: userID}, err
}

// askAlone returns the user whom Parse Server takes a token for.
func (s *Sessions) askAlone(ctx context.Context, token string) (string, error) {
	ask := func(ctx context.Context) (string, error) { return s.parse.UserOf(ctx, token) }
	if userID, wasGood := s.users.Get(keyOf(token)); wasGood {
		return cache.InTurnOf(ctx, s.good, userID, ask)
	}
	return cache.InTurn(ctx, s.unknown, ask)
}

// confirm shows Parse Server a token when it is new, and now and then afterwards.
func (s *Sessions) confirm(ctx context.Context, token string, session identity.Session) error {
	// With extendSessionOnUse, only a request that Parse Server sees keeps a session alive.
	if session.EndsWithin(2 * confirmEvery) {
		s.Doubt(token)
	}
	_, err := s.confirmed.Get(ctx, keyOf(token), func(ctx context.Context) (struct{}, error) {
		return cache.InTurnOf(ctx, s.good, session.UserID, func(ctx context.Context) (struct{}, error) {
			return struct{}{}, s.parse.ConfirmSession(ctx, token)
		})
	})
	return err
}

// Doubt has the next Check show a token to Parse Server, whatever its row says.
func (s *Sessions) Doubt(token string) { s.confirmed.Forget(keyOf(token)) }
