package oauth

import (
	"fmt"
	"html/template"
	"net/http"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/pages"
)

func (s *Server) show(w http.ResponseWriter, r Request, status int, page pages.Page) {
	app := s.config.Login.AppName
	if app == "" {
		app = r.site().Host
	}
	if err := pages.Write(w, status, app, page); err != nil {
		s.config.Logger.DebugContext(r.Context(), "a page was cut short", "cause", err.Error())
	}
}

// formFor returns a form that continues the flow as it stands.
func (s *Server) formFor(r Request, f *flow) pages.Form {
	form := pages.Form{Action: r.link(signInPath), State: s.sealer.seal(asFlow, f)}
	if f.User != nil {
		form.SignedIn = true
		form.Username = f.User.Name
	}
	return form
}

// signInPage returns the page that a flow needs next on its way to a signed-in user's answer.
func signInPage(f *flow, form pages.Form) pages.Page {
	switch {
	case f.Pending != nil:
		return pages.SecondFactor{Form: form, Texted: f.Pending.Texted, CanCancel: f.Authorization != nil}
	case f.Approval != nil:
		return pages.ApprovalSignIn{Form: form}
	}
	return pages.Consent{
		Form:        form,
		Client:      f.Authorization.Name,
		Publisher:   f.Authorization.Publisher,
		Destination: destinationOf(f.Authorization.Redirect),
		OffersWrite: f.Authorization.AsksToWrite,
		WriteChosen: f.Authorization.Write,
	}
}

func (s *Server) showSignIn(w http.ResponseWriter, r Request, f *flow) {
	s.show(w, r, http.StatusOK, signInPage(f, s.formFor(r, f)))
}

func answeredPage(outcome agent.Outcome, timeout time.Duration) pages.Notice {
	if outcome != agent.Approved {
		return pages.Notice{Title: "Declined", Text: "Nothing was changed. You can close this page."}
	}
	return pages.Notice{
		Title: "Approved",
		Text: "Nothing has changed yet. Go back to your assistant within " + inWords(timeout) +
			", and tell it to go ahead.",
	}
}

func refusalPage(refused *refusal) pages.Notice {
	page := pages.Notice{Title: "This did not work", Text: refused.Message}
	if refused.back != "" {
		page.Back = &pages.Link{
			URL:         template.URL(refused.back), //nolint:gosec // parseRedirect has checked its scheme
			Destination: destinationOf(refused.back),
		}
	}
	return page
}

func inWords(d time.Duration) string {
	if d < 2*time.Minute {
		return fmt.Sprintf("%.0f seconds", max(d.Seconds(), 2))
	}
	return fmt.Sprintf("%d minutes", int(d.Minutes()))
}
