package stack

import (
	"context"
	"crypto/rand"
	"maps"
	"net/http"
)

// User is an account with a live session.
type User struct {
	ID           string `json:"objectId"`
	Username     string `json:"username"`
	SessionToken string `json:"sessionToken"`
}

// Pointer returns a pointer to the user.
func (u User) Pointer() Object { return Pointer("_User", u.ID) }

// SignUp creates a user who can log in with the password. Fields may be nil.
func (c Client) SignUp(ctx context.Context, username, password string, fields Object) (User, error) {
	return c.signUp(ctx, username, Object{"password": password}, fields)
}

// NewUser creates a user with a session and no password, which spares the time that bcrypt takes.
// The row has anonymous authData instead. Fields may be nil.
func (c Client) NewUser(ctx context.Context, username string, fields Object) (User, error) {
	return c.signUp(ctx, username, Object{"authData": Object{"anonymous": Object{"id": rand.Text()}}}, fields)
}

func (c Client) signUp(ctx context.Context, username string, row, fields Object) (User, error) {
	row["username"] = username
	maps.Copy(row, fields)
	user := User{Username: username}
	// Without an installation id, Parse takes the master key for Cloud Code and creates no session.
	err := c.With("X-Parse-Installation-Id", rand.Text()).Do(ctx, http.MethodPost, "/users", row, &user)
	return user, err
}

// LogIn starts a new session.
func (c Client) LogIn(ctx context.Context, username, password string) (User, error) {
	user := User{Username: username}
	err := c.Do(ctx, http.MethodPost, "/login", Object{"username": username, "password": password}, &user)
	return user, err
}

// LogOut revokes the client's own session.
func (c Client) LogOut(ctx context.Context) error {
	return c.Do(ctx, http.MethodPost, "/logout", Object{}, nil)
}

// Role describes a new role.
type Role struct {
	Name string
	// ID is random if empty.
	ID string
	// Users are the ids of its direct members.
	Users []string
	// Roles are the ids of its child roles, whose members gain this role too.
	Roles []string
	// ACL defaults to one that admits only the master key.
	ACL ACL
}

// CreateRole creates a role and returns its id.
func (c Client) CreateRole(ctx context.Context, role Role) (string, error) {
	row := Object{"name": role.Name, "ACL": ACL{}}
	if role.ID != "" {
		row["objectId"] = role.ID
	}
	if role.ACL != nil {
		row["ACL"] = role.ACL
	}
	if len(role.Users) > 0 {
		row["users"] = AddRelation("_User", role.Users...)
	}
	if len(role.Roles) > 0 {
		row["roles"] = AddRelation("_Role", role.Roles...)
	}
	var created Object
	err := c.Do(ctx, http.MethodPost, "/roles", row, &created)
	return created.ID(), err
}
