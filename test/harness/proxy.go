package harness

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"
)

// Behind returns the app as reached through a proxy, which shows each request to allow and
// answers 502 to those that it refuses.
func (a *App) Behind(tb testing.TB, allow func(*http.Request) bool) *App {
	tb.Helper()
	target, err := url.Parse(a.URL)
	Check(tb, err)
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: target.Scheme, Host: target.Host})
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if allow(r) {
			forward.ServeHTTP(w, r)
		} else {
			w.WriteHeader(http.StatusBadGateway)
		}
	}))
	tb.Cleanup(proxy.Close)
	parse := *a.Parse
	parse.URL = proxy.URL + target.Path
	return &App{&parse}
}
