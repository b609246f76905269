package oauth

import (
	"crypto/rand"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
)

const maxCredentialLength = 1024

// A pendingLogin keeps the password between two pages, since Parse wants it again with the code.
type pendingLogin struct {
	Name     string `json:"name"`
	Password string `json:"password"`
	// Texted means that the code went out by SMS.
	Texted bool `json:"texted,omitempty"`
	// Attempt counts as failed until the code is right too.
	Attempt attempt `json:"attempt"`
}

// logIn sets v.User, or else shows the next form.
func (s *Server) logIn(w http.ResponseWriter, r Request, v *visit, form url.Values) error {
	if s.config.Login.URL != "" {
		return refuse(invalidRequest, "This server takes no passwords. Go back to your assistant and start again.")
	}
	login := parse.Login{Name: strings.TrimSpace(form.Get("username")), Password: form.Get("password")}
	account := s.accountPool("passwords", login.Name, maxPasswordFailures)
	if v.Pending != nil {
		login = parse.Login{Name: v.Pending.Name, Password: v.Pending.Password, Code: strings.Join(strings.Fields(form.Get("code")), "")}
		// Parse Server's own lockout does not count wrong codes.
		account = s.accountPool("codes", login.Name, maxCodeFailures)
		if form.Has("resend") {
			login.Code = parse.SendCode
		}
	}
	again := func(status int, problem string) error {
		s.showForm(w, r, v, prompt{Username: login.Name, Problem: problem, status: status})
		return nil
	}
	switch {
	case login.Name == "" || login.Password == "" || v.Pending != nil && login.Code == "":
		return again(http.StatusBadRequest, "Fill in every field.")
	case len(login.Name)+len(login.Password)+len(login.Code) > maxCredentialLength:
		return again(http.StatusBadRequest, "That is too long.")
	}

	try := attempt{ID: rand.Text()}
	if err := s.count(r.Context(), &try, senderPool(r), account); err != nil {
		refused := s.explain(r, err)
		return again(refused.status, refused.Message)
	}
	who, err := s.config.Parse.LogIn(r.Context(), login)
	if errors.Is(err, parse.ErrNeedsCode) {
		// Only asking tells whether this user's codes come by SMS.
		login.Code = parse.SendCode
		who, err = s.config.Parse.LogIn(r.Context(), login)
		if errors.Is(err, parse.ErrCodeSent) || errors.Is(err, parse.ErrWrongCode) {
			v.Pending = &pendingLogin{login.Name, login.Password, errors.Is(err, parse.ErrCodeSent), try}
			return again(http.StatusOK, "")
		}
	}
	if err != nil {
		return again(s.explainLogin(r, try, err))
	}
	s.release(r.Context(), try)
	if v.Pending != nil {
		s.release(r.Context(), v.Pending.Attempt)
	}
	v.Pending, v.User = nil, &user{who.ID, login.Name, session{Token: who.SessionToken}}
	return nil
}

func (s *Server) explainLogin(r Request, try attempt, err error) (status int, problem string) {
	var refused parse.LoginRefusal
	switch {
	case errors.Is(err, parse.ErrCodeSent):
		return http.StatusOK, ""
	case errors.Is(err, parse.ErrWrongLogin):
		problem = "The username or password is wrong, or the account is locked."
	case errors.Is(err, parse.ErrWrongCode):
		problem = "That code is wrong, or has expired."
	case errors.As(err, &refused):
		problem = string(refused)
	default:
		s.release(r.Context(), try) // an outage tells a guesser nothing
		failure := s.explain(r, err)
		return failure.status, failure.Message
	}
	// The name is left out: people type passwords there.
	s.config.Logger.InfoContext(r.Context(), "a sign-in was refused", "address", r.Sender, "cause", err.Error())
	return http.StatusForbidden, problem
}
