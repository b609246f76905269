package agent

import (
	"context"
	"crypto/sha256"
	"errors"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/internal/parse"
)

const maxTokenLength = 1024

// ErrUnauthenticated means that a caller's credential is missing, unknown or expired.
var ErrUnauthenticated = errors.New("the credential is missing, unknown or expired")

// Scope is whose rights apply in the Parse app. The zero Scope is refused.
type Scope struct {
	kind  scopeKind
	token string
}

type scopeKind int

const (
	publicScope scopeKind = iota + 1
	masterScope
	sessionScope
)

// MasterScope lifts ACLs, class-level permissions and protected fields. Policy still applies.
func MasterScope() Scope { return Scope{kind: masterScope} }

// PublicScope has the rights of a client that has not signed in.
func PublicScope() Scope { return Scope{kind: publicScope} }

// SessionScope has the rights of the user whose Parse session token it is.
func SessionScope(token string) Scope { return Scope{kind: sessionScope, token: token} }

// String returns the auth_type of events and of whoami, and so keeps the token out of any print.
func (s Scope) String() string {
	switch s.kind {
	case masterScope:
		return "master_key"
	case sessionScope:
		return "session_token"
	}
	return "public"
}

func (s Scope) credential() parse.Credential {
	return parse.Credential{Master: s.kind == masterScope, SessionToken: s.token}
}

// identity is who a scope stands for in the Parse app.
type identity struct {
	userID string
	roles  []string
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
		return app.identifySession(ctx, scope.token)
	}
	return identity{}, errors.New("the caller has no scope")
}

func (app *App) identifySession(ctx context.Context, token string) (identity, error) {
	unfitForHeader := func(r rune) bool { return r <= ' ' || r > '~' }
	if token == "" || len(token) > maxTokenLength || strings.ContainsFunc(token, unfitForHeader) {
		return identity{}, ErrUnauthenticated
	}
	key := sha256.Sum256([]byte(token))
	return app.identities.Get(ctx, string(key[:]), func(ctx context.Context) (identity, error) {
		userID, err := app.parse.UserOf(ctx, token)
		if errors.Is(err, parse.ErrInvalidSession) {
			return identity{}, ErrUnauthenticated
		}
		if err != nil || !app.readsSchema() {
			return identity{userID: userID}, err
		}
		// With a wrong master key the role query would succeed and find nothing. The schema proves the key.
		if _, err := app.schema(ctx); err != nil {
			return identity{}, err
		}
		roles, err := app.parse.RolesOf(ctx, userID)
		return identity{userID, roles}, err
	})
}
