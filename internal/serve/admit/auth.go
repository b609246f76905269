package admit

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"runtime/debug"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/oauth"
)

// Auth is how a [Rule] recognises its callers.
type Auth struct {
	// Kind names it in messages.
	Kind string
	// Digest is of its options. Two that have the same take the same callers.
	Digest [sha256.Size]byte
	// Anonymous marks the kind that takes requests with no credential.
	Anonymous bool
	// OwnScope marks the kinds whose callers are Parse users, and so bring their own scope.
	OwnScope bool

	// Authenticate reports false if the request has no credential that it accepts, and an error if
	// it cannot tell.
	Authenticate func(*http.Request) (Identity, bool, error)
	// Issuer is set if the tokens come from an outside issuer, to which clients must be sent.
	Issuer *oauth.Authority
	// Login is set if they come from the endpoint's own sign-in, which then supplies Authenticate.
	Login *oauth.Login
}

// Identity is who an [Auth] found a caller to be. The zero Identity is refused.
type Identity struct {
	// ID is the same on each of one caller's requests. It is logged.
	ID string
	Credential
}

// Credential is what the built-in kinds of [Auth] know of a caller in place of an ID.
type Credential struct {
	// Anonymous means that the request has no credential.
	Anonymous bool
	// SessionToken is one whose user Parse Server has yet to name.
	SessionToken string
	// Granted means that SessionToken came out of a sign-in grant, so it is no guess.
	Granted bool
	// Readonly means that the user did not consent to changes.
	Readonly bool
	// Client is the one that a grant or a token was issued to.
	Client agent.Client
}

func (a *Auth) identify(r *http.Request) (id Identity, accepted bool, err error) {
	defer ContainPanic(&err)
	return a.Authenticate(r)
}

// ContainPanic turns the panic of a guest module into an error. It must be deferred.
func ContainPanic(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("a module panicked: %v\n%s", cause, debug.Stack())
	}
}
