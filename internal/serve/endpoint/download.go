package endpoint

import (
	"cmp"
	"net/http"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/download"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/downloads"
)

// startDownloads needs the endpoint's state.
func (e *Endpoint) startDownloads() {
	e.downloads = &downloads.Server{
		MaxRows:   cmp.Or(e.Spec.MaxDownloadRows, download.DefaultMaxRows),
		Wire:      e.state.Server,
		Pages:     e.signIn.server,
		Admitter:  e.admitter(),
		AddressOf: e.linkAddressOf,
		VisitOf:   e.signIn.request,
		IsInForce: func() bool { return e.state.IsInForce(e.Spec.Digest) },
		Now:       time.Now,
		Logger:    e.logger(),
	}
}

// serveOwnPath answers a link, or else an MCP request, whose calls can then make links.
func (e *Endpoint) serveOwnPath(w http.ResponseWriter, r *http.Request) {
	if downloads.IsLink(r) {
		e.downloads.ServeHTTP(w, r)
		return
	}
	e.state.Server.ServeHTTP(w, r.WithContext(download.WithLinker(r.Context(), e.downloads.Linker(r))))
}

// linkAddressOf returns the address that a request was sent to. Its sender alone is told it, so unlike a
// token's audience it can go by any Host header.
func (e *Endpoint) linkAddressOf(r *http.Request) string {
	path := e.Spec.Host.RequestedPath(r)
	known := e.signIn.addressOf(r)
	if e.signIn.publicURL != "" || e.signIn.isUsed && known != "" && path == e.Spec.Path {
		return known
	}
	scheme := "http"
	if r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https" {
		scheme = "https"
	}
	return endpointURL(scheme, r.Host, path)
}
