package oauth

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/pages"
)

const (
	stepParam  = "step"
	stepCookie = "parse_mcp_step"
)

// A step is what follows a form: another site, the next page of a flow, or a notice.
type step struct {
	// To leads to a client, and Grant is what its code is for.
	To    string    `json:"to,omitempty"`
	Grant *grantRef `json:"grant,omitempty"`

	Flow *flow `json:"flow,omitempty"`
	// Status is the page's, or zero for 200.
	Status int `json:"status,omitempty"`
	// Problem, News and Username go on the flow's form.
	Problem  string `json:"problem,omitempty"`
	News     string `json:"news,omitempty"`
	Username string `json:"username,omitempty"`
	// HadSecrets means that the Flow's were moved to a cookie.
	HadSecrets bool `json:"had_secrets,omitempty"`

	Notice *pages.Notice `json:"notice,omitempty"`
}

// secrets are the part of a flow that must stay out of addresses, which logs and histories keep.
type secrets struct {
	// Expires is the flow's, and tells it from the browser's other flows.
	Expires time.Time     `json:"expires"`
	Browser string        `json:"browser"`
	Pending *pendingLogin `json:"pending,omitempty"`
	User    *user         `json:"user,omitempty"`
}

func noticeStep(status int, notice pages.Notice) step { return step{Status: status, Notice: &notice} }

// isBrowser reports whether the sender keeps a history, in which a page that answers a POST
// could be neither reloaded nor gone back to.
func isBrowser(r Request) bool { return strings.Contains(r.Header.Get("Accept"), "text/html") }

// take answers a form with a step. A browser is sent to an address that shows it.
func (s *Server) take(w http.ResponseWriter, r Request, next step) error {
	if next.To != "" {
		dropCookie(w, r, stepCookie)
		pages.Redirect(w, next.To)
		return nil
	}
	if !isBrowser(r) {
		return s.showStep(w, r, next)
	}
	if next.Flow != nil {
		next = s.moveSecrets(w, r, next)
	}
	pages.Redirect(w, withParams(r.link(signInPath), url.Values{stepParam: {s.sealer.seal(asStep, next)}}))
	return nil
}

func (s *Server) moveSecrets(w http.ResponseWriter, r Request, next step) step {
	f := *next.Flow
	next.Flow = &f
	next.HadSecrets = f.Pending != nil || f.User != nil
	if !next.HadSecrets {
		dropCookie(w, r, stepCookie)
		return next
	}
	kept := secrets{Expires: f.Expires, Browser: f.Browser, Pending: f.Pending, User: f.User}
	setCookie(w, r, stepCookie, s.sealer.seal(asStepCookie, kept), flowLifetime)
	f.Pending, f.User = nil, nil
	return next
}

// restoreSecrets reports whether the browser still has the flow's.
func (s *Server) restoreSecrets(r Request, f *flow) bool {
	var kept secrets
	opened := s.sealer.open(asStepCookie, cookieValue(r, stepCookie), &kept)
	if !opened || kept.Browser != f.Browser || !kept.Expires.Equal(f.Expires) {
		return false
	}
	f.Pending, f.User = kept.Pending, kept.User
	return true
}

// openStep serves the address of a step, and the addresses of forms when they are opened by themselves.
func (s *Server) openStep(w http.ResponseWriter, r Request) error {
	var next step
	if !s.sealer.open(asStep, r.URL.Query().Get(stepParam), &next) {
		return s.showStep(w, r, noticeStep(http.StatusOK, nothingUnderWay))
	}
	f := next.Flow
	if f == nil {
		return s.showStep(w, r, next)
	}
	if !s.isOwnBrowser(r, f.Browser) {
		return otherBrowser()
	}
	if !s.canContinue(r, f) {
		return s.showStep(w, r, leftBehind(r, f))
	}
	if !next.HadSecrets {
		return s.showStep(w, r, next)
	}
	if restored := s.restoreSecrets(r, f); !restored {
		return s.showStep(w, r, leftBehind(r, f))
	}
	return s.showStep(w, r, next)
}

// leftBehind is the step for a page of a flow that has finished or expired.
func leftBehind(r Request, f *flow) step {
	switch {
	case f.Approval != nil:
		return step{To: approvalLink(r, f.Approval.ID)}
	case f.Account:
		return step{To: visitTarget(r, f)}
	}
	return noticeStep(http.StatusOK, signInOver)
}

func (s *Server) showStep(w http.ResponseWriter, r Request, next step) error {
	status := cmp.Or(next.Status, http.StatusOK)
	f := next.Flow
	switch {
	case next.To != "":
		pages.Redirect(w, next.To)
	case f == nil:
		s.show(w, r, status, next.Notice)
	case f.Account && f.User != nil:
		dropCookie(w, r, stepCookie)
		s.beginVisit(w, r, f)
		pages.Redirect(w, visitTarget(r, f))
	case f.Approval != nil && (f.User != nil || f.Approval.Shown != ""):
		return s.showQuestion(w, r, f)
	default:
		form := s.formFor(r, f)
		form.Problem, form.News = next.Problem, next.News
		form.Username = cmp.Or(form.Username, next.Username)
		s.show(w, r, status, signInPage(f, form))
	}
	return nil
}
