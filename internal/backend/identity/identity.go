// Package identity holds what Parse Server's and MongoDB's look-ups of many callers have in common.
// It contacts neither.
package identity

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	// MaxPairs is the most memberships that one step of a look-up reads.
	MaxPairs = 20_000
	// maxLevels keeps one user's long chain of roles from holding up the others.
	maxLevels = 10
)

// ErrOneByOne means that these callers cannot be looked up together.
var ErrOneByOne = errors.New("the callers must be looked up one by one")

// Session is a live row of _Session whose user exists.
type Session struct {
	UserID string
	// Expires is zero if it never does, or if that is unknown.
	Expires time.Time
	// UserUpdated is when the user's row was. It is zero where Parse Server has judged that row itself.
	UserUpdated time.Time
}

// EndsWithin reports whether the session is known to expire in that time.
func (s Session) EndsWithin(d time.Duration) bool {
	return !s.Expires.IsZero() && time.Until(s.Expires) < d
}

// A Relation is a column of _Role.
type Relation struct{ Field, TargetClass string }

// The two ways in which a role is held.
var (
	Users = Relation{"users", "_User"}
	Roles = Relation{"roles", "_Role"}
)

// A Pair says that a role's Relation holds a member.
type Pair struct {
	RoleID   string `json:"owningId"`
	MemberID string `json:"relatedId"`
}

// Holders has, by the id of a user or a role, the existing roles that hold it.
type Holders map[string][]security.Role

// Join returns the Holders of the pairs. A deleted role leaves its pairs behind, so those of any other
// than the given roles do not count.
func Join(roles []security.Role, pairs []Pair) Holders {
	byID := make(map[string]security.Role, len(roles))
	for _, role := range roles {
		byID[role.ID] = role
	}
	holders := Holders{}
	for _, pair := range pairs {
		if role, exists := byID[pair.RoleID]; exists {
			holders[pair.MemberID] = append(holders[pair.MemberID], role)
		}
	}
	return holders
}

// A Source reads the Holders of some members, or fails with [ErrOneByOne].
type Source func(ctx context.Context, relation Relation, ids []string) (Holders, error)

// RolesOfEach returns the names of each user's roles, inherited ones too. It reads one level of the
// hierarchy at a time, for all of them, and leaves out a user whose roles go too deep or are too many.
func RolesOfEach(ctx context.Context, userIDs []string, read Source) (map[string][]string, error) {
	direct, err := read(ctx, Users, userIDs)
	if err != nil {
		return nil, err
	}
	parents, err := readHierarchy(ctx, direct, read)
	if err != nil {
		return nil, err
	}
	held := make(map[string][]string, len(userIDs))
	for _, id := range userIDs {
		if names, err := security.ResolveRoles(direct[id], parents.holding); err == nil {
			held[id] = names
		}
	}
	return held, nil
}

// readHierarchy returns Holders with a key for each role whose parents were read.
func readHierarchy(ctx context.Context, level Holders, read Source) (Holders, error) {
	parents := Holders{}
	for range maxLevels {
		ids := level.rolesNotIn(parents)
		if len(ids) == 0 || len(parents)+len(ids) > security.MaxRoles {
			break
		}
		var err error
		level, err = read(ctx, Roles, ids)
		if err != nil {
			return nil, err
		}
		for _, id := range ids {
			parents[id] = level[id]
		}
	}
	return parents, nil
}

// rolesNotIn returns the ids of the holding roles that are no key of known.
func (h Holders) rolesNotIn(known Holders) []string {
	ids := map[string]bool{}
	for _, roles := range h {
		for _, role := range roles {
			if _, isKnown := known[role.ID]; !isKnown {
				ids[role.ID] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(ids))
}

// holding returns the roles that hold any of the ids, each of which must have been read.
func (h Holders) holding(ids []string) ([]security.Role, error) {
	var all []security.Role
	for _, id := range ids {
		roles, wasRead := h[id]
		if !wasRead {
			return nil, ErrOneByOne
		}
		all = append(all, roles...)
	}
	return all, nil
}
