package oauth

import (
	"crypto/rand"
	"errors"
	"net/http"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/pages"
)

const maxCredentialLength = 1024

// A pendingLogin keeps the password between two pages, since Parse wants it again with the code.
type pendingLogin struct {
	Name     string `json:"name"`
	Password string `json:"password"`
	// Texted means that the code went out by SMS.
	Texted bool `json:"texted,omitempty"`
	// Attempt counts as failed until the code is right too.
	Attempt reservation `json:"attempt"`
}

// A retry is why a form is shown next: the same one again, or the one that asks for a code.
type retry struct {
	status        int
	problem, news string
}

// logIn sets f.User, or else returns the next form.
func (s *Server) logIn(r Request, f *flow, sent pages.Submission) (step, error) {
	if s.config.Login.URL != "" {
		return step{}, refuse(invalidRequest,
			"This server takes no passwords. Go back to your assistant and start again.")
	}
	login := credentialsOf(f, sent)
	again := s.tryLogin(r, f, login)
	if again == nil {
		return step{}, nil
	}
	next := step{Flow: f, Status: again.status, Problem: again.problem, News: again.news}
	if f.Pending == nil && len(login.Name) <= maxCredentialLength {
		next.Username = login.Name
	}
	return next, nil
}

// credentialsOf joins what was just sent with what the flow has kept.
func credentialsOf(f *flow, sent pages.Submission) parse.Login {
	if f.Pending == nil {
		return parse.Login{Name: sent.Username, Password: sent.Password}
	}
	login := parse.Login{Name: f.Pending.Name, Password: f.Pending.Password, Code: sent.Code}
	if sent.ResendCode {
		login.Code = parse.SendCode
	}
	return login
}

// tryLogin asks Parse Server, and moves the flow on. It returns nil once f.User is set.
func (s *Server) tryLogin(r Request, f *flow, login parse.Login) *retry {
	lacksCode := f.Pending != nil && login.Code == ""
	switch {
	case login.Name == "" || login.Password == "" || lacksCode:
		return &retry{status: http.StatusBadRequest, problem: "Fill in every field."}
	case len(login.Name)+len(login.Password)+len(login.Code) > maxCredentialLength:
		return &retry{status: http.StatusBadRequest, problem: "That is too long."}
	}

	ctx := r.Context()
	attempt, isLocked, err := s.countLogin(r, f, login)
	if err != nil {
		refused := s.explain(r, err)
		return &retry{status: refused.status, problem: refused.Message}
	}
	if isLocked {
		// Parse Server then answers, as slowly as ever, that the password is wrong or the account locked.
		login.Password = rand.Text()
	}
	account, err := s.config.Parse.LogIn(ctx, login)
	if errors.Is(err, parse.ErrNeedsCode) {
		// Only asking tells whether this user's codes come by SMS.
		login.Code = parse.SendCode
		account, err = s.config.Parse.LogIn(ctx, login)
		texted := errors.Is(err, parse.ErrCodeSent)
		if texted || errors.Is(err, parse.ErrWrongCode) {
			f.Pending = &pendingLogin{Name: login.Name, Password: login.Password, Texted: texted, Attempt: attempt}
			return &retry{}
		}
	}
	if err != nil {
		return s.explainLogin(r, attempt, err)
	}
	s.release(ctx, attempt)
	if f.Pending != nil {
		s.release(ctx, f.Pending.Attempt)
	}
	f.Pending = nil
	made := session{Token: account.SessionToken, Installation: account.Installation}
	f.User = &user{ID: account.ID, Name: login.Name, Session: made}
	return nil
}

// countLogin counts a guess at a password or a code, or else a request for a new code.
func (s *Server) countLogin(r Request, f *flow, login parse.Login) (attempt reservation, isLocked bool, err error) {
	if f.Pending == nil {
		return s.countPassword(r, login.Name)
	}
	// The sender knows the password, so these refusals can be open.
	account, err := s.findAccount(r.Context(), login.Name)
	if err != nil {
		return reservation{}, false, err
	}
	if login.Code == parse.SendCode {
		attempt, err = s.countText(r.Context(), account)
		return attempt, false, err
	}
	attempt, err = s.countAttempt(r.Context(), senderPool(r), codePool(account))
	return attempt, false, err
}

func (s *Server) explainLogin(r Request, attempt reservation, err error) *retry {
	var problem string
	refused, isRefusal := errors.AsType[parse.LoginRefusal](err)
	switch {
	case errors.Is(err, parse.ErrCodeSent):
		return &retry{news: "A new code has been sent. Earlier ones no longer work."}
	case errors.Is(err, parse.ErrLoginBroke):
		s.release(r.Context(), attempt) // it follows a right password
		s.config.Logger.ErrorContext(r.Context(), "a sign-in request failed", "cause", err.Error())
		return &retry{
			status:  http.StatusServiceUnavailable,
			problem: "The app could not sign you in because of a fault on its side. Try again shortly.",
		}
	case errors.Is(err, parse.ErrWrongLogin):
		problem = "The username or password is wrong, or the account is locked."
	case errors.Is(err, parse.ErrWrongCode):
		problem = "That code is wrong, or has expired."
	case isRefusal:
		problem = string(refused)
	default:
		s.release(r.Context(), attempt) // an outage tells a guesser nothing
		failure := s.explain(r, err)
		return &retry{status: failure.status, problem: failure.Message}
	}
	// The name is left out: people type passwords there.
	s.config.Logger.InfoContext(r.Context(), "a sign-in was refused", "address", r.Sender, "cause", err.Error())
	return &retry{status: http.StatusForbidden, problem: problem}
}
