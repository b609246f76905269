package caddymodule

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/oauth"
)

const loginKind = "parse_login"

func init() { caddy.RegisterModule(loginAuth{}) }

// loginAuth accepts the tokens that a client gets when a person signs in with their Parse account.
// A handler has one sign-in, so its agents of this kind must have the same options.
type loginAuth struct {
	// AppName is what the pages call the app. Default: the endpoint's host.
	AppName string `json:"app_name,omitempty"`

	// LoginURL is the app's own sign-in page, which then replaces the password form. It takes
	// {env.X} and {file.X}.
	LoginURL string `json:"login_url,omitempty"`

	// AllowedRedirects are the origins of the only clients that may connect, such as
	// https://claude.ai. Default: any that the person agrees to.
	AllowedRedirects []string `json:"allowed_redirects,omitempty"`

	// ClientDocuments lets a client be known by the URL of its metadata. Turn it off where Caddy
	// cannot reach the internet, and clients register instead. Default: true.
	ClientDocuments *bool `json:"client_documents,omitempty"`

	signIn *signIn
}

// CaddyModule returns the Caddy module information.
func (loginAuth) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: authNamespace + "." + loginKind, New: func() caddy.Module { return new(loginAuth) }}
}

var loginOptions = options[loginAuth]{
	"app_name":          text("<text>", func(a *loginAuth) *string { return &a.AppName }),
	"login_url":         text("<url>", func(a *loginAuth) *string { return &a.LoginURL }),
	"allowed_redirects": list("<origin>...", func(a *loginAuth) *[]string { return &a.AllowedRedirects }),
	"client_documents": {"on|off", once, func(a *loginAuth, l *line) error {
		a.ClientDocuments = new(l.args[0] == "on")
		return allAmong("value", l.args, onOff)
	}},
}

// UnmarshalCaddyfile reads:
//
//	parse_login {
//		app_name          <text>
//		login_url         <url>
//		allowed_redirects <origin>...
//		client_documents  on|off
//	}
func (a *loginAuth) UnmarshalCaddyfile(d *caddyfile.Dispenser) error {
	return parseAuthBlock(d, loginOptions, a, func() error { return a.check(setting.check) })
}

// Provision reads the placeholders.
func (a *loginAuth) Provision(caddy.Context) error { return a.check(setting.resolve) }

// check also takes each setting through step, which checks or resolves it.
func (a *loginAuth) check(step func(setting) error) error {
	err := failIf(isEmptyList(a.AllowedRedirects), "allowed_redirects", emptyList)
	for _, origin := range a.AllowedRedirects {
		err = cmp.Or(err, inOption("allowed_redirects", oauth.CheckRedirectOrigin(origin)))
	}
	if a.LoginURL != "" {
		err = cmp.Or(err, step(setting{"login_url", &a.LoginURL, vetLoginURL}))
	}
	return err
}

func vetLoginURL(text string) error {
	address, _, _ := strings.Cut(text, "#")
	if err := vetURLWithQuery(address); err != nil {
		return err
	}
	if u, err := url.Parse(text); err != nil || u.Scheme != "https" && !isLoopbackHost(u.Host) {
		return errors.New("must be https, since people sign in there")
	}
	return nil
}

func vetURLWithQuery(text string) error {
	address, _, _ := strings.Cut(text, "?")
	return vetURL(address)
}

func (a *loginAuth) login() oauth.Login {
	return oauth.Login{
		AppName: a.AppName, URL: a.LoginURL, AllowedRedirects: a.AllowedRedirects,
		NoClientDocuments: a.ClientDocuments != nil && !*a.ClientDocuments,
	}
}

// Authenticate opens the bearer token.
func (a *loginAuth) Authenticate(r *http.Request) (Identity, bool, error) {
	access, err := a.signIn.server.Authenticate(a.signIn.request(r), bearerToken(r))
	if errors.Is(err, oauth.ErrUnknownToken) {
		return Identity{}, false, nil
	}
	return Identity{sessionToken: access.SessionToken, granted: true, readonly: !access.Write}, err == nil, err
}

func (*loginAuth) signsInParseUsers() {}

var (
	_ Authenticator         = (*loginAuth)(nil)
	_ userAuthenticator     = (*loginAuth)(nil)
	_ caddy.Provisioner     = (*loginAuth)(nil)
	_ caddyfile.Unmarshaler = (*loginAuth)(nil)
)
