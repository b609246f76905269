// Package files fetches the files that rows name, and turns images and text into what a model can
// use. Users write both the addresses and the content, so it trusts neither. It decides no policy on
// rows, and holds no key.
package files

import (
	"fmt"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

var defaultPorts = map[string]string{"http": "80", "https": "443"}

// CheckOrigin checks one entry of the option origins. Its errors quote nothing that could be a secret.
func CheckOrigin(text string) error {
	u, isWeb := parseWebURL(text)
	switch {
	case !isWeb:
		return fmt.Errorf("an origin must be http or https, a host and maybe a port, such as %s", exampleOrigin)
	case strings.Contains(u.Host, "*"):
		return fmt.Errorf("origin %s has a wildcard: list each origin", names.Quote(originOf(u)))
	case (u.Path != "" && u.Path != "/") || u.RawQuery != "" || u.Fragment != "":
		return fmt.Errorf("an origin cannot have a path or a query: use %s", originOf(u))
	}
	return nil
}

const exampleOrigin = "https://files.example.com"

// parseWebURL accepts an http or https URL that has a host, and no user.
func parseWebURL(text string) (*url.URL, bool) {
	u, err := url.Parse(strings.TrimSpace(text))
	if err != nil || defaultPorts[u.Scheme] == "" || u.Hostname() == "" || u.User != nil {
		return nil, false
	}
	if u.Port() == "" {
		return u, true
	}
	port, err := strconv.ParseUint(u.Port(), 10, 16)
	return u, err == nil && port > 0
}

// hostOf returns the one spelling of a host and port.
func hostOf(u *url.URL) string {
	host := strings.TrimSuffix(strings.ToLower(u.Host), ":"+defaultPorts[u.Scheme])
	return strings.TrimSuffix(host, ":")
}

func originOf(u *url.URL) string { return u.Scheme + "://" + hostOf(u) }

// An Address is a URL that may be requested. Its query may be a signature, so it has no String.
type Address struct {
	url *url.URL
	// OnParse is set if it is on Parse Server's own files route.
	OnParse bool
}

// Name returns the last part of the path.
func (a Address) Name() string { return strings.ToValidUTF8(path.Base("/"+a.url.Path), "") }

// Resolve returns the address of a URL in a row, or the reason why it is not fetched. storedName is
// the name of a File, and is empty for a URL that a user may have written.
func (f *Fetcher) Resolve(written, storedName string) (Address, error) {
	u, isWeb := parseWebURL(written)
	if !isWeb {
		return Address{}, fault.Errorf(fault.SecurityBlocked,
			"The file was not fetched: its address is not an http or https URL without a user name.")
	}
	origin := originOf(u)
	name, isOnRoute := strings.CutPrefix(u.EscapedPath(), f.route.EscapedPath())
	switch {
	case origin == originOf(f.route) && isOnRoute && isPlainName(name):
		return f.onParse(name, u.RawQuery), nil
	case slices.Contains(f.origins, origin):
		listed := &url.URL{Scheme: u.Scheme, Host: hostOf(u), Path: u.Path, RawPath: u.RawPath}
		listed.RawQuery = sendableQuery(u.RawQuery)
		return Address{url: listed}, nil
	case storedName != "" && strings.HasSuffix(u.Path, "/files/"+f.appID+"/"+storedName):
		// Parse Server gives its files the address of its publicServerURL, and serves them at server_url too.
		if name := url.PathEscape(storedName); isPlainName(name) {
			return f.onParse(name, u.RawQuery), nil
		}
	}
	if origin == originOf(f.route) {
		return Address{}, fault.Errorf(fault.SecurityBlocked,
			"The file was not fetched: its address is on Parse Server, but is not that of one of this app's files.")
	}
	return Address{}, fault.Errorf(fault.SecurityBlocked,
		"The file was not fetched: it is at %s, which the operator has not listed under files origins.",
		names.Quote(origin))
}

// onParse takes an escaped name that is plain.
func (f *Fetcher) onParse(name, query string) Address {
	u := *f.route
	u.RawPath = u.EscapedPath() + name
	u.Path, _ = url.PathUnescape(u.RawPath) // Both parts have been unescaped before.
	u.RawQuery = sendableQuery(query)
	return Address{url: &u, OnParse: true}
}

// sendableQuery escapes spaces as a browser does, and leaves all else as it was signed.
func sendableQuery(query string) string { return strings.ReplaceAll(query, " ", "%20") }

// isPlainName reports whether an escaped name stays on the files route, however a proxy decodes it.
func isPlainName(escaped string) bool {
	name, err := url.PathUnescape(escaped)
	if err != nil || strings.Contains(name, `\`) || strings.ContainsFunc(name, unicode.IsControl) {
		return false
	}
	lower := strings.ToLower(name)
	for _, escape := range []string{"%2e", "%2f", "%5c", "%25"} {
		if strings.Contains(lower, escape) {
			return false
		}
	}
	for segment := range strings.SplitSeq(name, "/") {
		if segment == "" || segment == "." || strings.HasPrefix(segment, "..") {
			return false
		}
	}
	// That is another of Parse Server's routes.
	return !strings.HasPrefix(lower, "metadata/")
}
