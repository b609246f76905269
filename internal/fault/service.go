package fault

import (
	"strings"
	"time"
)

const outageRetryAfter = 2 * time.Second

// Service is something that calls depend on.
type Service struct {
	// Name starts a sentence for the caller.
	Name string
	// Label is its value in metrics.
	Label string
}

// The services that the product itself depends on.
var (
	ParseServer       = Service{"Parse Server", "parse_server"}
	MongoDB           = Service{"MongoDB", "mongodb"}
	LiveQuery         = Service{"LiveQuery", "livequery"}
	AtlasSearch       = Service{"Atlas Search", "atlas_search"}
	SearchIndex       = Service{"The search index", "search_index"}
	Embedder          = Service{"The embedder", "embedder"}
	EmbeddingProvider = Service{"The embedding provider", "embedding_provider"}
	Reranker          = Service{"The reranker", "reranker"}
	RateLimiter       = Service{"The rate limiter", "rate_limiter"}
	SessionStore      = Service{"The session store", "session_store"}
	FileHost          = Service{"The server that holds the file", "file_host"}
	Journal           = Service{"The journal of changes", "journal"}
	Authenticator     = Service{"The service that checks credentials", "service_that_checks_credentials"}
)

// Outage returns the [Unavailable] Error for when the service cannot be reached.
func (s Service) Outage(cause error) *Error {
	return &Error{
		Code:       Unavailable,
		Message:    s.Name + " cannot be reached. Try again shortly.",
		RetryAfter: outageRetryAfter,
		Service:    s.Name,
		Cause:      cause,
		label:      s.Label,
	}
}

// ServiceLabel returns the label of the service that failed, or "" if none did. A plugin gives only
// a name, so there "The billing API" becomes billing_api.
func ServiceLabel(failure *Error) string {
	if failure.label != "" {
		return failure.label
	}
	name := strings.TrimPrefix(strings.ToLower(failure.Service), "the ")
	return strings.ReplaceAll(name, " ", "_")
}
