package caddymodule

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/caddyserver/caddy/v2"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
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

	anonymous    bool   // the request has no credential
	sessionToken string // Parse Server has yet to say whose this is
	granted      bool   // the session token came out of a grant, so it is no guess
	readonly     bool   // the user did not consent to changes
}

// userAuthenticator marks the kinds whose callers are Parse users, and so bring their own scope.
type userAuthenticator interface{ signsInParseUsers() }

func authModule(kind string) (caddy.Module, error) { return guestModule(authNamespace, kind) }

// notOneOf does not repeat the word, which may be a secret that has slipped into its place.
func notOneOf(what, word string, valid []string) error {
	return fmt.Errorf("the %s must be one of %s.%s", what, strings.Join(valid, ", "), names.DidYouMean(word, valid))
}

//nolint:gosec // the names of headers
const (
	apiKeyHeader       = "X-Mcp-Api-Key"
	sessionTokenHeader = "X-Parse-Session-Token"
)

// hasCredential is true of a blank credential too, which must not pass for none.
func hasCredential(r *http.Request) bool {
	return hasAnyHeader(r, "Authorization", apiKeyHeader, sessionTokenHeader)
}

func hasAnyHeader(r *http.Request, canonicalNames ...string) bool {
	for _, name := range canonicalNames {
		if _, present := r.Header[name]; present {
			return true
		}
	}
	return false
}

// soleHeader returns "" for a repeated header, since a proxy may have judged the other value.
func soleHeader(r *http.Request, canonicalName string) string {
	if values := r.Header[canonicalName]; len(values) == 1 {
		return strings.TrimSpace(values[0])
	}
	return ""
}

func bearerToken(r *http.Request) string {
	scheme, token, _ := strings.Cut(soleHeader(r, "Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}
