package agent

import (
	"context"
	"crypto/sha256"
	"errors"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const maxTokenLength = 1024

// ErrUnauthenticated means that a caller's credential is missing, unknown or expired.
var ErrUnauthenticated = errors.New("the credential is missing, unknown or expired")

// Scope is whose rights apply in the Parse app. The zero Scope is refused.
type Scope struct {
	kind  scopeKind
	token string
	// subject is the user's id or the role's name.
	subject string
	mint    bool
}

type scopeKind int

const (
	publicScope scopeKind = iota + 1
	masterScope
	sessionScope
	userScope
	roleScope
	impersonateScope
)

// MasterScope lifts ACLs, class-level permissions and protected fields. Policy still applies.
func MasterScope() Scope { return Scope{kind: masterScope} }

// PublicScope has the rights of a client that has not signed in.
func PublicScope() Scope { return Scope{kind: publicScope} }

// SessionScope has the rights of the user whose Parse session token it is.
func SessionScope(token string) Scope { return Scope{kind: sessionScope, token: token} }

// UserScope has the rights of the user with this id, without a session. It reads MongoDB only.
// An id that no user has is refused like a wrong token.
func UserScope(id string) Scope { return Scope{kind: userScope, subject: id} }

// RoleScope has the rights of a signed-in member of the named role who owns nothing. It reads
// MongoDB only. A name that no role has is refused like a wrong token.
func RoleScope(name string) Scope { return Scope{kind: roleScope, subject: name} }

// String returns the auth_type of events and of whoami, and so keeps the token out of any print.
func (s Scope) String() string {
	switch s.kind {
	case masterScope:
		return "master_key"
	case sessionScope, impersonateScope:
		return "session_token"
	case userScope:
		return "acl_user"
	case roleScope:
		return "acl_role"
	}
	return "public"
}

// actsAs reports whether the scope has rights but no Parse credential.
func (s Scope) actsAs() bool { return s.kind == userScope || s.kind == roleScope }

// identity is who a scope stands for in the Parse app.
type identity struct {
	userID string
	roles  []string
	// token is the session that an impersonation goes through.
	token string
}

func (app *App) identify(ctx context.Context, scope Scope) (identity, error) {
	switch scope.kind {
	case publicScope:
		return identity{}, nil
	case masterScope:
		if !app.parse.HasMasterKey() {
			return identity{}, errors.New("scope master needs master_key")
		}
		return identity{}, nil
	case sessionScope:
		return app.identifySession(ctx, scope)
	case impersonateScope:
		return app.identifyImpersonated(ctx, scope)
	case userScope, roleScope:
		return app.identifySubject(ctx, scope)
	}
	return identity{}, errors.New("the caller has no scope")
}

func (app *App) identifySession(ctx context.Context, scope Scope) (identity, error) {
	token := scope.token
	unfitForHeader := func(r rune) bool { return r <= ' ' || r > '~' }
	if token == "" || len(token) > maxTokenLength || strings.ContainsFunc(token, unfitForHeader) {
		return identity{}, ErrUnauthenticated
	}
	key := sha256.Sum256([]byte(token))
	return app.identities.Get(ctx, "session:"+string(key[:]), func(ctx context.Context) (identity, error) {
		return app.lookUpSession(ctx, scope)
	})
}

func (app *App) lookUpSession(ctx context.Context, scope Scope) (identity, error) {
	userID, err := app.parse.UserOf(ctx, scope.token)
	if errors.Is(err, parse.ErrInvalidSession) {
		return identity{}, ErrUnauthenticated
	}
	if err != nil || !app.readsSchema() {
		return identity{userID: userID}, err
	}
	if !app.asksParse(scope) {
		roles, err := app.mongo.RolesOfSignedIn(ctx, userID)
		return identity{userID: userID, roles: roles}, err
	}
	// With a wrong master key the role query would succeed and find nothing. The schema proves the key.
	if _, err := app.schema(ctx, scope); err != nil {
		return identity{}, err
	}
	roles, err := app.parse.RolesOf(ctx, userID)
	return identity{userID: userID, roles: roles}, err
}

func (app *App) identifySubject(ctx context.Context, scope Scope) (identity, error) {
	if app.mongo == nil {
		return identity{}, errors.New("scope user and scope role need mongo_uri")
	}
	if scope.subject == "" || len(scope.subject) > maxTokenLength {
		return identity{}, ErrUnauthenticated
	}
	if scope.kind == userScope && !security.CanBeUser(scope.subject) {
		return identity{}, ErrUnauthenticated
	}
	return app.identities.Get(ctx, scope.String()+":"+scope.subject, func(ctx context.Context) (identity, error) {
		return app.lookUpSubject(ctx, scope)
	})
}

func (app *App) lookUpSubject(ctx context.Context, scope Scope) (identity, error) {
	var who identity
	var err error
	if scope.kind == userScope {
		who.userID = scope.subject
		who.roles, err = app.mongo.RolesOf(ctx, scope.subject)
	} else {
		who.roles, err = app.mongo.RolesOfMember(ctx, scope.subject)
	}
	if errors.Is(err, mongodb.ErrUnknown) {
		return identity{}, ErrUnauthenticated
	}
	return who, err
}
