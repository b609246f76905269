package oauth

import (
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"unicode/utf8"

	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/pages"
)

const (
	responseCode    = "code"
	challengeMethod = "S256"
	maxStateLength  = 2048
)

var challengePattern = regexp.MustCompile(`^[\w-]{43}$`)

// An authorization is a client's request for access, once it has been checked.
type authorization struct {
	Client    string `json:"client"`
	Name      string `json:"name,omitempty"`
	Publisher string `json:"publisher,omitempty"`
	Redirect  string `json:"redirect"`
	State     string `json:"state,omitempty"`
	Challenge string `json:"challenge"`
	// AsksToWrite is what the person is offered, and Write what they chose.
	AsksToWrite bool `json:"asks,omitempty"`
	Write       bool `json:"write,omitempty"`
}

// reply returns the address that gives the client an answer.
func (a *authorization) reply(r Request, answer url.Values) string {
	answer.Set("iss", r.Endpoint)
	if a.State != "" {
		answer.Set("state", a.State)
	}
	return withParams(a.Redirect, answer)
}

func (s *Server) authorize(w http.ResponseWriter, r Request) error {
	query := r.URL.Query()
	if err := checkUnrepeated(query); err != nil {
		return err
	}
	id := query.Get("client_id")
	c, err := s.findClient(r, id)
	if err != nil {
		return err
	}
	a := &authorization{
		Client:      s.sealer.name("client", id),
		Name:        c.Name,
		Publisher:   c.Publisher,
		State:       query.Get("state"),
		Challenge:   query.Get("code_challenge"),
		AsksToWrite: asksToWrite(query) && slices.Contains(s.scopes, ScopeWrite),
	}
	a.Redirect, err = c.redirectFor(query.Get("redirect_uri"))
	if err != nil {
		return err
	}
	redirect, err := parseRedirect(a.Redirect)
	if err != nil || !s.config.Login.allows(redirect) {
		return refuse(invalidRedirect,
			"This server does not connect to applications at %s. The operator can add it to allowed_redirects.",
			destinationOf(a.Redirect).Address).with(http.StatusForbidden)
	}
	if len(a.State) > maxStateLength || !utf8.ValidString(a.State) {
		return refuse(invalidRequest, "The application's state must be text of at most %d bytes.", maxStateLength)
	}
	if refused := checkAuthorization(r, query); refused != nil {
		// Anyone can register any address, so going there unasked would make this an open redirect.
		refused.back = a.reply(r, url.Values{"error": {string(refused.Code)}, "error_description": {refused.Message}})
		return refused
	}
	return s.beginFlow(w, r, &flow{Authorization: a})
}

func checkAuthorization(r Request, query url.Values) *refusal {
	challenge := query.Get("code_challenge")
	switch {
	case query.Get("response_type") != responseCode:
		return refuse(unsupportedResponseType, "The application must ask with response_type=code.")
	case query.Get("code_challenge_method") != challengeMethod || !challengePattern.MatchString(challenge):
		return refuse(invalidRequest,
			"The application must use PKCE: a code_challenge, with code_challenge_method=S256.")
	}
	return checkResource(r, query)
}

// submitConsent acts on the form that asks whether a client may connect.
func (s *Server) submitConsent(r Request, f *flow, sent pages.Submission) (step, error) {
	a := f.Authorization
	if sent.Answer == pages.No {
		return step{To: a.reply(r, url.Values{"error": {string(accessDenied)}})}, nil
	}
	if f.Pending == nil { // the form for a second factor does not ask again
		a.Write = a.AsksToWrite && sent.Write
	}
	if f.User == nil {
		again, err := s.logIn(r, f, sent)
		if err != nil || f.User == nil {
			return again, err
		}
	} else if err := s.checkSignedIn(r.Context(), f.User); err != nil {
		return step{}, err
	}
	ref, err := s.addGrant(r.Context(), r.Endpoint, f.User, a)
	if err != nil {
		s.endSession(r.Context(), f.User.Session)
		return step{}, err
	}
	s.storeDocument(r.Context(), a.Client)
	s.config.Logger.InfoContext(r.Context(), "a user connected a client", "user_id", f.User.ID, "grant", ref.id(),
		"client_name", a.Name, "redirect", destinationOf(a.Redirect).Address, "scope", scopeOf(a.Write))
	sealed := s.sealer.seal(asCode, code{grantRef: ref, Challenge: a.Challenge, Redirect: a.Redirect})
	return step{To: a.reply(r, url.Values{"code": {sealed}}), Grant: &ref}, nil
}
