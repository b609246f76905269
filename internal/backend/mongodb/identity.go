package mongodb

import (
	"context"
	"errors"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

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
	if err := c.requireClass(ctx, userClass); err != nil {
		return "", err
	}
	live := bson.D{
		{Key: "_session_token", Value: token},
		{Key: "expiresAt", Value: doc("$not", doc("$lt", time.Now()))},
	}
	var pointer string
	err := c.lookUp(ctx, c.findCommand("_Session", live, "_p_user"), func(session bson.Raw) bool {
		pointer, _ = session.Lookup("_p_user").StringValueOK()
		return false
	})
	id, isUser := strings.CutPrefix(pointer, userClass+"$")
	if err != nil || !isUser || !security.CanBeUser(id) {
		return "", failure(ctx, err)
	}
	// Deleting a user leaves their sessions behind.
	exists, err := c.exists(ctx, userClass, id)
	if err != nil || !exists {
		return "", err
	}
	return id, nil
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
	direct, err := c.rolesHolding(ctx, "users", []string{userID})
	if err != nil {
		return nil, err
	}
	return c.withInherited(ctx, direct)
}

// RolesOfSignedIn is RolesOf for a user whom Parse Server has just vouched for.
func (c *Client) RolesOfSignedIn(ctx context.Context, userID string) ([]string, error) {
	roles, err := c.RolesOf(ctx, userID)
	if errors.Is(err, ErrUnknown) {
		return nil, c.wrongDatabase("a user who is signed in to Parse Server")
	}
	return roles, err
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
		return c.rolesHolding(ctx, "roles", ids)
	})
}

// rolesHolding returns the roles whose relation holds one of the ids. Each is read from _Role,
// since a deleted role leaves its pairs behind.
func (c *Client) rolesHolding(ctx context.Context, field string, ids []string) ([]security.Role, error) {
	owners, err := c.across(ctx, relation{roleClass, field}, relatedID, ids)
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
