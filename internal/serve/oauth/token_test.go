package oauth

import (
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"golang.org/x/oauth2"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func (s *site) wantLapsed(token oauth2.Token) {
	s.t.Helper()
	if _, err := s.access(token); !errors.Is(err, ErrLapsedToken) {
		s.t.Errorf("the access token gave %v, want it to have lapsed", err)
	}
}

func TestACodeWorksOnceForTheClientThatAsked(t *testing.T) {
	s := newSite(t)
	code, other := s.newCode("ann"), s.mustRegister(`{"redirect_uris": ["`+callback+`"]}`)
	for _, c := range []struct{ name, value, want string }{
		{"code_verifier", verifier + "x", "invalid_grant"},
		{"code_verifier", oauth2.S256ChallengeFromVerifier(verifier), "invalid_grant"},
		{"code_verifier", "", "invalid_grant"},
		{"redirect_uri", callback + "/", "invalid_grant"},
		{"client_id", other, "invalid_grant"},
		{"client_id", "", "invalid_request"},
		{"resource", origin + "/other", "invalid_target"},
		{"code", code[:len(code)-4], "invalid_grant"},
		{"grant_type", "password", "unsupported_grant_type"},
	} {
		s.redeem(code, c.name, c.value).want(http.StatusBadRequest, `"error":"`+c.want)
	}
	s.redeem(code, "client_id", "made-up").want(http.StatusUnauthorized, "invalid_client")
	for _, other := range []purpose{asCode, asAccessToken} {
		relabelled := strings.Replace(code, string(asCode), string(other), 1)
		if _, err := s.access(oauth2.Token{AccessToken: relabelled}); !errors.Is(err, ErrUnknownToken) {
			t.Errorf("a code as an access token gave %v", err)
		}
	}

	granted := s.redeem(code)
	token := granted.tokens()
	session := s.mustAccess(token).SessionToken
	if !s.isLive(session) || strings.Contains(granted.text(), session) ||
		granted.Header().Get("Cache-Control") != "no-store" {
		t.Errorf("got %v %s for the session %s", granted.Header(), granted.text(), session)
	}

	// Someone who only saw the code cannot end the grant with it.
	s.redeem(code, "code_verifier", verifier+"x").want(http.StatusBadRequest)
	s.mustAccess(token)
	s.redeem(code).want(http.StatusBadRequest, "invalid_grant")
	s.wantLapsed(token)
	if s.isLive(session) {
		t.Error("the Parse session outlived its grant")
	}
}

func TestEverythingExpires(t *testing.T) {
	s := newSite(t)
	page, code, token := s.open(), s.newCode("ann"), s.redeem(s.newCode("ann")).tokens()
	s.skew = codeLifetime
	s.redeem(code).want(http.StatusBadRequest, "invalid_grant")
	s.mustAccess(token)
	s.skew = accessLifetime
	s.wantLapsed(token)
	s.signIn(page, "ann").want(http.StatusBadRequest, "has expired")
	for range 2 {
		s.skew += grantLifetime - 2*accessLifetime
		token = s.renew(token).tokens()
	}
	s.skew += grantLifetime
	s.renew(token).want(http.StatusBadRequest, "invalid_grant")
}

func TestRefreshTokensRotateWithAGrace(t *testing.T) {
	s := newSite(t)
	first := s.redeem(s.newCode("ann")).tokens()
	second := s.renew(s.renew(first).tokens()).tokens()
	s.skew += 62 * time.Second
	sibling := s.renew(first).tokens()

	s.skew += accessLifetime
	s.mustAccess(s.renew(first).tokens()) // a window whose access token has run out

	s.skew += defaultRefreshGrace
	third := s.renew(sibling).tokens()
	s.mustAccess(s.renew(second).tokens())

	s.skew += defaultRefreshGrace
	s.renew(second).want(http.StatusBadRequest, "invalid_grant")
	s.renew(third).want(http.StatusBadRequest, "invalid_grant")
	s.wantLapsed(third)
}

func TestTheGraceIsAnOption(t *testing.T) {
	s := newSite(t, func(c *Config) { c.Login.RefreshGrace = time.Minute })
	first := s.redeem(s.newCode("ann")).tokens()
	second := s.renew(first).tokens()
	s.skew += 62 * time.Second
	s.renew(first).want(http.StatusBadRequest, "invalid_grant")
	s.wantLapsed(second)
}

func TestScopesOnlyNarrow(t *testing.T) {
	s, readonly := newSite(t), newSite(t, func(c *Config) { c.Authorities[0].Scopes = []string{ScopeRead} })
	for _, c := range []struct {
		site                   *site
		asked, ticked, renewed string
		want                   bool
	}{
		{s, "read write", "on", "", true},
		{s, "", "on", "", true},
		{s, "openid offline_access write", "on", "offline_access", true},
		{s, "read write", "on", "read", false},
		{s, "read write", "", "read write", false},
		{s, "read", "on", "write", false},
		{readonly, "read write", "on", "write", false},
	} {
		code := c.site.signIn(c.site.open("scope", c.asked), "ann", "write", c.ticked).reply().Get("code")
		renewed := c.site.renew(c.site.redeem(code).tokens(), "scope", c.renewed).
			want(http.StatusOK, `"scope":"`+scopeOf(c.want)+`"`)
		if got := c.site.mustAccess(renewed.tokens()).Write; got != c.want {
			t.Errorf("%+v: may write: %t", c, got)
		}
	}
}

func TestRevokingEitherTokenEndsThatGrantAlone(t *testing.T) {
	s := newSite(t)
	first, second := s.redeem(s.newCode("ann")).tokens(), s.redeem(s.newCode("ann")).tokens()
	s.post(revokePath, "token", "made-up").want(http.StatusOK)
	for i, token := range []oauth2.Token{first, second} {
		if !s.isLive(s.mustAccess(token).SessionToken) {
			t.Errorf("grant %d has no session", i)
		}
		for range 2 {
			s.post(revokePath, "token", []string{token.AccessToken, token.RefreshToken}[i]).want(http.StatusOK)
		}
		s.wantLapsed(token)
		s.renew(token).want(http.StatusBadRequest, "invalid_grant")
	}
}

func TestAUsersOldestGrantMakesRoom(t *testing.T) {
	s := newSite(t)
	var refs []grantRef
	for range maxGrants + 1 {
		ref, err := s.mustKey().addGrant(t.Context(), endpoint, &user{ID: "user"}, &authorization{})
		harness.Check(t, err)
		refs, s.skew = append(refs, ref), s.skew+time.Second
	}
	for i, ref := range refs {
		if _, err := s.mustKey().termsOf(t.Context(), ref); errors.Is(err, ErrLapsedToken) != (i == 0) {
			t.Errorf("grant %d: %v", i, err)
		}
	}
}

func (s *site) mustKey() *Server {
	keyed, err := s.withSealer()
	harness.Check(s.t, err)
	return keyed
}

func TestAParseOutageEndsNoGrant(t *testing.T) {
	s := newSite(t)
	token, working := s.redeem(s.newCode("ann")).tokens(), s.config.Parse
	var err error
	s.config.Parse, err = parse.New(parse.Config{ServerURL: s.app.URL + "/nowhere", AppID: "another"})
	harness.Check(t, err)
	s.renew(token).want(http.StatusServiceUnavailable, "temporarily_unavailable")
	for range maxPasswordFailures + 1 {
		s.signIn(s.open(), "ann").want(http.StatusServiceUnavailable, "cannot be reached")
	}
	s.config.Parse = working
	s.mustAccess(s.renew(token).tokens())
	s.newCode("ann")
}
