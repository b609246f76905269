package agent

import (
	"context"
	"errors"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
	"github.com/parse-mcp/caddy-parse-mcp/internal/cache"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	mintedLifetime = time.Hour
	// mintAhead replaces a session before it can expire under a call.
	mintAhead = 2 * time.Minute
)

// ImpersonateScope has the rights of the user with this id, through that user's most recently
// updated live session: unlike [UserScope], it can write and watch, and triggers run. It needs the
// master key. A user with no session is refused like a wrong token, unless mint is set, which
// creates one that lasts an hour.
func ImpersonateScope(userID string, mint bool) Scope {
	return Scope{kind: impersonateScope, subject: userID, mint: mint}
}

func (app *App) identifyImpersonated(ctx context.Context, scope Scope) (identity, error) {
	if !app.parse.HasMasterKey() {
		return identity{}, errors.New("scope impersonate needs master_key")
	}
	if !names.IsObjectID(scope.subject) || !security.CanBeUser(scope.subject) {
		return identity{}, ErrUnauthenticated
	}
	return app.remembered(ctx, scope, func(ctx context.Context) (identity, error) {
		// With a wrong master key, the user would seem to have no session. The schema proves the key.
		if _, err := app.schema(ctx, scope); err != nil {
			return identity{}, err
		}
		token, err := cache.InTurn(ctx, app.impersonations, func(ctx context.Context) (string, error) {
			return app.sessionOf(ctx, scope)
		})
		if err != nil {
			return identity{}, err
		}
		// Parse Server has the last word: a deleted user's sessions stay behind.
		who, err := app.lookUpSession(ctx, SessionScope(token))
		if err != nil {
			return identity{}, err
		}
		if who.userID != scope.subject {
			return identity{}, errors.New("the session found for one user belongs to another")
		}
		who.token = token
		return who, nil
	})
}

func (app *App) sessionOf(ctx context.Context, scope Scope) (string, error) {
	until := time.Now()
	if scope.mint {
		until = until.Add(mintAhead)
	}
	token, err := app.parse.SessionOf(ctx, scope.subject, until)
	if errors.Is(err, parse.ErrNoSession) && scope.mint {
		token, err = app.mintSession(ctx, scope.subject)
	}
	if errors.Is(err, parse.ErrNoSession) {
		return "", ErrUnauthenticated
	}
	return token, err
}

func (app *App) mintSession(ctx context.Context, userID string) (string, error) {
	token, err := app.parse.MintSession(ctx, userID, time.Now().Add(mintedLifetime))
	if err != nil {
		return "", err
	}
	app.config.Logger.InfoContext(ctx, "minted a session to impersonate a user", "impersonated_user_id", userID)
	if err := app.parse.DropExpiredMinted(ctx, userID); err != nil {
		app.config.Logger.WarnContext(ctx, "cannot delete the expired sessions that were minted for a user",
			"cause", fault.Cause(err).Error())
	}
	return token, nil
}
