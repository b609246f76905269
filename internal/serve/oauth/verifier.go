package oauth

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/tidwall/gjson"
)

const (
	maxJWTLength = 16 << 10
	clockLeeway  = 30 * time.Second
)

var (
	// ErrUnknownToken means that a token is not one of ours. It may be another agent's, or a guess.
	ErrUnknownToken = errors.New("the token is not for this agent")
	// ErrLapsedToken means that a token was good once. Its bearer should refresh it.
	ErrLapsedToken = errors.New("the token has expired or was revoked")
)

// algorithms has no HMAC, for which a published key would be enough to sign.
var algorithms = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512,
	jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
}

// Verifier checks the JWT access tokens of an outside issuer. It is safe for concurrent use.
type Verifier struct {
	authority Authority
	audience  string
	keys      *keyCache
}

// NewVerifier dials nothing. With no keysURL, the issuer's metadata says where its keys are.
func NewVerifier(authority Authority, audience, keysURL string) *Verifier {
	return &Verifier{authority: authority, audience: audience, keys: newKeyCache(authority.Issuer, keysURL)}
}

// Verify returns a token's subject and all its claims. An error other than [ErrUnknownToken],
// [ErrLapsedToken] and a [ScopeError] means that the issuer's keys cannot be had.
func (v *Verifier) Verify(ctx context.Context, token string) (subject string, all json.RawMessage, err error) {
	if len(token) > maxJWTLength {
		return "", nil, ErrUnknownToken
	}
	parsed, err := jwt.ParseSigned(token, algorithms)
	if err != nil {
		return "", nil, fmt.Errorf("%w: it is not a JWT signed with a private key", ErrUnknownToken)
	}
	// Looking before the signature is checked keeps one issuer's outage from refusing another's tokens.
	var claims jwt.Claims
	err = parsed.UnsafeClaimsWithoutVerification(&claims)
	if err != nil || claims.Issuer != v.authority.Issuer {
		return "", nil, fmt.Errorf("%w: its iss differs from issuer", ErrUnknownToken)
	}
	header := parsed.Headers[0]
	signed, err := v.keys.hasKey(ctx, func(key jose.JSONWebKey) bool {
		if !mayHaveSigned(key, header) {
			return false
		}
		err := parsed.Claims(key, &all) // checks the signature first
		return err == nil
	})
	switch {
	case err != nil:
		return "", nil, err
	case !signed:
		return "", nil, fmt.Errorf("%w: no key of the issuer signed it", ErrUnknownToken)
	}
	if err := v.check(claims, all); err != nil {
		return "", nil, err
	}
	return claims.Subject, all, nil
}

// mayHaveSigned compares the key's id and algorithm with the token's, where those are given.
func mayHaveSigned(key jose.JSONWebKey, header jose.Header) bool {
	if header.KeyID != "" && header.KeyID != key.KeyID {
		return false
	}
	return key.Algorithm == "" || key.Algorithm == header.Algorithm
}

func (v *Verifier) check(claims jwt.Claims, all json.RawMessage) error {
	switch {
	case !claims.Audience.Contains(v.audience):
		return fmt.Errorf("%w: its aud does not hold audience", ErrUnknownToken)
	case claims.Expiry == nil || claims.Subject == "":
		return fmt.Errorf("%w: it lacks exp or sub", ErrUnknownToken)
	case gjson.GetBytes(all, "cnf").Exists():
		return fmt.Errorf("%w: it is bound to a key (cnf), and only bearer tokens are taken", ErrUnknownToken)
	case claims.ValidateWithLeeway(jwt.Expected{}, clockLeeway) != nil:
		return ErrLapsedToken
	}
	return v.authority.checkScopes(all)
}
