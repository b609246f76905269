package backend

import (
	"context"
	"crypto/sha256"
	"errors"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/time/rate"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/identity"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
	"github.com/parse-mcp/caddy-parse-mcp/internal/cache"
)

const (
	// confirmEvery is how often, at least, Parse Server is shown a token whose row says that it is live.
	confirmEvery = 5 * time.Minute
	// These allow further confirmations, enough to cover every look-up of some twenty steady callers.
	sparePerSecond = 5
	spareAtOnce    = 25
	// parseCacheTTL is the default of Parse Server's cacheTTL, for which it remembers a token's user.
	parseCacheTTL = 5 * time.Second
)

// Sessions checks session tokens. It reads the rows of many together, and remembers none of those.
type Sessions struct {
	parse *parse.Client
	// rows is nil where they cannot be read.
	rows      *cache.Batcher[identity.Session]
	confirmed *cache.Cache[time.Time]
	// spare is set where the rows come from MongoDB, which shows nothing of a trigger that bans a user.
	spare *rate.Limiter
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
		confirmed: cache.New[time.Time](MaxCallers, confirmedFor, QueueTimeout),
		users:     users,
		good:      NewQueue(),
		unknown:   NewQueue(),
	}
	switch {
	case b.hasMasterKey():
		s.rows = cache.NewBatcher(LookupTimeout, b.Parse.LiveSessions)
	case b.Mongo != nil:
		s.rows = cache.NewBatcher(LookupTimeout, b.Mongo.LiveSessions)
		s.spare = rate.NewLimiter(sparePerSecond, spareAtOnce)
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
	began := time.Now()
	confirmedAt, err := s.confirmedAt(ctx, token, session.UserID)
	if err != nil || !confirmedAt.Before(began) || !s.isDue(session, confirmedAt) {
		return err
	}
	s.Doubt(token)
	_, err = s.confirmedAt(ctx, token, session.UserID)
	return err
}

// confirmedAt returns when Parse Server accepted a token, and asks it if that was too long ago.
func (s *Sessions) confirmedAt(ctx context.Context, token, userID string) (time.Time, error) {
	return s.confirmed.Get(ctx, keyOf(token), func(ctx context.Context) (time.Time, error) {
		return cache.InTurnOf(ctx, s.good, userID, func(ctx context.Context) (time.Time, error) {
			return time.Now(), s.parse.ConfirmSession(ctx, token)
		})
	})
}

// isDue reports whether a token is to be confirmed again before confirmEvery has passed.
func (s *Sessions) isDue(session identity.Session, confirmedAt time.Time) bool {
	switch {
	case session.EndsWithin(2 * confirmEvery):
		// With extendSessionOnUse, only a request that Parse Server sees keeps a session alive.
		return true
	case session.UserUpdated.After(confirmedAt.Add(-parseCacheTTL)):
		// The edit may be a ban that a trigger enforces.
		return true
	}
	return s.spare != nil && s.spare.Allow()
}

// Doubt has the next Check show a token to Parse Server, whatever its row says.
func (s *Sessions) Doubt(token string) { s.confirmed.Forget(keyOf(token)) }
