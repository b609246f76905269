package oauth

import (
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

// A retry is why the sign-in form is shown again. With no problem, it goes on to ask for a code.
type retry struct {
	status  int
	problem string
}

// logIn sets f.User, or else shows the next form.
func (s *Server) logIn(w http.ResponseWriter, r Request, f *flow, sent pages.Submission) error {
	if s.config.Login.URL != "" {
		return refuse(invalidRequest, "This server takes no passwords. Go back to your assistant and start again.")
	}
	login := credentialsOf(f, sent)
	again := s.tryLogin(r, f, login)
	if again == nil {
		return nil
	}
	form := s.formFor(r, f)
	form.Username = login.Name
	form.Problem = again.problem
	s.show(w, r, again.status, signInPage(f, form))
	return nil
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
	accountPool := s.passwordPool(login.Name)
	if f.Pending != nil {
		accountPool = s.codePool(login.Name)
	}
	attempt, err := s.countAttempt(ctx, senderPool(r), accountPool)
	if err != nil {
		refused := s.explain(r, err)
		return &retry{status: refused.status, problem: refused.Message}
	}
	account, err := s.config.Parse.LogIn(ctx, login)
	if errors.Is(err, parse.ErrNeedsCode) {
		// Only asking tells whether this user's codes come by SMS.
		login.Code = parse.SendCode
		account, err = s.config.Parse.LogIn(ctx, login)
		texted := errors.Is(err, parse.ErrCodeSent)
		if texted || errors.Is(err, parse.ErrWrongCode) {
			f.Pending = &pendingLogin{Name: login.Name, Password: login.Password, Texted: texted, Attempt: attempt}
			return &retry{status: http.StatusOK}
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
	f.User = &user{ID: account.ID, Name: login.Name, Session: session{Token: account.SessionToken}}
	return nil
}

func (s *Server) explainLogin(r Request, attempt reservation, err error) *retry {
	var problem string
	refused, isRefusal := errors.AsType[parse.LoginRefusal](err)
	switch {
	case errors.Is(err, parse.ErrCodeSent):
		return &retry{status: http.StatusOK}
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
