package plugin

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/parse-mcp/caddy-parse-mcp/caddymodule"
)

const minKeyLength = 32

func init() { caddy.RegisterModule(SignedUser{}) }

// SignedUser accepts the bearer token <user id>.<expiry>.<signature>, which your own backend makes:
// the expiry is in Unix seconds, and the signature is the hex HMAC-SHA256 of what precedes its dot.
// It sets the placeholder {signed_user.id}.
type SignedUser struct {
	// Key is shared with the backend, and takes {env.X}. Required.
	Key string `json:"key"`

	key []byte
}

// CaddyModule returns the Caddy module information.
func (SignedUser) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{
		ID:  "http.handlers.parse_mcp.auth.signed_user",
		New: func() caddy.Module { return new(SignedUser) },
	}
}

// UnmarshalCaddyfile reads:
//
//	signed_user <key>
func (s *SignedUser) UnmarshalCaddyfile(d *caddyfile.Dispenser) error {
	d.Next()
	if !d.AllArgs(&s.Key) {
		return d.Err("write signed_user <key>")
	}
	return nil
}

// Provision reads the key.
func (s *SignedUser) Provision(caddy.Context) error {
	s.key = []byte(caddy.NewReplacer().ReplaceAll(s.Key, ""))
	if len(s.key) < minKeyLength {
		return errors.New("the key needs at least 32 characters")
	}
	return nil
}

// Authenticate implements [caddymodule.Authenticator].
func (s *SignedUser) Authenticate(r *http.Request) (caddymodule.Identity, bool, error) {
	user, ok := s.verify(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
	if !ok {
		return caddymodule.Identity{}, false, nil
	}
	replacer := r.Context().Value(caddy.ReplacerCtxKey).(*caddy.Replacer)
	replacer.Set("signed_user.id", user)
	return caddymodule.Identity{ID: user}, true, nil
}

// verify returns the user of a token that has the right signature and has not expired.
func (s *SignedUser) verify(token string) (string, bool) {
	parts := strings.SplitN(token, ".", 3)
	if len(parts) != 3 {
		return "", false
	}
	user, expiry, signature := parts[0], parts[1], parts[2]
	mac := hmac.New(sha256.New, s.key)
	mac.Write([]byte(user + "." + expiry))
	expected := hex.EncodeToString(mac.Sum(nil))
	if !hmac.Equal([]byte(signature), []byte(expected)) {
		return "", false
	}
	seconds, err := strconv.ParseInt(expiry, 10, 64)
	if err != nil || seconds < time.Now().Unix() {
		return "", false
	}
	return user, true
}

var (
	_ caddymodule.Authenticator = (*SignedUser)(nil)
	_ caddy.Provisioner         = (*SignedUser)(nil)
	_ caddyfile.Unmarshaler     = (*SignedUser)(nil)
)
