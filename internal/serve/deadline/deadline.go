// Package deadline breaks off a read or write that another goroutine has under way.
package deadline

import "net/http"

// Control passes by Caddy's wrappers, whose deadlines cannot be set during a write.
func Control(w http.ResponseWriter) *http.ResponseController {
	if wrapper, ok := w.(interface{ Unwrap() http.ResponseWriter }); ok {
		return Control(wrapper.Unwrap())
	}
	return http.NewResponseController(w)
}
