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

const (
	// MaxCallers is how many callers are remembered.
	MaxCallers = 20_000
	// QueueTimeout bounds the look-up of one caller, with its wait behind those of others.
	QueueTimeout = 30 * time.Second
	// queueWidth is how many look-ups of one kind run at once. Parse Server has one thread, which this fills.
	queueWidth = 8

	// confirmEvery is how often Parse Server is shown a token whose row says that it is live.
	confirmEvery = 5 * time.Minute
	// manyRoles is more than a user may have and still be looked up together with others.
	manyRoles = 500
)

// NewQueue returns a queue for one kind of look-up that is made for each caller alone.
func NewQueue() *cache.Queue { return cache.NewQueue(queueWidth, LookupTimeout) }

// Sessions checks session tokens. It reads the rows of many together, and remembers none of those.
type Sessions struct {
	parse *parse.Client
	// rows is nil where they cannot be read.
	rows      *cache.Batcher[identity.Session]
	confirmed *cache.Cache[struct{}]
	queue     *cache.Queue
}

func (b *Backend) newSessions(ttl time.Duration) *Sessions {
	confirmedFor := confirmEvery
	if ttl < 0 {
		confirmedFor = 0
	}
	s := &Sessions{
		parse:     b.Parse,
		confirmed: cache.New[struct{}](MaxCallers, confirmedFor, QueueTimeout),
		queue:     NewQueue(),
	}
	switch {
	case b.hasMasterKey():
		s.rows = cache.NewBatcher(LookupTimeout, b.Parse.LiveSessions)
	case b.Mongo != nil:
		s.rows = cache.NewBatcher(LookupTimeout, b.Mongo.LiveSessions)
	}
	return s
}

// Check returns the live session of a token, or [parse.ErrInvalidSession]. Parse Server itself judges any
// token whose row is not plainly good.
func (s *Sessions) Check(ctx context.Context, token string) (identity.Session, error) {
	if s.rows != nil {
		session, isLive, err := s.rows.Get(ctx, token)
		if isLive {
			return session, s.confirm(ctx, token, session)
		}
		if err != nil && !errors.Is(err, identity.ErrOneByOne) {
			return session, err
		}
	}
	userID, err := cache.InTurn(ctx, s.queue, func(ctx context.Context) (string, error) {
		return s.parse.UserOf(ctx, token)
	})
	return identity.Session{UserID: userID}, err
}

// confirm shows Parse Server a token when it is new, and now and then afterwards.
func (s *Sessions) confirm(ctx context.Context, token string, session identity.Session) error {
	digest := sha256.Sum256([]byte(token))
	key := string(digest[:])
	// With extendSessionOnUse, only a request that Parse Server sees keeps a session alive.
	if session.EndsWithin(2 * confirmEvery) {
		s.confirmed.Forget(key)
	}
	_, err := s.confirmed.Get(ctx, key, func(ctx context.Context) (struct{}, error) {
		return cache.InTurn(ctx, s.queue, func(ctx context.Context) (struct{}, error) {
			return struct{}{}, s.parse.ConfirmSession(ctx, token)
		})
	})
	return err
}

// A roleReader is Parse Server or MongoDB.
type roleReader interface {
	RolesOf(ctx context.Context, userID string) ([]string, error)
	RolesOfEach(ctx context.Context, userIDs []string) (map[string][]string, error)
}

// Roles reads the roles of many users together, and remembers none.
type Roles struct {
	reader   roleReader
	together *cache.Batcher[[]string]
	// alone holds the users who would slow a batch down. In many apps anyone can make roles.
	alone *lru.Cache[string, struct{}]
	queue *cache.Queue
}

func newRoles(reader roleReader) *Roles {
	// It fails only for a size under 1.
	alone, _ := lru.New[string, struct{}](MaxCallers)
	return &Roles{
		reader:   reader,
		together: cache.NewBatcher(LookupTimeout, reader.RolesOfEach),
		alone:    alone,
		queue:    NewQueue(),
	}
}

// Of returns the names of a user's roles, inherited ones too.
func (r *Roles) Of(ctx context.Context, userID string) ([]string, error) {
	if r.alone.Contains(userID) {
		return r.readAlone(ctx, userID)
	}
	roles, found, err := r.together.Get(ctx, userID)
	switch {
	case err != nil && !errors.Is(err, identity.ErrOneByOne):
		return nil, err
	case !found:
		return r.readAlone(ctx, userID)
	case len(roles) >= manyRoles:
		r.alone.Add(userID, struct{}{})
	}
	return roles, nil
}

func (r *Roles) readAlone(ctx context.Context, userID string) ([]string, error) {
	roles, err := cache.InTurn(ctx, r.queue, func(ctx context.Context) ([]string, error) {
		return r.reader.RolesOf(ctx, userID)
	})
	if err != nil || len(roles) >= manyRoles {
		r.alone.Add(userID, struct{}{})
	} else {
		r.alone.Remove(userID)
	}
	return roles, err
}
