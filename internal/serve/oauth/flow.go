package oauth

import (
	"crypto/rand"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/pages"
)

const flowLifetime = 15 * time.Minute

// A flow is one person's way through the pages. It travels sealed in each form, so the server
// keeps nothing for someone who has not signed in, and any node can take the next step.
type flow struct {
	// Browser ties the flow to a cookie, so that nobody can hand theirs to someone else.
	Browser  string    `json:"browser"`
	Endpoint string    `json:"endpoint"`
	Expires  time.Time `json:"expires"`

	// It is for one of these.
	Authorization *authorization `json:"authorization,omitempty"`
	Approval      *approval      `json:"approval,omitempty"`

	// Pending is a right password that awaits a second factor, and User who has signed in.
	Pending *pendingLogin `json:"pending,omitempty"`
	User    *user         `json:"user,omitempty"`
}

type user struct {
	ID      string  `json:"id"`
	Name    string  `json:"name"`
	Session session `json:"session"`
}

// browserCookie has a prefix, where it can, that stops a neighbouring host from setting it.
func browserCookie(r Request) *http.Cookie {
	cookie := &http.Cookie{Name: "parse_mcp_browser", Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode}
	if r.site().Scheme == "https" {
		cookie.Name = "__Host-" + cookie.Name
		cookie.Secure = true
	}
	if sent, err := r.Cookie(cookie.Name); err == nil {
		cookie.Value = sent.Value
	}
	return cookie
}

// beginFlow sends a person to sign in.
func (s *Server) beginFlow(w http.ResponseWriter, r Request, f *flow) {
	cookie := browserCookie(r) //nolint:gosec // it is Secure wherever the site is https
	if cookie.Value == "" {
		cookie.Value = rand.Text()
		http.SetCookie(w, cookie)
	}
	f.Browser = s.sealer.name("browser", cookie.Value)
	f.Endpoint = r.Endpoint
	f.Expires = s.now().Add(flowLifetime)
	if appPage := s.config.Login.URL; appPage != "" {
		state := url.Values{pages.StateField: {s.sealer.seal(asFlow, f)}}
		pages.Redirect(w, withParams(appPage, state))
		return
	}
	s.showSignIn(w, r, f)
}

// resumeFlow returns the flow that a posted form carries, and all of the form's fields.
func (s *Server) resumeFlow(r Request) (*flow, url.Values, error) {
	form, err := readForm(r)
	if err != nil {
		return nil, nil, err
	}
	f := new(flow)
	opened := s.sealer.open(asFlow, form.Get(pages.StateField), f)
	if !opened || !s.canContinue(r, f) {
		return nil, nil, refuse(invalidRequest, "This page has expired. Go back to your assistant and start again.")
	}
	return f, form, nil
}

func (s *Server) canContinue(r Request, f *flow) bool {
	if f.Endpoint != r.Endpoint || s.now().After(f.Expires) {
		return false
	}
	// A reload may have turned off what the flow was for.
	if f.Approval != nil {
		return s.config.ApprovalPage
	}
	return s.scopes != nil
}

// submitForm takes each of our own forms.
func (s *Server) submitForm(w http.ResponseWriter, r Request) error {
	if origin := r.Header.Get("Origin"); origin != "" && origin != "null" && origin != originOf(r.site()) {
		return forbid("This form was sent from another site, so it was ignored.")
	}
	f, form, err := s.resumeFlow(r)
	if err != nil {
		return err
	}
	if f.Browser != s.sealer.name("browser", browserCookie(r).Value) {
		return forbid("This sign-in began in another browser, or cookies are blocked. " +
			"Allow cookies for this site, and start again from your assistant.")
	}
	sent := pages.ReadSubmission(form)
	if f.Approval != nil {
		return s.submitApproval(w, r, f, sent)
	}
	return s.submitConsent(w, r, f, sent)
}

// returnFromApp takes the form with which the app's own page returns a person whom it has signed in.
// It only shows the next page, whose form must come with the cookie: a post from another site does not.
func (s *Server) returnFromApp(w http.ResponseWriter, r Request) error {
	appPage, err := url.Parse(s.config.Login.URL)
	if err != nil || !strings.EqualFold(r.Header.Get("Origin"), originOf(appPage)) {
		return forbid("This form must come from the origin of login_url, " +
			"and that page's Referrer-Policy must let the browser say so.")
	}
	f, form, err := s.resumeFlow(r)
	if err != nil {
		return err
	}
	attempt, err := s.countAttempt(r.Context(), senderPool(r))
	if err != nil {
		return err
	}
	token := strings.TrimSpace(form.Get("session_token"))
	account, err := s.config.Parse.AccountOf(r.Context(), token)
	if errors.Is(err, parse.ErrInvalidSession) {
		return forbid("The app sent no live Parse session as session_token. Sign in to the app again.")
	}
	s.release(r.Context(), attempt)
	if err != nil {
		return err
	}
	f.User = &user{ID: account.ID, Name: account.Name, Session: session{Token: token, Borrowed: true}}
	if f.Approval != nil {
		return s.showQuestion(w, r, f)
	}
	s.showSignIn(w, r, f)
	return nil
}
