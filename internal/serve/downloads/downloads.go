// Package downloads makes the links that export_data gives out, and serves the files behind them. A link
// holds a sealed call, which runs when its owner fetches it, through the same gates as any other.
//
// It decides whose link it is. It must not decide which rows they get, store anything, or import Caddy.
package downloads

import (
	"errors"
	"log/slog"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/admit"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/mcp"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/oauth"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/pages"
)

// Server serves one endpoint's downloads. All its fields are required.
type Server struct {
	MaxRows int
	// Wire authenticates headers, and shares out the server.
	Wire *mcp.Server
	// Pages seals links and signs people in, and Admitter then finds their agents.
	Pages    *oauth.Server
	Admitter *admit.Admitter
	// AddressOf returns the endpoint's URL as a request's sender knows it.
	AddressOf func(*http.Request) string
	// VisitOf returns a request as Pages takes it.
	VisitOf func(*http.Request) oauth.Request
	// IsInForce is false once a reload has changed or removed the endpoint.
	IsInForce func() bool
	Now       func() time.Time
	Logger    *slog.Logger
}

// A refusal is an error with the status that it is sent under.
type refusal struct {
	status  int
	message string
}

func (r refusal) Error() string { return r.message }

// The first two do not tell a link that is someone else's from one that never was.
var (
	errNoCredential = refusal{http.StatusUnauthorized, "This link works only for whoever asked for it. " +
		`Send the credential that their client uses, for instance as "Authorization: Bearer <token>".`}
	errNotOwner = refusal{http.StatusNotFound, "There is no such download for you. " +
		"The link is someone else's, or was not copied whole. Ask your assistant for a new one."}
	errExpired = refusal{http.StatusGone, "This link has expired. Ask your assistant for a new one."}
)

func errReplaced() error {
	return fault.Errorf(fault.Unavailable, "The server's configuration has changed. Fetch the link again.")
}

// IsLink reports whether a request for the endpoint's path is for a download.
func IsLink(r *http.Request) bool {
	isRead := r.Method == http.MethodGet || r.Method == http.MethodHead
	return isRead && strings.Contains(r.URL.RawQuery, oauth.DownloadParam) && r.URL.Query().Has(oauth.DownloadParam)
}

// ServeHTTP answers a request for which [IsLink] is true.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("X-Robots-Tag", "noindex")
	s.Wire.ShareWithOrigin(w, r)
	if err := s.serve(w, r); err != nil {
		s.refuse(w, r, err)
	}
}

// serve returns an error only while it has written nothing.
func (s *Server) serve(w http.ResponseWriter, r *http.Request) error {
	if !s.IsInForce() {
		return errReplaced()
	}
	sealed := r.URL.Query().Get(oauth.DownloadParam)
	l, err := s.open(sealed)
	if err != nil {
		return err
	}
	owner, err := s.findOwner(r, l)
	if errors.Is(err, errNoCredential) {
		return s.askToSignIn(w, r, sealed)
	}
	if err != nil {
		s.Wire.RefuseUnknown(r, err)
		return err
	}
	if l.hasExpired(s.Now()) {
		return errExpired
	}
	if r.Method == http.MethodHead {
		s.describeFile(w.Header(), l)
		return nil
	}
	return s.sendFile(w, r, l, owner)
}

func (s *Server) askToSignIn(w http.ResponseWriter, r *http.Request, sealed string) error {
	w.Header().Set("WWW-Authenticate", `Bearer realm="parse_mcp"`)
	if !s.takesVisit(r) || r.Method == http.MethodHead || len(sealed) > maxSealedLength {
		return errNoCredential
	}
	asked, err := s.Pages.SignInToDownload(w, s.VisitOf(r), sealed)
	if err == nil && !asked {
		return errNoCredential
	}
	return err
}

// takesVisit is false for a request with a credential, which alone says who is asking.
func (s *Server) takesVisit(r *http.Request) bool {
	_, hasNone := admit.NoCredentialIn(r)
	return hasNone && s.Pages.TakesVisits(s.VisitOf(r))
}

func (s *Server) refuse(w http.ResponseWriter, r *http.Request, err error) {
	refused, ok := errors.AsType[refusal](err)
	if !ok {
		failure := fault.AsError(err)
		refused = refusal{statusOf(failure), failure.Message}
		if failure.RetryAfter > 0 {
			w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(failure.RetryAfter.Seconds()))))
		}
		if _, wasLogged := errors.AsType[*fault.Error](err); !wasLogged && r.Context().Err() == nil {
			s.Logger.ErrorContext(r.Context(), "a download failed", "cause", err.Error())
		}
	}
	// A small file may have failed after its length was known.
	w.Header().Del("Content-Length")
	notice := pages.Notice{Title: "The download did not start", Text: refused.message}
	wasShown := s.Pages.Tell(w, s.VisitOf(r), refused.status, notice)
	if !wasShown {
		http.Error(w, refused.message, refused.status)
	}
}

func statusOf(failure *fault.Error) int {
	switch failure.Code {
	case fault.RateLimited:
		return http.StatusTooManyRequests
	case fault.Unavailable, fault.Timeout, fault.Cancelled:
		return http.StatusServiceUnavailable
	case fault.AccessDenied, fault.PermissionDenied, fault.ToolFiltered, fault.SecurityBlocked:
		return http.StatusForbidden
	case fault.InternalError:
		return http.StatusInternalServerError
	}
	return http.StatusUnprocessableEntity
}
