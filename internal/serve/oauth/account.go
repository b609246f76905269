package oauth

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/pages"
)

const reportParam = "done"

// An accountForm is sealed into each form of the account page, which then works only in that
// browser and while that user is signed in.
type accountForm struct {
	Browser string `json:"browser"`
	User    string `json:"user"`
}

// A report says what a button did. It travels in the account page's address, and so holds no row data.
type report struct {
	User    string    `json:"user"`
	Expires time.Time `json:"expires"`
	News    string    `json:"news,omitempty"`
	Problem string    `json:"problem,omitempty"`
}

func (s *Server) openAccount(w http.ResponseWriter, r Request) error {
	visitor, err := s.visitor(r)
	if err != nil {
		return err
	}
	if visitor == nil {
		return s.beginFlow(w, r, &flow{Account: true})
	}
	state := s.sealer.seal(asAccountForm, accountForm{Browser: s.markBrowser(w, r), User: visitor.ID})
	page := pages.Account{
		Form:     pages.Form{Action: r.link(accountPath), State: state, SignedIn: true, Username: visitor.Name},
		Connects: s.scopes != nil,
		Approves: s.config.ApprovalPage,
		Endpoint: r.Endpoint,
	}
	var said report
	opened := s.sealer.open(asReport, r.URL.Query().Get(reportParam), &said)
	if opened && said.User == visitor.ID && s.now().Before(said.Expires) {
		page.Form.News, page.Form.Problem = said.News, said.Problem
	}
	if err := s.fillAccount(r, visitor, &page); err != nil {
		return err
	}
	s.show(w, r, http.StatusOK, page)
	return nil
}

func (s *Server) fillAccount(r Request, visitor *user, page *pages.Account) (err error) {
	if page.Connects {
		page.Clients, err = s.listClients(r.Context(), visitor.ID)
		if err != nil {
			return err
		}
	}
	if s.config.Agents != nil {
		s.fillChanges(r, visitor, page)
	}
	if page.Approves {
		page.Waiting, err = s.listWaiting(r, visitor.ID)
	}
	return err
}

func (s *Server) listClients(ctx context.Context, userID string) ([]pages.Client, error) {
	connections, err := s.connectionsOf(ctx, userID)
	var clients []pages.Client
	for _, c := range connections {
		clients = append(clients, pages.Client{
			ID:          c.id,
			Name:        c.Name,
			Publisher:   c.Publisher,
			Address:     c.Address,
			KnowsAccess: c.Client != "",
			Writes:      c.Write,
			Connections: c.grants,
			LastUse:     s.moment(c.lastUse),
		})
	}
	return clients, err
}

func (s *Server) listWaiting(r Request, userID string) ([]pages.Waiting, error) {
	questions, err := s.waitingFor(r.Context(), userID, func(string) bool { return true })
	var waiting []pages.Waiting
	for _, q := range questions {
		waiting = append(waiting, pages.Waiting{
			URL: approvalLink(r, q.id), Title: q.Title, Client: q.Client, Deadline: s.moment(q.Deadline),
		})
	}
	return waiting, err
}

// submitAccount takes the buttons of the account page. Each may be pressed twice.
func (s *Server) submitAccount(w http.ResponseWriter, r Request) error {
	if err := checkOrigin(r); err != nil {
		return err
	}
	form, err := readForm(r)
	if err != nil {
		return err
	}
	var bound accountForm
	opened := s.sealer.open(asAccountForm, form.Get(pages.StateField), &bound)
	if !opened || !s.isOwnBrowser(r, bound.Browser) {
		return forbid("This form is not from your account page in this browser, so it was ignored.")
	}
	visitor, err := s.visitor(r)
	if err != nil {
		return err
	}
	sent := pages.ReadSubmission(form)
	if visitor != nil && sent.SignOut {
		if err := s.signOut(w, r, visitor); err != nil {
			return err
		}
	}
	if sent.SignOut {
		return s.take(w, r, noticeStep(http.StatusOK, signedOut(r, "You can close this page.")))
	}
	if visitor == nil || visitor.ID != bound.User {
		const text = "Your sign-in has ended, so that button did nothing."
		return s.take(w, r, noticeStep(http.StatusForbidden, signedOut(r, text)))
	}
	said, err := s.act(r, visitor, sent)
	if err != nil {
		return err
	}
	said.User, said.Expires = visitor.ID, s.now().Add(visitLifetime)
	pages.Redirect(w, withParams(r.link(accountPath), url.Values{reportParam: {s.sealer.seal(asReport, said)}}))
	return nil
}

func (s *Server) act(r Request, visitor *user, sent pages.Submission) (report, error) {
	if sent.Disconnect != "" && s.scopes != nil {
		const news = "Disconnected. To use that application again, connect from it and sign in."
		return report{News: news}, s.disconnect(r.Context(), visitor, sent.Disconnect)
	}
	if sent.Undo != "" && s.config.Agents != nil {
		return s.undo(r, visitor, sent.Undo), nil
	}
	return report{Problem: "That button no longer does anything."}, nil
}

func signedOut(r Request, text string) pages.Notice {
	next := &pages.Next{URL: r.link(accountPath), Text: "Sign in again"}
	return pages.Notice{Title: "Signed out", Text: text, Next: next}
}
