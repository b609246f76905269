package mcp

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/idna"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

const (
	anyOrigin       = "*"
	exposedHeaders  = "Mcp-Session-Id, Retry-After, WWW-Authenticate"
	preflightMaxAge = "600"
)

var defaultPorts = map[string]string{"http": "80", "https": "443"}

// ParseOrigin checks an allowed origin, and returns it as a browser would send it. "*" stands
// for every origin.
func ParseOrigin(text string) (string, error) {
	if text == anyOrigin {
		return text, nil
	}
	u, err := url.Parse(text)
	if err != nil || u.Scheme == "" || u.Hostname() == "" || u.User != nil {
		return "", fmt.Errorf("origin %s must be scheme://host[:port], such as https://app.example.com, or *",
			names.Quote(text))
	}
	if strings.Contains(u.Host, "*") {
		return "", fmt.Errorf("origin %s has a wildcard: list each origin, or use * alone", names.Quote(text))
	}
	if u.Port() != "" && !isPort(u.Port()) {
		return "", fmt.Errorf("origin %s needs a port from 1 to 65535", names.Quote(text))
	}
	if (u.Path != "" && u.Path != "/") || u.RawQuery != "" || u.Fragment != "" {
		return "", fmt.Errorf("origin %s cannot have a path or a query: use %s", names.Quote(text), originOf(u))
	}
	return originOf(u), nil
}

func isPort(text string) bool {
	port, err := strconv.ParseUint(text, 10, 16)
	return err == nil && port > 0
}

func originOf(u *url.URL) string {
	host := strings.ToLower(u.Host)
	if ascii, err := idna.Lookup.ToASCII(u.Hostname()); err == nil && !strings.HasPrefix(host, "[") {
		host = ascii + ":" + u.Port()
	}
	host = strings.TrimSuffix(host, ":"+defaultPorts[u.Scheme])
	return u.Scheme + "://" + strings.TrimSuffix(host, ":")
}

// An originPolicy decides which web pages may call. A browser sends Origin with every POST, so
// this also stops DNS rebinding, provided that a Host header is not believed on its own word.
type originPolicy struct {
	allowed   []string
	siteHosts []string
}

func newOriginPolicy(c Config) originPolicy {
	p := originPolicy{allowed: slices.Clone(c.AllowedOrigins), siteHosts: c.SiteHosts}
	if u, err := url.Parse(c.PublicURL); err == nil && u.Host != "" {
		p.allowed = append(p.allowed, originOf(u))
	}
	return p
}

// admit refuses a foreign page, and lets an allowed one read the response. It never allows
// credentialed CORS, so a page must present a credential and cannot borrow the browser's.
func (p originPolicy) admit(response http.Header, r *http.Request) error {
	sent := r.Header["Origin"]
	if len(sent) == 0 {
		return nil
	}
	response.Add("Vary", "Origin")
	origin := sent[0]
	if len(sent) > 1 || !p.allows(origin, r) {
		return refusal(http.StatusForbidden,
			"Origin %s is not allowed. The operator can add it to allowed_origins.", names.Quote(origin))
	}
	response.Set("Access-Control-Allow-Origin", origin)
	response.Set("Access-Control-Expose-Headers", exposedHeaders)
	return nil
}

func (p originPolicy) allows(origin string, r *http.Request) bool {
	return slices.Contains(p.allowed, origin) || slices.Contains(p.allowed, anyOrigin) || p.isOwn(origin, r)
}

func (p originPolicy) isOwn(origin string, r *http.Request) bool {
	// A plain connection may come from a proxy that ended TLS, but never the other way round.
	site := &url.URL{Scheme: "https", Host: r.Host}
	if r.TLS == nil && strings.HasPrefix(origin, "http:") {
		site.Scheme = "http"
	}
	return origin == originOf(site) && IsOwnHost(p.siteHosts, r)
}

// IsOwnHost reports whether a request's Host header can be believed: see [Config.SiteHosts].
func IsOwnHost(siteHosts []string, r *http.Request) bool {
	host := strings.ToLower((&url.URL{Host: r.Host}).Hostname())
	if slices.ContainsFunc(siteHosts, func(pattern string) bool { return matchesHost(pattern, host) }) {
		return true
	}
	local, ok := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	return ok && local.IP.IsLoopback() && isLoopbackName(host)
}

// matchesHost follows Caddy's host matcher, where * stands for one whole label.
func matchesHost(pattern, host string) bool {
	return slices.EqualFunc(strings.Split(pattern, "."), strings.Split(host, "."), func(want, got string) bool {
		return want == "*" || strings.EqualFold(want, got)
	})
}

func isLoopbackName(host string) bool {
	address, err := netip.ParseAddr(host)
	return host == "localhost" || (err == nil && address.IsLoopback())
}

// preflight answers OPTIONS, which carries no credential. An admitted page may send any header,
// since the operator can match agents on headers of their choice.
func preflight(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Allow", allowedMethods)
	if r.Header.Get("Origin") != "" {
		header.Add("Vary", "Access-Control-Request-Headers")
		header.Set("Access-Control-Allow-Methods", allowedMethods)
		header["Access-Control-Allow-Headers"] = slices.Clone(r.Header["Access-Control-Request-Headers"])
		header.Set("Access-Control-Max-Age", preflightMaxAge)
	}
	w.WriteHeader(http.StatusNoContent)
}
