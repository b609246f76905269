package oauth

import (
	"crypto/ed25519"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// A forge is an issuer that signs whatever it is asked to. test/signin has a real one.
type forge struct {
	*Verifier
	t       *testing.T
	key     atomic.Pointer[ed25519.PrivateKey]
	fetches atomic.Int32
	skew    time.Duration
}

func newForge(t *testing.T) *forge {
	f := &forge{t: t}
	f.rotate()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case serverMetadataPath + "/realm":
			fmt.Fprintf(w, `{"issuer": "http://%s/realm", "jwks_uri": "http://%[1]s/keys"}`, r.Host)
		case "/keys":
			f.fetches.Add(1)
			key, _ := json.Marshal(jose.JSONWebKey{Key: f.key.Load().Public()})
			fmt.Fprintf(w, `{"keys": [{"kty": "unknown"}, %s]}`, key)
		default:
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(server.Close)
	authority := Authority{Issuer: server.URL + "/realm", Required: []string{"notes"}}
	f.Verifier = NewVerifier(authority, endpoint, "")
	start := time.Now()
	f.keys.now = func() time.Time { return start.Add(f.skew) }
	return f
}

func (f *forge) rotate() { f.key.Store(new(ed25519.NewKeyFromSeed(randomBytes(ed25519.SeedSize)))) }

type claims = map[string]any

func (f *forge) sign(changes claims) string {
	return f.signWith(jose.SigningKey{Algorithm: jose.EdDSA, Key: *f.key.Load()}, changes)
}

func (f *forge) signWith(key jose.SigningKey, changes claims) string {
	all := claims{
		"iss": f.authority.Issuer, "aud": endpoint, "sub": "ann",
		"exp": time.Now().Add(time.Hour).Unix(), "scope": "other notes",
	}
	maps.Copy(all, changes)
	signer, err := jose.NewSigner(key, nil)
	harness.Check(f.t, err)
	token, err := jwt.Signed(signer).Claims(all).Serialize()
	harness.Check(f.t, err)
	return token
}

func (f *forge) want(what, token string, want error) {
	f.t.Helper()
	if subject, _, err := f.Verify(f.t.Context(), token); !errors.Is(err, want) || (subject == "ann") != (want == nil) {
		f.t.Errorf("%s: got %q and %v, want %v", what, subject, err, want)
	}
}

func TestEveryClaimIsChecked(t *testing.T) {
	f := newForge(t)
	past, future := time.Now().Add(-time.Minute).Unix(), time.Now().Add(time.Hour).Unix()
	for _, c := range []struct {
		changes claims
		want    error
	}{
		{nil, nil},
		{claims{"aud": []string{"other", endpoint}}, nil},
		{claims{"scope": nil, "scp": []string{"notes"}}, nil},
		{claims{"iss": f.authority.Issuer + "/"}, ErrUnknownToken},
		{claims{"aud": endpoint + "/other"}, ErrUnknownToken},
		{claims{"aud": nil}, ErrUnknownToken},
		{claims{"sub": ""}, ErrUnknownToken},
		{claims{"exp": nil}, ErrUnknownToken},
		{claims{"cnf": claims{"jkt": "x"}}, ErrUnknownToken},
		{claims{"exp": past}, ErrLapsedToken},
		{claims{"nbf": future}, ErrLapsedToken},
	} {
		f.want(fmt.Sprint(c.changes), f.sign(c.changes), c.want)
	}

	subject, _, err := f.Verify(t.Context(), f.sign(claims{"scope": "notes:other"}))
	if lack, ok := errors.AsType[*ScopeError](err); !ok || subject != "" || fmt.Sprint(lack.Missing) != "[notes]" {
		t.Errorf("another scope: got %q and %v", subject, err)
	}

	parts := strings.Split(f.sign(nil), ".")
	f.want("unsigned", base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`))+"."+parts[1]+".", ErrUnknownToken)
	f.want("altered", parts[0]+"."+strings.Split(f.sign(claims{"x": 1}), ".")[1]+"."+parts[2], ErrUnknownToken)
	public := []byte(f.key.Load().Public().(ed25519.PublicKey))
	forged := f.signWith(jose.SigningKey{Algorithm: jose.HS256, Key: public}, nil)
	f.want("an HMAC with the public key", forged, ErrUnknownToken)
}

func TestKeysAreCachedAndRotate(t *testing.T) {
	f := newForge(t)
	first := f.sign(nil)
	f.want("the first key", first, nil)
	f.rotate()
	second := f.sign(nil)
	for range 10 {
		f.want("a cached key", first, nil)
		f.want("a new key, within the pause", second, ErrUnknownToken)
	}
	if f.fetches.Load() != 1 {
		t.Errorf("the keys were fetched %d times", f.fetches.Load())
	}
	f.skew += keyFetchPause
	f.want("a new key", second, nil)

	f.rotate()
	f.skew += keyLifetime
	f.want("a withdrawn key", second, ErrUnknownToken)
}
