package oauth

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
)

// The scopes of our tokens.
const (
	ScopeRead  = "read"
	ScopeWrite = "write"
)

const (
	grantByCode    = "authorization_code"
	grantByRefresh = "refresh_token"

	codeLifetime   = 2 * time.Minute
	accessLifetime = time.Hour
	// refreshGrace is how long a replaced refresh token still works, since several processes of one
	// client may refresh at once.
	refreshGrace = time.Minute
)

var (
	verifierPattern = regexp.MustCompile(`^[\w.~-]{43,128}$`)

	errReplayed = errors.New("a code or refresh token was used again")
)

// A code lasts as long as its grant does before the exchange.
type code struct {
	grantRef
	Challenge string `json:"c"`
	Redirect  string `json:"r"`
}

type accessToken struct {
	grantRef
	Write   bool  `json:"w,omitempty"`
	Expires int64 `json:"e"`
}

type refreshToken struct {
	grantRef
	Generation int `json:"g"`
}

// Access is what an access token stands for. Parse Server has yet to say that the session is live.
type Access struct {
	SessionToken string
	Write        bool
}

// Authenticate opens one of our own access tokens. An error other than [ErrUnknownToken] and
// [ErrLapsedToken] means that the grants cannot be read.
func (s *Server) Authenticate(r Request, token string) (Access, error) {
	s, err := s.keyed()
	if err != nil {
		return Access{}, err
	}
	var access accessToken
	if !s.sealer.open(asAccessToken, token, &access) {
		return Access{}, ErrUnknownToken
	}
	if s.now().Unix() >= access.Expires {
		return Access{}, ErrLapsedToken
	}
	t, err := s.known.Get(r.Context(), string(access.Key), func(ctx context.Context) (terms, error) { return s.termsOf(ctx, access.grantRef) })
	switch {
	case err != nil:
		return Access{}, err
	case t.Endpoint != r.Endpoint:
		return Access{}, ErrUnknownToken
	}
	return Access{t.Session.Token, access.Write}, nil
}

func (s *Server) token(w http.ResponseWriter, r Request) error {
	form, err := readForm(r)
	if err != nil {
		return err
	}
	if err := checkResource(r, form); err != nil {
		return err
	}
	switch form.Get("grant_type") {
	case grantByCode:
		err = s.exchange(w, r, form)
	case grantByRefresh:
		err = s.refresh(w, r, form)
	default:
		err = refuse("unsupported_grant_type", "grant_type must be %s or %s.", grantByCode, grantByRefresh)
	}
	if errors.Is(err, ErrLapsedToken) {
		return refuse(invalidGrant, "The grant has expired or was revoked. Sign in again.")
	}
	return err
}

func (s *Server) exchange(w http.ResponseWriter, r Request, form url.Values) error {
	var c code
	t, err := s.presented(r, asCode, form.Get("code"), &c, &c.grantRef)
	if err != nil {
		return err
	}
	if verifier := form.Get("code_verifier"); !verifierPattern.MatchString(verifier) || oauth2.S256ChallengeFromVerifier(verifier) != c.Challenge {
		return refuse(invalidGrant, "The code_verifier does not match the code_challenge.")
	}
	if redirect := form.Get("redirect_uri"); redirect != "" && redirect != c.Redirect {
		return refuse(invalidGrant, "The redirect_uri differs from that of the authorization request.")
	}
	return s.issue(w, r, c.grantRef, t, func(g *grant) error {
		if g.Generation > 0 {
			return errReplayed
		}
		g.Generation, g.Expires = 1, s.now().Add(grantLifetime)
		return nil
	})
}

func (s *Server) refresh(w http.ResponseWriter, r Request, form url.Values) error {
	var old refreshToken
	t, err := s.presented(r, asRefreshToken, form.Get("refresh_token"), &old, &old.grantRef)
	if err != nil {
		return err
	}
	switch _, err := s.config.Parse.UserOf(r.Context(), t.Session.Token); {
	case errors.Is(err, parse.ErrInvalidSession):
		return s.lapse(r.Context(), old.grantRef, t, "the Parse session ended")
	case err != nil:
		return err
	}
	t.Write = t.Write && asksToWrite(form)
	return s.issue(w, r, old.grantRef, t, func(g *grant) error {
		// Rotating at most once in a grace leaves no process of a busy client two generations behind.
		switch recent := s.now().Sub(g.Rotated) < refreshGrace; {
		case recent && old.Generation >= g.Generation-1:
		case old.Generation == g.Generation:
			g.Generation, g.Rotated, g.Expires = g.Generation+1, s.now(), s.now().Add(grantLifetime)
		default:
			return errReplayed
		}
		return nil
	})
}

