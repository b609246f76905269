package oauth

import (
	"cmp"
	"html/template"
	"net/http"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/pages"
)

var (
	nothingUnderWay = pages.Notice{
		Title: "No sign-in is under way",
		Text:  "To connect an application, start from that application. To answer a request, open its link again.",
	}
	signInOver = pages.Notice{
		Title: "This sign-in is over",
		Text:  "Go back to your assistant. If it is not connected, connect again from there.",
	}
	alreadyConnected = pages.Notice{Title: "Connected", Text: "Go back to your assistant. You can close this page."}
)

func (s *Server) show(w http.ResponseWriter, r Request, status int, page pages.Page) {
	site := pages.Site{App: cmp.Or(s.config.Login.AppName, r.site().Host)}
	if r.Endpoint != "" {
		site.Account = r.link(accountPath)
	}
	endPage := s.beginTransfer(w, r)
	defer endPage()
	if err := pages.Write(w, status, site, page); err != nil {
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
	case f.Download != "":
		return pages.DownloadSignIn{Form: form}
	case f.Account:
		return pages.AccountSignIn{Form: form}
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

func (s *Server) moment(at time.Time) pages.Moment { return pages.Moment{At: at, Now: s.now()} }

func (s *Server) refusalStep(r Request, err error) step {
	refused := s.explain(r, err)
	return noticeStep(refused.status, refusalPage(refused))
}

func refusalPage(refused *refusal) pages.Notice {
	page := pages.Notice{Title: "This did not work", Text: refused.Message, Next: refused.next}
	if refused.back != "" {
		page.Back = &pages.Link{
			URL:         template.URL(refused.back), //nolint:gosec // parseRedirect has checked its scheme
			Destination: destinationOf(refused.back),
		}
	}
	return page
}
