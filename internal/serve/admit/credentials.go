package admit

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"net/http"
	"strings"
)

//nolint:gosec // the names of headers
const (
	apiKeyHeader       = "X-Mcp-Api-Key"
	sessionTokenHeader = "X-Parse-Session-Token"
)

const (
	// sessionTokenPrefix starts every session token that Parse Server issues.
	sessionTokenPrefix = "r:"
	fingerprintSize    = 8
)

// NoCredentialIn accepts only a request with no credential, so that a wrong one is noticed and never
// served as nobody.
func NoCredentialIn(r *http.Request) (Identity, bool) {
	return Identity{Credential: Credential{Anonymous: true}}, !hasCredential(r)
}

// SessionTokenIn accepts the caller's own Parse session token. It passes over a bearer token of any
// other form. That may be a later rule's secret, which Parse Server must not be sent.
func SessionTokenIn(r *http.Request) (Identity, bool) {
	var id Identity
	if hasAnyHeader(r, sessionTokenHeader) {
		id.SessionToken = soleHeader(r, sessionTokenHeader)
		return id, id.SessionToken != ""
	}
	id.SessionToken = BearerToken(r)
	return id, strings.HasPrefix(id.SessionToken, sessionTokenPrefix)
}

// Tokens is a set of fixed secrets, of which it keeps only digests. The zero value accepts none.
type Tokens struct {
	digests [][sha256.Size]byte
}

// Add puts a secret in the set.
func (t *Tokens) Add(secret string) {
	t.digests = append(t.digests, sha256.Sum256([]byte(secret)))
}

// FindIn accepts one of the secrets as a bearer token or an API key. Each is its own identity.
func (t *Tokens) FindIn(r *http.Request) (Identity, bool) {
	for _, token := range [...]string{BearerToken(r), soleHeader(r, apiKeyHeader)} {
		if token == "" {
			continue
		}
		digest := sha256.Sum256([]byte(token))
		if t.has(digest) {
			return Identity{ID: "token:" + hex.EncodeToString(digest[:fingerprintSize])}, true
		}
	}
	return Identity{}, false
}

// has compares every digest, so that the time it takes tells nothing of a token, even its length.
func (t *Tokens) has(digest [sha256.Size]byte) bool {
	found := 0
	for i := range t.digests {
		found |= subtle.ConstantTimeCompare(digest[:], t.digests[i][:])
	}
	return found == 1
}

// BearerToken returns "" if the request has none.
func BearerToken(r *http.Request) string {
	scheme, token, _ := strings.Cut(soleHeader(r, "Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}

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
