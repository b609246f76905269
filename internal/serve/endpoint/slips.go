package endpoint

import (
	"net/http"
	"path"
	"strings"
)

// Intended returns the path that a request which the endpoint does not serve was likely meant for:
// one with a slash more or less, or with its OAuth metadata in another of the usual places.
func (e *Endpoint) Intended(r *http.Request) (string, bool) {
	cleaned := path.Clean(r.URL.Path)
	base := strings.TrimSuffix(e.Spec.Path, "/")
	isRead := r.Method == http.MethodGet || r.Method == http.MethodHead
	switch {
	case strings.EqualFold(cleaned, path.Clean(e.Spec.Path)):
		return e.Spec.Path, true
	case e.signIn.server.Serves(cleaned), isRead && cleaned == base+"/ready":
		return cleaned, true
	}
	return e.signIn.server.MetadataFor(cleaned)
}

// AsksForMetadata reports whether a request is for one of the places where clients look for the
// endpoint's OAuth metadata, whether or not it has any.
func (e *Endpoint) AsksForMetadata(r *http.Request) bool {
	if !strings.Contains(r.URL.Path, "/.well-known/") {
		return false
	}
	cleaned := path.Clean(r.URL.Path)
	base := strings.TrimSuffix(e.Spec.Path, "/")
	for _, name := range []string{"oauth-authorization-server", "oauth-protected-resource", "openid-configuration"} {
		document := "/.well-known/" + name
		if cleaned == document || cleaned == base+document || cleaned == document+base {
			return true
		}
	}
	return false
}
