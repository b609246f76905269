package oauth

import (
	"cmp"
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
	// defaultRefreshGrace outlasts an access token: another window of a client refreshes only when its
	// own has expired, and does so with the refresh token that it started with.
	defaultRefreshGrace = 2 * accessLifetime
)

var (
	verifierPattern = regexp.MustCompile(`^[\w.~-]{43,128}$`)

	errReplayed = errors.New(string(endedByReplay))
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

type tokenResponse struct {
	Access    string `json:"access_token"`
	Type      string `json:"token_type"`
	ExpiresIn int    `json:"expires_in"`
	Refresh   string `json:"refresh_token"`
	Scope     string `json:"scope"`
}

// Access is what an access token stands for. Parse Server has yet to say that the session is live.
type Access struct {
	SessionToken string
	Write        bool
	// Grant tells the client from the user's others. Client is its name, or else where it is.
	Grant, Client string

	endpoint string
}

// Authenticate opens one of our own access tokens. An error other than [ErrUnknownToken] and
// [ErrLapsedToken] means that the grants cannot be read.
func (s *Server) Authenticate(r Request, token string) (Access, error) {
	s, err := s.withSealer()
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
	granted, err := s.termsCache.Get(r.Context(), access.id(), func(ctx context.Context) (Access, error) {
		return s.useGrant(ctx, access.grantRef)
	})
	switch {
	case err != nil:
		return Access{}, err
	case granted.endpoint != r.Endpoint:
		return Access{}, ErrUnknownToken
	}
	granted.Write = access.Write
	return granted, nil
}

func (s *Server) useGrant(ctx context.Context, ref grantRef) (Access, error) {
	g, t, err := s.openGrant(ctx, ref)
	if err != nil {
		return Access{}, err
	}
	s.noteUse(ctx, ref, g, t)
	a := s.aboutOf(g)
	name := cmp.Or(a.Name, a.Publisher, a.Address)
	return Access{SessionToken: t.Session.Token, Grant: g.ID, Client: name, endpoint: t.Endpoint}, nil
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
		err = s.exchangeCode(w, r, form)
	case grantByRefresh:
		err = s.refresh(w, r, form)
	default:
		err = refuse(unsupportedGrantType, "grant_type must be %s or %s.", grantByCode, grantByRefresh)
	}
	if errors.Is(err, ErrLapsedToken) {
		return refuse(invalidGrant, "The grant has expired or was revoked. Sign in again.")
	}
	return err
}

func (s *Server) exchangeCode(w http.ResponseWriter, r Request, form url.Values) error {
	var c code
	t, _, err := s.openPresented(r, asCode, form.Get("code"), &c, &c.grantRef)
	if err != nil {
		return err
	}
	verifier := form.Get("code_verifier")
	if !verifierPattern.MatchString(verifier) || oauth2.S256ChallengeFromVerifier(verifier) != c.Challenge {
		return refuse(invalidGrant, "The code_verifier does not match the code_challenge.")
	}
	if redirect := form.Get("redirect_uri"); redirect != "" && redirect != c.Redirect {
		return refuse(invalidGrant, "The redirect_uri differs from that of the authorization request.")
	}
	return s.issue(w, r, c.grantRef, t, func(g *grant) error {
		if g.Generation > 0 {
			return errReplayed
		}
		g.Generation = 1
		g.Expires = s.now().Add(grantLifetime)
		return nil
	})
}

func (s *Server) refresh(w http.ResponseWriter, r Request, form url.Values) error {
	var old refreshToken
	t, holder, err := s.openPresented(r, asRefreshToken, form.Get("refresh_token"), &old, &old.grantRef)
	if err != nil {
		return err
	}
	err = s.checkSession(r.Context(), old.User, t.Session.Token)
	switch {
	case errors.Is(err, parse.ErrInvalidSession):
		return s.endAndRefuse(r.Context(), old.grantRef, t, endedWithSession)
	case err != nil:
		return err
	}
	narrowed := t
	narrowed.Write = t.Write && asksToWrite(form)
	return s.issue(w, r, old.grantRef, narrowed, func(g *grant) error {
		s.describe(g, t, holder)
		return g.rotate(old.Generation, s.now(), cmp.Or(s.config.Login.RefreshGrace, defaultRefreshGrace))
	})
}

// rotate takes a refresh token of the given generation. Rotating at most once in a grace leaves no
// process of a busy client two generations behind.
func (g *grant) rotate(generation int, now time.Time, grace time.Duration) error {
	inGrace := now.Sub(g.Rotated) < grace
	if inGrace && generation >= g.Generation-1 {
		if now.Add(grantLifetime).Sub(g.Expires) >= useResolution {
			g.Expires = now.Add(grantLifetime)
		}
		return nil
	}
	if generation != g.Generation {
		return errReplayed
	}
	g.Generation++
	g.Rotated = now
	g.Expires = now.Add(grantLifetime)
	return nil
}

// openPresented opens a code or refresh token into value, of which ref is a part, and returns the terms
// of its grant if those are for this client and this endpoint.
func (s *Server) openPresented(r Request, as purpose, text string, value any, ref *grantRef) (terms, client, error) {
	name, c, err := s.callingClient(r)
	if err != nil {
		return terms{}, c, err
	}
	if !s.sealer.open(as, text, value) {
		return terms{}, c, refuse(invalidGrant, "The code or refresh token is not from this server. Sign in again.")
	}
	t, err := s.termsOf(r.Context(), *ref)
	if err != nil {
		return terms{}, c, err
	}
	if t.Client != name || t.Endpoint != r.Endpoint {
		return terms{}, c, refuse(invalidGrant, "The grant is for another client or another endpoint.")
	}
	return t, c, nil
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
		return s.endAndRefuse(r.Context(), ref, t, endedByReplay)
	}
	if err != nil {
		return err
	}
	access := accessToken{grantRef: ref, Write: t.Write, Expires: s.now().Add(accessLifetime).Unix()}
	writeJSON(w, http.StatusOK, tokenResponse{
		Access:    s.sealer.seal(asAccessToken, access),
		Type:      "Bearer",
		ExpiresIn: int(accessLifetime.Seconds()),
		Refresh:   s.sealer.seal(asRefreshToken, refreshToken{grantRef: ref, Generation: generation}),
		Scope:     scopeOf(t.Write),
	})
	return nil
}

// endAndRefuse ends a grant, and returns the error for the request that showed it must end.
func (s *Server) endAndRefuse(ctx context.Context, ref grantRef, t terms, reason endReason) error {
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
	if err := s.revokeToken(r.Context(), token); err != nil {
		return err
	}
	writeJSON(w, http.StatusOK, struct{}{})
	return nil
}

// revokeToken does nothing for a token that is not ours, or whose grant has ended.
func (s *Server) revokeToken(ctx context.Context, token string) error {
	as := asAccessToken
	if strings.HasPrefix(token, string(asRefreshToken)) {
		as = asRefreshToken
	}
	var ref grantRef
	if !s.sealer.open(as, token, &ref) {
		return nil
	}
	t, err := s.termsOf(ctx, ref)
	if errors.Is(err, ErrLapsedToken) {
		return nil
	}
	if err != nil {
		return err
	}
	return s.endGrant(ctx, ref, t, endedByClient)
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
		if err != nil || !sameResource(u, site) {
			return refuse(invalidTarget, "This server gives tokens only for the resource %s.", r.Endpoint)
		}
	}
	return nil
}

func sameResource(a, b *url.URL) bool {
	return strings.EqualFold(originOf(a), originOf(b)) &&
		strings.TrimSuffix(a.Path, "/") == strings.TrimSuffix(b.Path, "/")
}
