package mongodb

import (
	"context"
	"errors"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/identity"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	userClass = "_User"
	roleClass = "_Role"
)

// ErrUnknown means that the database holds no such user or role.
var ErrUnknown = errors.New("there is no such user or role")

// UserOf returns the id of the user whose live session a token is, or "".
func (c *Client) UserOf(ctx context.Context, token string) (string, error) {
	sessions, err := c.LiveSessions(ctx, []string{token})
	return sessions[token].UserID, err
}

// RolesOf returns the names of a user's roles, inherited ones too, or [ErrUnknown].
func (c *Client) RolesOf(ctx context.Context, userID string) ([]string, error) {
	if err := c.requireClass(ctx, userClass); err != nil {
		return nil, err
	}
	exists, err := c.exists(ctx, userClass, userID)
	if err != nil {
		return nil, err
	}
	if !exists {
		return nil, ErrUnknown
	}
	direct, err := c.rolesHolding(ctx, identity.Users, []string{userID})
	if err != nil {
		return nil, err
	}
	return c.withInherited(ctx, direct)
}

// RolesOfSignedIn is RolesOf for a user whom Parse Server has just vouched for.
func (c *Client) RolesOfSignedIn(ctx context.Context, userID string) ([]string, error) {
	roles, err := c.RolesOf(ctx, userID)
	return roles, c.BlameDatabase(err)
}

// BlameDatabase takes the error of a look-up of a user whom Parse Server has just vouched for. If
// there is no such user, this is not the app's database.
func (c *Client) BlameDatabase(err error) error {
	if errors.Is(err, ErrUnknown) {
		return c.wrongDatabase("a user who is signed in to Parse Server")
	}
	return err
}

// RolesOfMember returns the names of a role and of those that its members inherit, or [ErrUnknown].
func (c *Client) RolesOfMember(ctx context.Context, role string) ([]string, error) {
	if err := c.requireClass(ctx, roleClass); err != nil {
		return nil, err
	}
	direct, err := c.roles(ctx, doc("name", role))
	if err != nil {
		return nil, err
	}
	if len(direct) == 0 {
		return nil, ErrUnknown
	}
	return c.withInherited(ctx, direct)
}

func (c *Client) withInherited(ctx context.Context, direct []security.Role) ([]string, error) {
	return security.ResolveRoles(direct, func(ids []string) ([]security.Role, error) {
		return c.rolesHolding(ctx, identity.Roles, ids)
	})
}

// rolesHolding returns the roles whose relation holds one of the ids. Each is read from _Role,
// since a deleted role leaves its pairs behind.
func (c *Client) rolesHolding(ctx context.Context, by identity.Relation, ids []string) ([]security.Role, error) {
	owners, err := c.across(ctx, relation{roleClass, by.Field}, relatedID, ids)
	if err != nil || len(owners) == 0 {
		return nil, err
	}
	return c.roles(ctx, withIDs(security.In, owners))
}

func (c *Client) roles(ctx context.Context, filter bson.D) ([]security.Role, error) {
	var roles []security.Role
	err := c.lookUp(ctx, c.findCommand(roleClass, filter, "name"), func(row bson.Raw) bool {
		id, _ := row.Lookup("_id").StringValueOK()
		name, _ := row.Lookup("name").StringValueOK()
		roles = append(roles, security.Role{ID: id, Name: name})
		return len(roles) <= security.MaxRoles
	})
	return roles, failure(ctx, err)
}

func (c *Client) exists(ctx context.Context, class, id string) (bool, error) {
	found := false
	err := c.lookUp(ctx, c.findCommand(class, doc("_id", id), "_id"), func(bson.Raw) bool {
		found = true
		return true
	})
	return found, failure(ctx, err)
}
