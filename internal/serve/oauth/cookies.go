package oauth

import (
	"cmp"
	"crypto/rand"
	"net/http"
	"time"
)

// browserCookie has a prefix, where it can, that stops a neighbouring host from setting it.
func browserCookie(r Request) *http.Cookie {
	cookie := &http.Cookie{Name: "parse_mcp_browser", Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode}
	if r.site().Scheme == "https" {
		cookie.Name = "__Host-" + cookie.Name
		cookie.Secure = true
	}
	if sent, err := r.Cookie(cookie.Name); err == nil {
		cookie.Value = sent.Value
	}
	return cookie
}

// markBrowser returns the name that ties a flow to the sender's browser.
func (s *Server) markBrowser(w http.ResponseWriter, r Request) string {
	cookie := browserCookie(r) //nolint:gosec // it is Secure wherever the site is https
	if cookie.Value == "" {
		cookie.Value = rand.Text()
		http.SetCookie(w, cookie)
	}
	return s.sealer.name("browser", cookie.Value)
}

func (s *Server) isOwnBrowser(r Request, browser string) bool {
	return browser == s.sealer.name("browser", browserCookie(r).Value)
}

// setCookie sets one for this endpoint alone. Its value must be sealed with the browser's name, so
// that one which a neighbouring host sets is of no use.
func setCookie(w http.ResponseWriter, r Request, name, value string, lifetime time.Duration) {
	site := r.site()
	http.SetCookie(w, &http.Cookie{ //nolint:gosec // it is Secure wherever the site is https
		Name:     name,
		Value:    value,
		Path:     cmp.Or(site.EscapedPath(), "/"),
		MaxAge:   int(lifetime.Seconds()),
		Secure:   site.Scheme == "https",
		HttpOnly: true,
		SameSite: http.SameSiteLaxMode,
	})
}

func dropCookie(w http.ResponseWriter, r Request, name string) {
	if cookieValue(r, name) != "" {
		setCookie(w, r, name, "", -time.Second)
	}
}

func cookieValue(r Request, name string) string {
	cookie, err := r.Cookie(name)
	if err != nil {
		return ""
	}
	return cookie.Value
}
