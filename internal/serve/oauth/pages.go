package oauth

import (
	"cmp"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"net/http"
	"strings"
	"time"
	"unicode"

	"github.com/tidwall/gjson"
)

var (
	//go:embed pages.html
	pagesText string
	//go:embed pages.css
	styleText string

	pages = template.Must(template.New("").Funcs(template.FuncMap{
		"style":       func() template.CSS { return template.CSS(styleText) }, //nolint:gosec // our own file
		"destination": destinationOf,
	}).Parse(pagesText))

	styleDigest = sha256.Sum256([]byte(styleText))
	// contentPolicy has no form-action, which browsers also apply to each redirect that a client's callback makes.
	contentPolicy = "default-src 'none'; base-uri 'none'; frame-ancestors 'none'; style-src 'sha256-" +
		base64.StdEncoding.EncodeToString(styleDigest[:]) + "'"
)

// A view is what a template is given.
type view struct {
	App, Title string
	// Action and State make a form continue a visit.
	Action, State string
	Visit         *visit
	Page          any
}

// A prompt is what a sign-in form shows besides its visit.
type prompt struct {
	Username, Problem string
	status            int
}

// A notice is a page with nothing more to do on it.
type notice struct {
	Text string
	Back template.URL
}

func (s *Server) show(w http.ResponseWriter, r Request, status int, name string, v view) {
	v.App = cmp.Or(s.config.Login.AppName, r.site().Host)
	if v.Visit != nil {
		v.Action, v.State = r.link(signInPath), s.sealer.seal(asVisit, v.Visit)
	}
	header := w.Header()
	header.Set("Content-Type", "text/html; charset=utf-8")
	header.Set("Content-Security-Policy", contentPolicy)
	header.Set("X-Frame-Options", "DENY")
	header.Set("Referrer-Policy", "same-origin")
	w.WriteHeader(status)
	if err := pages.ExecuteTemplate(w, name, v); err != nil {
		s.config.Logger.DebugContext(r.Context(), "a page was cut short", "cause", err.Error())
	}
}

// showForm shows the form that a visit needs next on its way to a signed-in user's consent.
func (s *Server) showForm(w http.ResponseWriter, r Request, v *visit, p prompt) {
	name, title := "connect", "Connect an application"
	switch {
	case v.Pending != nil:
		name, title = "code", "Enter your code"
	case v.Approval != nil:
		name, title = "identify", "Sign in to review a change"
	}
	s.show(w, r, cmp.Or(p.status, http.StatusOK), name, view{Title: title, Visit: v, Page: p})
}

func (s *Server) showQuestion(w http.ResponseWriter, r Request, v *visit, q question) {
	// The message is a question, a blank line, a summary and then details, a line each.
	heading, rest, _ := strings.Cut(q.Message, "\n\n")
	lines := strings.Split(rest, "\n")
	s.show(w, r, http.StatusOK, "review", view{Title: heading, Visit: v, Page: struct {
		Summary string
		Details []string
		Preview string
	}{lines[0], lines[1:], spellOut(gjson.Get(q.Preview, `@pretty:{"width":30}`).Raw)}})
}

// spellOut escapes the characters that could hide or reorder text.
func spellOut(text string) string {
	var plain strings.Builder
	for _, r := range text {
		if r == '\n' || unicode.IsPrint(r) {
			plain.WriteRune(r)
		} else {
			fmt.Fprintf(&plain, `\u%04x`, r)
		}
	}
	return plain.String()
}

func (s *Server) showAnswered(w http.ResponseWriter, r Request, approved bool, timeout time.Duration) {
	title, text := "Declined", "Nothing was changed. You can close this page."
	if approved {
		title, text = "Approved", "Nothing has changed yet. Go back to your assistant within "+inWords(timeout)+", and tell it to go ahead."
	}
	s.show(w, r, http.StatusOK, "notice", view{Title: title, Page: notice{Text: text}})
}

func (s *Server) showRefusal(w http.ResponseWriter, r Request, refused *refusal) {
	back := template.URL(refused.back) //nolint:gosec // parseRedirect has checked its scheme
	s.show(w, r, refused.status, "notice", view{Title: "This did not work", Page: notice{refused.Message, back}})
}

func inWords(d time.Duration) string {
	if d < 2*time.Minute {
		return fmt.Sprintf("%.0f seconds", max(d.Seconds(), 2))
	}
	return fmt.Sprintf("%d minutes", int(d.Minutes()))
}
