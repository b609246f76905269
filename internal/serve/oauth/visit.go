package oauth

import (
	"crypto/rand"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
)

const (
	visitLifetime = 15 * time.Minute

	fieldVisit  = "state"
	fieldAnswer = "answer"
	answerYes   = "yes"
	answerNo    = "no"
)

// A visit is one person's way through the pages. It travels sealed in each form, so the server
// keeps nothing for someone who has not signed in, and any node can take the next step.
type visit struct {
	// Browser ties the visit to a cookie, so that nobody can hand theirs to someone else.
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
		cookie.Name, cookie.Secure = "__Host-"+cookie.Name, true
	}
	if sent, err := r.Cookie(cookie.Name); err == nil {
		cookie.Value = sent.Value
	}
	return cookie
}

// begin sends a person to sign in.
func (s *Server) begin(w http.ResponseWriter, r Request, v *visit) {
	cookie := browserCookie(r) //nolint:gosec // it is Secure wherever the site is https
	if cookie.Value == "" {
		cookie.Value = rand.Text()
		http.SetCookie(w, cookie)
	}
	v.Browser, v.Endpoint, v.Expires = s.sealer.name("browser", cookie.Value), r.Endpoint, s.now().Add(visitLifetime)
	if own := s.config.Login.URL; own != "" {
		redirect(w, withParams(own, url.Values{fieldVisit: {s.sealer.seal(asVisit, v)}}))
		return
	}
	s.showForm(w, r, v, prompt{})
}

func (s *Server) resume(r Request) (*visit, url.Values, error) {
	form, err := readForm(r)
	if err != nil {
		return nil, nil, err
	}
	v := new(visit)
	// A reload may have turned off what the visit was for.
	if !s.sealer.open(asVisit, form.Get(fieldVisit), v) || v.Endpoint != r.Endpoint || s.now().After(v.Expires) ||
		v.Authorization != nil && s.scopes == nil || v.Approval != nil && !s.config.ApprovalPage {
		return nil, nil, refuse(invalidRequest, "This page has expired. Go back to your assistant and start again.")
	}
	return v, form, nil
}

// proceed takes each of our own forms.
func (s *Server) proceed(w http.ResponseWriter, r Request) error {
	if origin := r.Header.Get("Origin"); origin != "" && origin != "null" && origin != originOf(r.site()) {
		return refuse(invalidRequest, "This form was sent from another site, so it was ignored.").with(http.StatusForbidden)
	}
	v, form, err := s.resume(r)
	if err != nil {
		return err
	}
	if v.Browser != s.sealer.name("browser", browserCookie(r).Value) {
		return refuse(invalidRequest, "This sign-in began in another browser, or cookies are blocked. Allow cookies for this site, and start again from your assistant.").
			with(http.StatusForbidden)
	}
	if v.Approval != nil {
		return s.decide(w, r, v, form)
	}
	return s.consent(w, r, v, form)
}

// takeBack takes the form with which the app's own page returns a person whom it has signed in.
// It only shows the next page, whose form must come with the cookie: a post from another site does not.
func (s *Server) takeBack(w http.ResponseWriter, r Request) error {
	if own, err := url.Parse(s.config.Login.URL); err != nil || !strings.EqualFold(r.Header.Get("Origin"), originOf(own)) {
		return refuse(invalidRequest, "This form must come from the origin of login_url, and that page's Referrer-Policy must let the browser say so.").
			with(http.StatusForbidden)
	}
	v, form, err := s.resume(r)
	if err != nil {
		return err
	}
	try := attempt{ID: rand.Text()}
	if err := s.count(r.Context(), &try, senderPool(r)); err != nil {
		return err
	}
	token := strings.TrimSpace(form.Get("session_token"))
	account, err := s.config.Parse.AccountOf(r.Context(), token)
	if errors.Is(err, parse.ErrInvalidSession) {
		return refuse(invalidRequest, "The app sent no live Parse session as session_token. Sign in to the app again.").with(http.StatusForbidden)
	}
	s.release(r.Context(), try)
	if err != nil {
		return err
	}
	v.User = &user{account.ID, account.Name, session{token, true}}
	if v.Approval != nil {
		return s.review(w, r, v)
	}
	s.showForm(w, r, v, prompt{})
	return nil
}
