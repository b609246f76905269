package agent

import (
	"context"
	"crypto/sha256"
	"errors"
	"strconv"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
	"github.com/parse-mcp/caddy-parse-mcp/internal/cache"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const maxSubjectLength = 1024

// identity is who a scope stands for in the Parse app.
type identity struct {
	userID string
	roles  []string
	// token is the session that an impersonation goes through.
	token string
	// expires is when the session does. It is zero if that is never, or unknown.
	expires time.Time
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
	if !parse.CanBeToken(scope.token) {
		return identity{}, ErrUnauthenticated
	}
	return app.remembered(ctx, scope, func(ctx context.Context) (identity, error) {
		return app.lookUpSession(ctx, scope)
	})
}

// remembered returns an identity that is no older than CacheTTL, and whose session has not expired.
func (app *App) remembered(ctx context.Context, scope Scope, lookUp cache.LookUp[identity]) (identity, error) {
	key := scope.cacheKey()
	address := parse.Behalf(ctx)
	renewable := func(ctx context.Context) (identity, error) {
		who, err := lookUp(parse.OnBehalfOf(ctx, address))
		switch {
		case errors.Is(err, ErrUnauthenticated):
			app.identities.Forget(key)
		case errors.Is(err, cache.ErrQueued) && scope.actsAs():
			err = fault.MongoDB.Outage(err)
		case errors.Is(err, cache.ErrQueued):
			err = fault.ParseServer.Outage(err)
		}
		return who, err
	}
	who, err := app.identities.Get(ctx, key, renewable)
	if err != nil || who.expires.IsZero() || time.Now().Before(who.expires) {
		return who, err
	}
	app.identities.Forget(key)
	return app.identities.Get(ctx, key, renewable)
}

// cacheKey holds no secret.
func (s Scope) cacheKey() string {
	switch s.kind {
	case sessionScope:
		digest := sha256.Sum256([]byte(s.token))
		return "session:" + string(digest[:])
	case impersonateScope:
		return "impersonate:" + strconv.FormatBool(s.mint) + ":" + s.subject
	}
	return s.String() + ":" + s.subject
}

// forgetIfEnded makes a session's end count at once, when a call has learned of it.
func (a *Agent) forgetIfEnded(err error) {
	if parse.IsInvalidSession(err) {
		a.app.backend.Sessions.Doubt(a.caller.Scope.token)
		a.app.identities.Forget(a.caller.Scope.cacheKey())
	}
}

func (app *App) lookUpSession(ctx context.Context, scope Scope) (identity, error) {
	session, err := app.backend.Sessions.Check(ctx, scope.token)
	if errors.Is(err, parse.ErrInvalidSession) {
		return identity{}, ErrUnauthenticated
	}
	if err != nil {
		return identity{}, err
	}
	roles, err := app.rolesOfSignedIn(ctx, scope, session.UserID)
	return identity{userID: session.UserID, roles: roles, expires: session.Expires}, err
}

func (app *App) rolesOfSignedIn(ctx context.Context, scope Scope, userID string) ([]string, error) {
	if !app.readsSchema() {
		return nil, nil
	}
	if !app.asksParse(scope) {
		roles, err := app.backend.MongoRoles.Of(ctx, userID)
		return roles, app.mongo.BlameDatabase(err)
	}
	// With a wrong master key the role query would succeed and find nothing. The schema proves the key.
	if _, err := app.schema(ctx, scope); err != nil {
		return nil, err
	}
	return app.backend.ParseRoles.Of(ctx, userID)
}

func (app *App) identifySubject(ctx context.Context, scope Scope) (identity, error) {
	if app.mongo == nil {
		return identity{}, errors.New("scope user and scope role need mongo_uri")
	}
	if scope.subject == "" || len(scope.subject) > maxSubjectLength {
		return identity{}, ErrUnauthenticated
	}
	if scope.kind == userScope && !security.CanBeUser(scope.subject) {
		return identity{}, ErrUnauthenticated
	}
	return app.remembered(ctx, scope, func(ctx context.Context) (identity, error) {
		return app.lookUpSubject(ctx, scope)
	})
}

func (app *App) lookUpSubject(ctx context.Context, scope Scope) (identity, error) {
	var who identity
	var err error
	if scope.kind == userScope {
		who.userID = scope.subject
		who.roles, err = app.backend.MongoRoles.Of(ctx, scope.subject)
	} else {
		who.roles, err = app.mongo.RolesOfMember(ctx, scope.subject)
	}
	if errors.Is(err, mongodb.ErrUnknown) {
		return identity{}, ErrUnauthenticated
	}
	return who, err
}
