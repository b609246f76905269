package backend

import (
	"context"
	"errors"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/identity"
	"github.com/parse-mcp/caddy-parse-mcp/internal/cache"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

// A user who reaches one of these bounds is not looked up together with others.
const (
	manyRoles     = 500
	manyNameBytes = 64 << 10
	longUserID    = 1 << 10
)

// A roleReader is Parse Server or MongoDB.
type roleReader interface {
	RolesOf(ctx context.Context, userID string) ([]string, error)
	RolesOfEach(ctx context.Context, userIDs []string) (map[string][]string, error)
}

// Roles reads the roles of many users together, and remembers none. In many apps anyone can make roles,
// so it finds the users who slow a batch down or fail it, and keeps them out of the others' way.
type Roles struct {
	reader   roleReader
	together *cache.Batcher[[]string]
	// costly holds those users, by [keyOf] their ids.
	costly *lru.Cache[string, struct{}]
	// costlyQueue is for them, and retryQueue for whoever got no answer from a batch.
	costlyQueue, retryQueue *cache.Queue
}

func newRoles(reader roleReader) *Roles {
	// It fails only for a size under 1.
	costly, _ := lru.New[string, struct{}](MaxCallers)
	r := &Roles{reader: reader, costly: costly, costlyQueue: NewQueue(), retryQueue: NewQueue()}
	r.together = cache.NewBatcher(LookupTimeout, r.readTogether)
	return r
}

// Of returns the names of a user's roles, inherited ones too.
func (r *Roles) Of(ctx context.Context, userID string) ([]string, error) {
	if len(userID) >= longUserID || r.costly.Contains(keyOf(userID)) {
		return r.readAlone(ctx, r.costlyQueue, userID)
	}
	roles, found, err := r.together.Get(ctx, userID)
	switch {
	case err != nil && !errors.Is(err, identity.ErrOneByOne):
		return nil, err
	case !found:
		return r.readAlone(ctx, r.retryQueue, userID)
	case areMany(roles):
		r.costly.Add(keyOf(userID), struct{}{})
	}
	return roles, nil
}

// readTogether fails with [identity.ErrOneByOne] wherever one user may have caused another's failure.
func (r *Roles) readTogether(ctx context.Context, userIDs []string) (map[string][]string, error) {
	deadline, _ := ctx.Deadline()
	hasWaited := time.Until(deadline) < LookupTimeout/2
	held, err := r.reader.RolesOfEach(ctx, userIDs)
	isOutage := err != nil && ctx.Err() == nil && fault.AsError(err).Code == fault.Unavailable
	switch {
	case err == nil, isOutage, errors.Is(err, identity.ErrOneByOne):
		return held, err
	case len(userIDs) > 1 || hasWaited:
		return nil, identity.ErrOneByOne
	}
	r.costly.Add(keyOf(userIDs[0]), struct{}{})
	return nil, err
}

// readAlone starts with a batch of one, which shows whether the user is fit for one with others.
func (r *Roles) readAlone(ctx context.Context, queue *cache.Queue, userID string) ([]string, error) {
	held, err := cache.InTurnOf(ctx, queue, userID, func(ctx context.Context) (map[string][]string, error) {
		return r.reader.RolesOfEach(ctx, []string{userID})
	})
	roles, found := held[userID]
	if found && !areMany(roles) {
		r.costly.Remove(keyOf(userID))
		return roles, nil
	}
	r.costly.Add(keyOf(userID), struct{}{})
	if found || err != nil && !errors.Is(err, identity.ErrOneByOne) {
		return roles, err
	}
	return cache.InTurnOf(ctx, r.costlyQueue, userID, func(ctx context.Context) ([]string, error) {
		return r.reader.RolesOf(ctx, userID)
	})
}

func areMany(roles []string) bool {
	size := 0
	for _, name := range roles {
		size += len(name)
	}
	return len(roles) >= manyRoles || size >= manyNameBytes
}
