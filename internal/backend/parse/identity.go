package parse

import (
	"context"
	"errors"
	"time"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// ErrInvalidSession means that Parse Server does not accept a session token.
var ErrInvalidSession = errors.New("the Parse session token is unknown or has expired")

// UserOf returns the id of the user whose live session a token is.
func (c *Client) UserOf(ctx context.Context, token string) (string, error) {
	as := Credential{SessionToken: token}
	var user struct {
		ObjectID string `json:"objectId"`
	}
	err := c.read(ctx, as, "/users/me", nil, into(&user))
	if isRefusal(err) && !hasCode(err, codeInvalidSession) {
		// The token passed, but the app does not let users get _User. /sessions/me cannot be
		// asked first, because it also answers for an expired token or a deleted user.
		user.ObjectID, err = c.sessionUser(ctx, as)
	}
	switch {
	case hasCode(err, codeInvalidSession), errors.Is(err, ErrInvalidSession):
		return "", ErrInvalidSession
	case err != nil:
		return "", lookupFailed("a session", err)
	case user.ObjectID == "":
		return "", lookupFailed("a session", errors.New("the reply names no user"))
	}
	return user.ObjectID, nil
}

func (c *Client) sessionUser(ctx context.Context, as Credential) (string, error) {
	var session struct {
		User      pointer `json:"user"`
		ExpiresAt struct {
			ISO time.Time `json:"iso"`
		} `json:"expiresAt"`
	}
	if err := c.read(ctx, as, "/sessions/me", nil, into(&session)); err != nil {
		return "", err
	}
	if expiry := session.ExpiresAt.ISO; !expiry.IsZero() && expiry.Before(time.Now()) {
		return "", ErrInvalidSession
	}
	return session.User.ObjectID, nil
}

// RolesOf returns the names of a user's roles, inherited ones too. It needs a master key that
// is known to work.
func (c *Client) RolesOf(ctx context.Context, userID string) ([]string, error) {
	direct, err := c.rolesHolding(ctx, "users", "_User", []string{userID})
	if err != nil {
		return nil, err
	}
	return security.ResolveRoles(direct, func(ids []string) ([]security.Role, error) {
		return c.rolesHolding(ctx, "roles", "_Role", ids)
	})
}

// rolesHolding returns the roles whose relation holds one of the rows.
func (c *Client) rolesHolding(ctx context.Context, relation, class string, ids []string) ([]security.Role, error) {
	members := make([]pointer, len(ids))
	for i, id := range ids {
		members[i] = newPointer(class, id)
	}
	var roles []security.Role
	holdsMember := clause{relation: clause{"$in": members}}
	holding := c.lookUp(ctx, "_Role", holdsMember)
	holding.where = c.relationCriteria(ctx, holdsMember)
	holding = holding.with("order", "objectId").with("keys", "name")
	err := holding.eachExactly(ctx, security.MaxRoles+1, func(row security.Row) {
		roles = append(roles, security.Role{ID: row.ID(), Name: gjson.Get(string(row), "name").Str})
	})
	if err != nil {
		return nil, lookupFailed("roles", err)
	}
	return roles, nil
}
