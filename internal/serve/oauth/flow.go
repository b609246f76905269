package oauth

import (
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
	Account       bool           `json:"account,omitempty"`
	// Download, beside Account, is the sealed link to go on to in place of that page.
	Download string `json:"download,omitempty"`

	// Pending is a right password that awaits a second factor, and User who has signed in.
	Pending *pendingLogin `json:"pending,omitempty"`
	User    *user         `json:"user,omitempty"`
}

type user struct {
	ID      string  `json:"id"`
	Name    string  `json:"name"`
	Session session `json:"session"`
	// LastSignOut is the mark of the user's latest sign-out before this sign-in.
	LastSignOut string `json:"last_sign_out,omitempty"`
}

// bindFlow starts a flow's time, and ties it to the sender's browser.
func (s *Server) bindFlow(w http.ResponseWriter, r Request, f *flow) {
	f.Browser = s.markBrowser(w, r)
	f.Endpoint = r.Endpoint
	f.Expires = s.now().Add(flowLifetime)
}

// beginFlow sends a person to sign in.
func (s *Server) beginFlow(w http.ResponseWriter, r Request, f *flow) error {
	s.bindFlow(w, r, f)
	if appPage := s.config.Login.URL; appPage != "" {
		state := url.Values{pages.StateField: {s.sealer.seal(asFlow, f)}}
		return s.showStep(w, r, step{To: withParams(appPage, state)})
	}
	return s.showStep(w, r, step{Flow: f})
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
		return nil, nil, flowExpired(r, f)
	}
	return f, form, nil
}

func flowExpired(r Request, f *flow) error {
	to := leftBehind(r, f).To
	if to == "" {
		return refuse(invalidRequest, "This page has expired. Go back to your assistant and start again.")
	}
	refused := refuse(invalidRequest, "This page has expired. Nothing was changed.")
	refused.next = &pages.Next{URL: to, Text: "Start again"}
	return refused
}

func (s *Server) canContinue(r Request, f *flow) bool {
	if f.Endpoint != r.Endpoint || s.now().After(f.Expires) {
		return false
	}
	// A reload may have turned off what the flow was for.
	if f.Approval != nil {
		return s.config.ApprovalPage
	}
	return f.Account || s.scopes != nil
}

func checkOrigin(r Request) error {
	if origin := r.Header.Get("Origin"); origin != "" && origin != "null" && origin != originOf(r.site()) {
		return forbid("This form was sent from another site, so it was ignored.")
	}
	return nil
}

func otherBrowser() error {
	return forbid("This sign-in began in another browser, or cookies are blocked. " +
		"Allow cookies for this site, and start again from your assistant.")
}

// submitForm takes each form of a flow.
func (s *Server) submitForm(w http.ResponseWriter, r Request) error {
	if err := checkOrigin(r); err != nil {
		return err
	}
	f, form, err := s.resumeFlow(r)
	if err != nil {
		return err
	}
	if !s.isOwnBrowser(r, f.Browser) {
		return otherBrowser()
	}
	sent := pages.ReadSubmission(form)
	endForm, err := s.countForm(f, sent)
	if err != nil {
		return err
	}
	defer endForm()
	next, err := s.once(r, form, func() tap {
		wasPending, wasSignedIn := f.Pending != nil, f.User != nil
		next, err := s.advanceFlow(r, f, sent)
		if err != nil {
			return tap{Step: s.refusalStep(r, err)}
		}
		gotFurther := !wasPending && f.Pending != nil || !wasSignedIn && f.User != nil
		return tap{Step: next, Lasting: gotFurther || next.Grant != nil, owner: s.ownerOf(f)}
	})
	if err != nil {
		return err
	}
	return s.take(w, r, next)
}

func (s *Server) advanceFlow(r Request, f *flow, sent pages.Submission) (step, error) {
	leave, err := s.awaitLogin(r.Context(), f, sent)
	if err != nil {
		return step{}, err
	}
	defer leave()
	switch {
	case f.Authorization != nil:
		return s.submitConsent(r, f, sent)
	case f.Approval != nil && f.User != nil:
		return s.answerQuestion(r, f, sent.Answer)
	}
	again, err := s.logIn(r, f, sent)
	if err != nil || f.User == nil {
		return again, err
	}
	return s.afterSignIn(r, f)
}

// afterSignIn takes a flow whose user has just become known.
func (s *Server) afterSignIn(r Request, f *flow) (step, error) {
	mark, err := s.lastSignOut(r.Context(), f.User)
	if err != nil {
		s.endSession(r.Context(), f.User.Session)
		return step{}, err
	}
	f.User.LastSignOut = mark
	if f.Approval != nil {
		return s.admitApprover(r, f)
	}
	if f.Account {
		f.Expires = s.now().Add(visitLifetime)
		s.endSessionAt(f.Expires, f.User.Session)
	}
	return step{Flow: f}, nil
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
	f.User, err = s.borrowSession(r, strings.TrimSpace(form.Get("session_token")))
	if err != nil {
		return err
	}
	next, err := s.afterSignIn(r, f)
	if err != nil {
		return err
	}
	return s.take(w, r, next)
}

// borrowSession returns the user of a session that the app's own page has sent.
func (s *Server) borrowSession(r Request, token string) (*user, error) {
	leave, err := enter(r.Context(), s.logins, "session "+token)
	if err != nil {
		return nil, err
	}
	defer leave()
	attempt, err := s.countAttempt(r.Context(), senderPool(r))
	if err != nil {
		return nil, err
	}
	account, err := s.config.Parse.AccountOf(r.Context(), token)
	if errors.Is(err, parse.ErrInvalidSession) {
		return nil, forbid("The app sent no live Parse session as session_token. Sign in to the app again.")
	}
	s.release(r.Context(), attempt)
	if err != nil {
		return nil, err
	}
	return &user{ID: account.ID, Name: account.Name, Session: session{Token: token, Borrowed: true}}, nil
}
