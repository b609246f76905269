// Package pages is what a person sees in a browser: sign-in, consent, approval and their account.
// Every page has one layout and one set of headers, runs no script and loads nothing.
//
// It shows the typed values that it is given. It must not decide who may see a page, keep state,
// or read a fact out of a sentence.
package pages

import (
	"bufio"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"net/http"
	"strings"
	"unicode"

	"github.com/parse-mcp/caddy-parse-mcp/internal/preview"
)

var (
	//go:embed templates
	templates embed.FS
	//go:embed style.css
	style string

	styleDigest = sha256.Sum256([]byte(style))
	// contentPolicy has no form-action, which browsers also apply to each redirect that a client's
	// callback makes.
	contentPolicy = "default-src 'none'; base-uri 'none'; frame-ancestors 'none'; style-src 'sha256-" +
		base64.StdEncoding.EncodeToString(styleDigest[:]) + "'"
)

// A Page is one of this package's page types.
type Page interface {
	title() string
	template() *template.Template
}

// A Site is what all pages have in common.
type Site struct {
	// App is its name, and Account the address of the account page, if that is known.
	App, Account string
}

// layout is what layout.html is given.
type layout struct {
	Site
	Title string
	// IsWide makes room for tables and lists.
	IsWide bool
	Style  template.CSS
	Page   Page
}

// inLayout returns the layout around the "content" that the named file defines.
func inLayout(file string) *template.Template {
	functions := template.FuncMap{"escapeInvisible": escapeInvisible, "quoteName": preview.QuoteName}
	page := template.New("layout.html").Funcs(functions)
	return template.Must(page.ParseFS(templates, "templates/layout.html", "templates/form.html", "templates/"+file))
}

// Write sends a page under the app's name. An error means that the page was cut short.
func Write(w http.ResponseWriter, status int, site Site, page Page) error {
	header := w.Header()
	header.Set("Content-Type", "text/html; charset=utf-8")
	header.Set("Content-Security-Policy", contentPolicy)
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("X-Frame-Options", "DENY")
	header.Set("Referrer-Policy", "same-origin")
	w.WriteHeader(status)
	framed := layout{
		Site:  site,
		Title: page.title(),
		Style: template.CSS(style), //nolint:gosec // our own file
		Page:  page,
	}
	switch page.(type) {
	case Approval:
		framed.IsWide = true
	case Account:
		framed.IsWide, framed.Account = true, ""
	case AccountSignIn:
		framed.Account = ""
	}
	buffered := bufio.NewWriter(w)
	if err := page.template().Execute(buffered, framed); err != nil {
		return err
	}
	return buffered.Flush()
}

// Redirect sends the browser on. It uses 303, after which a browser does not send a password again.
func Redirect(w http.ResponseWriter, to string) {
	header := w.Header()
	header.Set("Location", to)
	header.Set("Cache-Control", "no-store")
	header.Set("Referrer-Policy", "no-referrer")
	w.WriteHeader(http.StatusSeeOther)
}

// escapeInvisible writes as escapes the characters that could hide or reorder text.
func escapeInvisible(text string) string {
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
