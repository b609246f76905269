package caddymodule

import (
	"errors"
	"net/url"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/parse-mcp/caddy-parse-mcp/internal/option"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/admit"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/oauth"
)

func init() { caddy.RegisterModule(loginAuth{}) }

// loginAuth accepts the tokens that a client gets when a person signs in with their Parse account.
// A handler has one sign-in, so its agents of this kind must have the same options. It holds
// only those: the endpoint issues the tokens, and opens them.
type loginAuth struct {
	// AppName is what the pages call the app. Default: the endpoint's host.
	AppName string `json:"app_name,omitempty"`

	// LoginURL is the app's own sign-in page, which replaces the password form.
	//
	// It takes {env.X} and {file.X}.
	LoginURL string `json:"login_url,omitempty"`

	// AllowedRedirects are the origins of the only clients that may connect, such as https://claude.ai,
	// http://localhost for any loopback port, or cursor://. Earlier grants stay. Default: any.
	AllowedRedirects []string `json:"allowed_redirects,omitempty"`

	// ClientDocuments lets a client be known by the URL of its metadata. Turn it off where Caddy
	// cannot reach the internet, or a client's publisher refuses it, and clients register instead.
	// Default: true.
	ClientDocuments *bool `json:"client_documents,omitempty"`

	// RefreshGrace is how long a replaced refresh token still works, so that a client's other windows
	// stay signed in. A stolen one goes unnoticed for as long. Default: 2h.
	RefreshGrace caddy.Duration `json:"refresh_grace,omitempty"`
}

// CaddyModule returns the Caddy module information.
func (loginAuth) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: authNamespace + ".parse_login", New: func() caddy.Module { return new(loginAuth) }}
}

var loginOptions = grammar[loginAuth]{
	"app_name":          text("<text>", func(a *loginAuth) *string { return &a.AppName }),
	"login_url":         text("<url>", func(a *loginAuth) *string { return &a.LoginURL }),
	"allowed_redirects": list("<origin>...", func(a *loginAuth) *[]string { return &a.AllowedRedirects }),
	"client_documents":  onByDefault(func(a *loginAuth) **bool { return &a.ClientDocuments }),
	"refresh_grace":     timeout(func(a *loginAuth) *caddy.Duration { return &a.RefreshGrace }),
}

// UnmarshalCaddyfile reads:
//
//	parse_login {
//		app_name          <text>
//		login_url         <url>
//		allowed_redirects <origin>...
//		client_documents  on|off
//		refresh_grace     <duration>
//	}
func (a *loginAuth) UnmarshalCaddyfile(d *caddyfile.Dispenser) error {
	return loginOptions.parseModule(d, a, a.read)
}

// Provision reads the placeholders.
func (a *loginAuth) Provision(caddy.Context) error { return a.read(new(reader)) }

// read checks the options, and replaces the address by what the reader makes of it.
func (a *loginAuth) read(r *reader) error {
	r.fail(option.NotEmptyList("allowed_redirects", a.AllowedRedirects))
	for _, origin := range a.AllowedRedirects {
		r.fail(option.In("allowed_redirects", oauth.CheckRedirectOrigin(origin)))
	}
	r.fail(option.NotNegative("refresh_grace", time.Duration(a.RefreshGrace)))
	a.LoginURL = r.checked("login_url", a.LoginURL, checkLoginURL)
	return r.err
}

func checkLoginURL(text string) error {
	address, _, _ := strings.Cut(text, "#")
	if err := option.CheckURLWithQuery(address); err != nil {
		return err
	}
	u, err := url.Parse(text)
	if err != nil || (u.Scheme != "https" && !admit.IsLoopbackHost(u.Host)) {
		return errors.New("must be https, since people sign in there")
	}
	return nil
}

func (a *loginAuth) login() *oauth.Login {
	return &oauth.Login{
		AppName:           a.AppName,
		URL:               a.LoginURL,
		AllowedRedirects:  a.AllowedRedirects,
		NoClientDocuments: a.ClientDocuments != nil && !*a.ClientDocuments,
		RefreshGrace:      time.Duration(a.RefreshGrace),
	}
}

// parseApprovalPage reads: approval_page [on|off|always].
func (h *Handler) parseApprovalPage(l *line) error {
	h.ApprovalPage = l.arg(0) != "off"
	h.ApprovalPageAlways = l.arg(0) == "always"
	return option.AllAmong("setting", l.args, []string{"on", "off", "always"})
}

var (
	_ caddy.Provisioner     = (*loginAuth)(nil)
	_ caddyfile.Unmarshaler = (*loginAuth)(nil)
)
