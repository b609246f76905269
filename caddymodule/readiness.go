package caddymodule

import (
	"fmt"
	"net/http"
	"strings"
)

func (e *endpoint) isReadinessProbe(r *http.Request) bool {
	endpointPath, isReady := strings.CutSuffix(r.URL.Path, "/ready")
	return isReady && endpointPath == strings.TrimSuffix(e.settings.Path, "/") &&
		(r.Method == http.MethodGet || r.Method == http.MethodHead)
}

// serveReadiness tells a load balancer whether to use this node. It takes no credential, so it
// asks no other server. Parse Server and MongoDB have no say: when one is down, a node can still
// serve what does not need it, and explain the rest.
func (e *endpoint) serveReadiness(w http.ResponseWriter, r *http.Request) {
	status, text := http.StatusServiceUnavailable, ""
	switch {
	case !e.roster.awaitStart(r.Context()):
		text = "starting"
	case placeholder(r, "http.shutting_down") == "true":
		text = "stopping"
	case !e.live.isConnected(r.Context()):
		text = "no store"
	default:
		status, text = http.StatusOK, "ready"
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_, _ = fmt.Fprintln(w, text)
}
