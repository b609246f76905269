package oauth

import (
	"errors"
	"net/url"
	"slices"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/pages"
)

// browserSchemes are those that a browser acts on itself, where others open an application.
var browserSchemes = []string{
	"about", "blob", "chrome", "data", "file", "filesystem", "ftp", "intent",
	"javascript", "vbscript", "view-source", "ws", "wss",
}

// parseRedirect takes only plain ASCII, so that a host cannot look like another on the page, and
// browsers read the address as we do.
func parseRedirect(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	var problem string
	switch {
	case err != nil || u.Scheme == "" || u.Opaque != "" || strings.ContainsFunc(text+u.Host, isUnusualInURL):
		problem = "is not a whole URL in plain ASCII"
	case u.User != nil || strings.Contains(text, "#"):
		problem = "has a user or a fragment"
	case !hasSafeScheme(u):
		problem = "must be https, http on localhost, or an application's own scheme"
	default:
		return u, nil
	}
	return nil, refuse(invalidRedirect, "The redirect URI %s %s.", names.Quote(text), problem)
}

func hasSafeScheme(u *url.URL) bool {
	switch u.Scheme {
	case "https":
		return u.Hostname() != ""
	case "http":
		return isLoopback(u)
	default:
		return !slices.Contains(browserSchemes, u.Scheme)
	}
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
		return "", refuse(invalidRedirect, "The application asked to send you on to an address "+
			"that it has not registered, so the sign-in was stopped.")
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
	if registered == asked {
		return true
	}
	return isLoopback(a) && isLoopback(b) && a.Hostname() == b.Hostname() && a.RequestURI() == b.RequestURI()
}

// CheckRedirectOrigin checks an entry of [Login.AllowedRedirects].
func CheckRedirectOrigin(text string) error {
	u, err := parseRedirect(text)
	if err != nil || u.RequestURI() != "/" || strings.Contains(u.Host, "*") {
		return errors.New("takes a scheme and a host with no path, " +
			"such as https://claude.ai, http://localhost or cursor://")
	}
	return nil
}

// allows takes any loopback address for any other, and a bare scheme for all its hosts.
func (l Login) allows(redirect *url.URL) bool {
	if len(l.AllowedRedirects) == 0 {
		return true
	}
	for _, text := range l.AllowedRedirects {
		allowed, err := parseRedirect(text)
		if err != nil || allowed.Scheme != redirect.Scheme {
			continue
		}
		if allowed.Host == "" || isLoopback(allowed) || strings.EqualFold(allowed.Host, redirect.Host) {
			return true
		}
	}
	return false
}

// destinationOf tells a person where a code goes.
func destinationOf(redirect string) pages.Destination {
	u, err := url.Parse(redirect)
	switch {
	case err != nil:
		return pages.Destination{}
	case u.Scheme == "https":
		return pages.Destination{Address: u.Host}
	case u.Scheme == "http":
		return pages.Destination{Address: u.Host, OnDevice: true}
	}
	return pages.Destination{Address: originOf(u), OnDevice: true}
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
