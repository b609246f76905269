package oauth

import (
	"errors"
	"net/url"
	"slices"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

const invalidRedirect = "invalid_redirect_uri"

// browserSchemes are those that a browser acts on itself, where others open an application.
var browserSchemes = []string{
	"about", "blob", "chrome", "data", "file", "filesystem", "ftp", "intent", "javascript", "vbscript", "view-source", "ws", "wss",
}

// parseRedirect takes only plain ASCII, so that a host cannot look like another on the page, and
// browsers read the address as we do.
func parseRedirect(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	var fault string
	switch {
	case err != nil || u.Scheme == "" || u.Opaque != "" || strings.ContainsFunc(text+u.Host, isUnusualInURL):
		fault = "is not a whole URL in plain ASCII"
	case u.User != nil || strings.Contains(text, "#"):
		fault = "has a user or a fragment"
	case slices.Contains(browserSchemes, u.Scheme), u.Scheme == "http" && !isLoopback(u), u.Scheme == "https" && u.Hostname() == "":
		fault = "must be https, http on localhost, or an application's own scheme"
	default:
		return u, nil
	}
	return nil, refuse(invalidRedirect, "The redirect URI %s %s.", names.Quote(text), fault)
}

func isUnusualInURL(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune(`\"<>`, r) }

func isLoopback(u *url.URL) bool {
	return u.Scheme == "http" && slices.Contains([]string{"localhost", "127.0.0.1", "::1"}, u.Hostname())
}

// redirectFor returns where a code goes: the address asked for, if the client has registered it.
func (c client) redirectFor(asked string) (string, error) {
	if asked == "" && len(c.Redirects) == 1 {
		return c.Redirects[0], nil
	}
	if !slices.ContainsFunc(c.Redirects, func(registered string) bool { return sameRedirect(registered, asked) }) {
		return "", refuse(invalidRedirect, "The application asked to send you on to an address that it has not registered, so the sign-in was stopped.")
	}
	return asked, nil
}

// sameRedirect compares text, but for the port on loopback, which a program picks as it runs (RFC 8252).
func sameRedirect(registered, asked string) bool {
	a, errA := parseRedirect(registered)
	b, errB := parseRedirect(asked)
	if errA != nil || errB != nil {
		return false
	}
	return registered == asked || isLoopback(a) && isLoopback(b) && a.Hostname() == b.Hostname() && a.RequestURI() == b.RequestURI()
}

// CheckRedirectOrigin checks an entry of [Login.AllowedRedirects].
func CheckRedirectOrigin(text string) error {
	u, err := parseRedirect(text)
	if err != nil || u.RequestURI() != "/" || strings.Contains(u.Host, "*") {
		return errors.New("takes a scheme and a host with no path, such as https://claude.ai, http://localhost or cursor://")
	}
	return nil
}

// allows takes any loopback address for any other, and a bare scheme for all its hosts.
func (l Login) allows(redirect *url.URL) bool {
	return len(l.AllowedRedirects) == 0 || slices.ContainsFunc(l.AllowedRedirects, func(text string) bool {
		allowed, err := parseRedirect(text)
		return err == nil && allowed.Scheme == redirect.Scheme &&
			(allowed.Host == "" || isLoopback(allowed) || strings.EqualFold(allowed.Host, redirect.Host))
	})
}

// destination tells a person where a code goes.
type destination struct {
	Address string
	// OnDevice means that any program on the person's device could be the one that listens there.
	OnDevice bool
}

func destinationOf(redirect string) destination {
	u, err := url.Parse(redirect)
	switch {
	case err != nil:
		return destination{}
	case u.Scheme == "https":
		return destination{Address: u.Host}
	case u.Scheme == "http":
		return destination{u.Host, true}
	}
	return destination{originOf(u), true}
}

// withParams adds to a URL's query, and leaves what is there as it was written.
func withParams(address string, params url.Values) string {
	address, fragment, hasFragment := strings.Cut(address, "#")
	separator := "?"
	if strings.Contains(address, "?") {
		separator = "&"
	}
	address += separator + params.Encode()
	if hasFragment {
		address += "#" + fragment
	}
	return address
}
