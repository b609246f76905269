package mongodb

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/identity"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// This file looks many callers up at once.

// LiveSessions returns, by token, the sessions that have not expired and whose users exist.
func (c *Client) LiveSessions(ctx context.Context, tokens []string) (map[string]identity.Session, error) {
	live := bson.D{
		{Key: "_session_token", Value: among(security.In, tokens)},
		{Key: "expiresAt", Value: doc("$not", doc("$lt", time.Now()))},
	}
	sessions := make(map[string]identity.Session, len(tokens))
	var userIDs []string
	command := c.findCommand("_Session", live, "_session_token", "_p_user", "expiresAt")
	err := c.lookUp(ctx, append(command, bson.E{Key: "batchSize", Value: len(tokens) + 1}), func(row bson.Raw) bool {
		token, _ := row.Lookup("_session_token").StringValueOK()
		if session, ok := sessionOf(row); ok {
			sessions[token] = session
			userIDs = append(userIDs, session.UserID)
		}
		return len(userIDs) < len(tokens)
	})
	if err != nil {
		return nil, failure(ctx, err)
	}
	// Deleting a user leaves their sessions behind.
	updated, err := c.usersUpdated(ctx, userIDs)
	for token, session := range sessions {
		at, exists := updated[session.UserID]
		session.UserUpdated = at
		sessions[token] = session
		if !exists {
			delete(sessions, token)
		}
	}
	return sessions, err
}

// sessionOf also reports whether the row names a user, and has a date or nothing for its expiry.
func sessionOf(row bson.Raw) (identity.Session, bool) {
	pointer, _ := row.Lookup("_p_user").StringValueOK()
	id, isUser := strings.CutPrefix(pointer, userClass+"$")
	session := identity.Session{UserID: id}
	switch expiry := row.Lookup("expiresAt"); {
	case expiry.Type == bson.TypeDateTime:
		session.Expires = expiry.Time()
	case !expiry.IsZero() && expiry.Type != bson.TypeNull:
		return session, false
	}
	return session, isUser && security.CanBeUser(id)
}

// usersUpdated returns when each of the users that exist was last updated.
func (c *Client) usersUpdated(ctx context.Context, ids []string) (map[string]time.Time, error) {
	if err := c.requireClass(ctx, userClass); err != nil || len(ids) == 0 {
		return nil, err
	}
	updated := make(map[string]time.Time, len(ids))
	err := c.lookUp(ctx, c.findCommand(userClass, withIDs(security.In, ids), "_updated_at"), func(row bson.Raw) bool {
		id, _ := row.Lookup("_id").StringValueOK()
		updated[id], _ = row.Lookup("_updated_at").TimeOK()
		return true
	})
	return updated, failure(ctx, err)
}

// RolesOfEach is [Client.RolesOf] for many users. It leaves out those who do not exist, and may others.
func (c *Client) RolesOfEach(ctx context.Context, userIDs []string) (map[string][]string, error) {
	existing, err := c.usersUpdated(ctx, userIDs)
	if err != nil || len(existing) == 0 {
		return nil, err
	}
	return identity.RolesOfEach(ctx, slices.Collect(maps.Keys(existing)), c.holders)
}

func (c *Client) holders(ctx context.Context, by identity.Relation, ids []string) (identity.Holders, error) {
	var pairs []identity.Pair
	roleIDs := map[string]bool{}
	members := doc(relatedID, among(security.In, ids))
	command := c.findCommand(relation{roleClass, by.Field}.table(), members, owningID, relatedID)
	err := c.lookUp(ctx, command, func(row bson.Raw) bool {
		var pair identity.Pair
		pair.RoleID, _ = row.Lookup(owningID).StringValueOK()
		pair.MemberID, _ = row.Lookup(relatedID).StringValueOK()
		pairs = append(pairs, pair)
		roleIDs[pair.RoleID] = true
		return len(pairs) < identity.MaxPairs
	})
	switch {
	case err != nil || len(pairs) == 0:
		return nil, failure(ctx, err)
	case len(pairs) == identity.MaxPairs || len(roleIDs) > security.MaxRoles:
		return nil, identity.ErrOneByOne
	}
	roles, err := c.roles(ctx, withIDs(security.In, slices.Collect(maps.Keys(roleIDs))))
	return identity.Join(roles, pairs), err
}
