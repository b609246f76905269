package caddymodule

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/parse-mcp/caddy-parse-mcp/internal/option"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/admit"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/oauth"
)

const authNamespace = "http.handlers.parse_mcp.auth"

// Authenticator is a Caddy module in the namespace http.handlers.parse_mcp.auth that tells who sent
// a request. It says nothing of their rights: the agent that names it does. To hand the agent a
// tenant or a Parse session token, set a placeholder on the request's replacer. To be usable as
// "auth <kind>" in a Caddyfile, also implement caddyfile.Unmarshaler.
type Authenticator interface {
	// Authenticate returns the caller's identity and true, or false if the request has no
	// credential that it accepts, and the next agent is tried. An error means that it cannot tell,
	// as when a service is down: the error is logged, the answer is 503, and no other agent is tried.
	//
	// It is called concurrently, for every request, and again at intervals for an open stream, so
	// it must be quick and must not use a credential up. It must not read the body.
	Authenticate(*http.Request) (Identity, bool, error)
}

// Identity is who an [Authenticator] found a caller to be.
type Identity struct {
	// ID is the same on each of one caller's requests and differs between callers, for it owns
	// their sessions and rate limits. It is logged, so it must not be a secret. An Identity with
	// no ID is refused.
	ID string

	credential admit.Credential
}

func identityOf(found admit.Identity) Identity {
	return Identity{ID: found.ID, credential: found.Credential}
}

// auth describes an agent's auth as far as shows before its module is provisioned.
func (r *reader) auth(raw json.RawMessage) admit.Auth {
	auth, err := describeAuth(raw)
	r.fail(option.In("auth", err))
	return auth
}

func describeAuth(raw json.RawMessage) (admit.Auth, error) {
	if raw == nil {
		return admit.Auth{}, errors.New(option.Required)
	}
	var written struct {
		Kind string `json:"kind"`
	}
	if err := json.Unmarshal(raw, &written); err != nil {
		return admit.Auth{}, errors.New(`must be an object with a "kind"`)
	}
	module, err := guestModule(authNamespace, written.Kind)
	if err != nil {
		return admit.Auth{}, err
	}
	auth := admit.Auth{Kind: written.Kind}
	switch module.(type) {
	case *noAuth:
		auth.Anonymous = true
	case *sessionAuth:
		auth.OwnScope = true
	case *loginAuth:
		auth.OwnScope = true
		auth.Login = new(oauth.Login)
	}
	auth.Digest, err = digestOf(raw)
	return auth, err
}

// digestOf is the same for JSON that differs only in its spacing or the order of its members.
func digestOf(raw json.RawMessage) (digest [sha256.Size]byte, err error) {
	var value any
	if err := json.Unmarshal(raw, &value); err != nil {
		return digest, err
	}
	canonical, err := json.Marshal(value)
	return sha256.Sum256(canonical), err
}

// bindAuth completes an auth with its provisioned module.
func bindAuth(auth *admit.Auth, module any) error {
	switch module := module.(type) {
	case *loginAuth:
		auth.Login = module.login()
		return nil
	case *jwtAuth:
		auth.Issuer = &module.authority
	}
	authenticator, ok := module.(Authenticator)
	if !ok {
		return fmt.Errorf("%T is not an Authenticator", module)
	}
	auth.Authenticate = func(r *http.Request) (admit.Identity, bool, error) {
		id, accepted, err := authenticator.Authenticate(r)
		return admit.Identity{ID: id.ID, Credential: id.credential}, accepted, err
	}
	return nil
}