// presented opens a code or refresh token into value, of which ref is a part, and returns the terms
// of its grant if those are for this client and this endpoint.
func (s *Server) presented(r Request, as purpose, text string, value any, ref *grantRef) (terms, error) {
	client, err := s.callingClient(r)
	if err != nil {
		return terms{}, err
	}
	if !s.sealer.open(as, text, value) {
		return terms{}, refuse(invalidGrant, "The code or refresh token is not from this server. Sign in again.")
	}
	t, err := s.termsOf(r.Context(), *ref)
	if err == nil && (t.Client != client || t.Endpoint != r.Endpoint) {
		return terms{}, refuse(invalidGrant, "The grant is for another client or another endpoint.")
	}
	return t, err
}

// issue advances a grant and answers with its tokens. After a replay there are two holders and no
// telling which is the thief, so the grant ends.
func (s *Server) issue(w http.ResponseWriter, r Request, ref grantRef, t terms, advance func(*grant) error) error {
	var generation int
	err := s.editGrants(r.Context(), ref.User, func(grants []grant) ([]grant, error) {
		i := indexOf(grants, ref)
		if i < 0 {
			return nil, ErrLapsedToken
		}
		err := advance(&grants[i])
		generation = grants[i].Generation
		return grants, err
	})
	if errors.Is(err, errReplayed) {
		return s.lapse(r.Context(), ref, t, err.Error())
	}
	if err != nil {
		return err
	}
	writeJSON(w, http.StatusOK, struct {
		Access    string `json:"access_token"`
		Type      string `json:"token_type"`
		ExpiresIn int    `json:"expires_in"`
		Refresh   string `json:"refresh_token"`
		Scope     string `json:"scope"`
	}{
		s.sealer.seal(asAccessToken, accessToken{ref, t.Write, s.now().Add(accessLifetime).Unix()}), "Bearer", int(accessLifetime.Seconds()),
		s.sealer.seal(asRefreshToken, refreshToken{ref, generation}), scopeOf(t.Write),
	})
	return nil
}

func (s *Server) lapse(ctx context.Context, ref grantRef, t terms, reason string) error {
	if err := s.endGrant(ctx, ref, t, reason); err != nil {
		return err
	}
	return ErrLapsedToken
}

// revoke follows RFC 7009. Holding either of a grant's tokens is enough to end it.
func (s *Server) revoke(w http.ResponseWriter, r Request) error {
	form, err := readForm(r)
	if err != nil {
		return err
	}
	token := form.Get("token")
	if token == "" {
		return refuse(invalidRequest, "token is required.")
	}
	var ref grantRef
	if s.sealer.open(asRefreshToken, token, &ref) || s.sealer.open(asAccessToken, token, &ref) {
		t, err := s.termsOf(r.Context(), ref)
		if err == nil {
			err = s.endGrant(r.Context(), ref, t, "the client revoked it")
		}
		if err != nil && !errors.Is(err, ErrLapsedToken) {
			return err
		}
	}
	writeJSON(w, http.StatusOK, struct{}{})
	return nil
}

// asksToWrite passes over scopes that are not ours, such as offline_access. Naming none of ours asks for all.
func asksToWrite(params url.Values) bool {
	scopes := strings.Fields(params.Get("scope"))
	return slices.Contains(scopes, ScopeWrite) || !slices.Contains(scopes, ScopeRead)
}

func scopeOf(write bool) string {
	if write {
		return ScopeRead + " " + ScopeWrite
	}
	return ScopeRead
}

// checkResource refuses a request for a token that is meant for another server (RFC 8707).
func checkResource(r Request, params url.Values) *refusal {
	site := r.site()
	for _, resource := range params["resource"] {
		u, err := url.Parse(resource)
		if err != nil || !strings.EqualFold(originOf(u), originOf(site)) || strings.TrimSuffix(u.Path, "/") != strings.TrimSuffix(site.Path, "/") {
			return refuse(invalidTarget, "This server gives tokens only for the resource %s.", r.Endpoint)
		}
	}
	return nil
}
