package oauth

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/pages"
)

const (
	maxBodySize    = 32 << 10
	bodyTimeout    = 15 * time.Second
	requestTimeout = 20 * time.Second

	outageRetryAfter = 2 * time.Second
)

// An errorCode is one of OAuth's.
type errorCode string

const (
	accessDenied            errorCode = "access_denied"
	invalidClient           errorCode = "invalid_client"
	invalidClientMetadata   errorCode = "invalid_client_metadata"
	invalidGrant            errorCode = "invalid_grant"
	invalidRedirect         errorCode = "invalid_redirect_uri"
	invalidRequest          errorCode = "invalid_request"
	invalidTarget           errorCode = "invalid_target"
	unavailable             errorCode = "temporarily_unavailable"
	unsupportedGrantType    errorCode = "unsupported_grant_type"
	unsupportedResponseType errorCode = "unsupported_response_type"
)

// A route is for programs, which get JSON, or for people, who get a page. Its handler returns an
// error only while it has written nothing.
type route struct {
	isPage    bool
	get, post handler
}

type handler func(*Server, http.ResponseWriter, Request) error

func (r route) methods() string {
	switch {
	case r.post == nil:
		return http.MethodGet
	case r.get == nil:
		return http.MethodPost
	}
	return http.MethodGet + ", " + http.MethodPost
}

func (r route) handlerOf(method string) handler {
	switch method {
	case http.MethodGet:
		return r.get
	case http.MethodPost:
		return r.post
	}
	return nil
}

// A refusal is an error that the sender may be told.
type refusal struct {
	Code    errorCode `json:"error"`
	Message string    `json:"error_description"`

	status     int
	retryAfter time.Duration
	// back, if set, reports the refusal to the client, should the person choose to go there.
	back string
	// next, if set, is where the person can start again.
	next *pages.Next
}

func (e *refusal) Error() string { return e.Message }

func refuse(code errorCode, format string, args ...any) *refusal {
	return &refusal{Code: code, Message: fmt.Sprintf(format, args...), status: http.StatusBadRequest}
}

// forbid refuses a form that is well formed, but from the wrong sender.
func forbid(message string) *refusal {
	return refuse(invalidRequest, "%s", message).with(http.StatusForbidden)
}

func (e *refusal) with(status int) *refusal {
	e.status = status
	return e
}

// Serve answers a request for a path that the Server [Server.Serves].
func (s *Server) Serve(w http.ResponseWriter, r Request) {
	route := s.routes[r.URL.Path]
	header := w.Header()
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	if !route.isPage {
		// No route for programs looks at a cookie, so any page may call them.
		header.Set("Access-Control-Allow-Origin", "*")
		if r.Method == http.MethodOptions {
			header.Set("Access-Control-Allow-Methods", route.methods())
			header.Set("Access-Control-Allow-Headers", "*, Authorization")
			w.WriteHeader(http.StatusNoContent)
			return
		}
	}
	err := s.run(route, w, r)
	if err == nil {
		return
	}
	refused := s.explain(r, err)
	if refused.retryAfter > 0 {
		header.Set("Retry-After", strconv.Itoa(int(math.Ceil(refused.retryAfter.Seconds()))))
	}
	if route.isPage {
		s.show(w, r, refused.status, refusalPage(refused))
		return
	}
	writeJSON(w, refused.status, refused)
}

func (s *Server) run(route route, w http.ResponseWriter, r Request) error {
	handle := route.handlerOf(r.Method)
	if handle == nil {
		w.Header().Set("Allow", route.methods())
		return refuse(invalidRequest, "This address takes only %s requests.", route.methods()).
			with(http.StatusMethodNotAllowed)
	}
	if r.Endpoint == "" {
		return refuse(invalidRequest, "This server does not know itself by this host name. "+
			"The operator can name the host in the site block, or set public_url.").
			with(http.StatusMisdirectedRequest)
	}
	// Hanging up must not leave a guess uncounted or a grant half made.
	ctx, cancel := context.WithTimeout(outlastSender(r.Context()), requestTimeout)
	defer cancel()
	r.Request = r.WithContext(ctx)
	if r.Method == http.MethodPost {
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(bodyTimeout)) // not every writer has one
		endBody := s.beginTransfer(w, r)
		defer endBody()
		r.Body = endingBody{http.MaxBytesReader(w, r.Body, maxBodySize), endBody}
	}
	keyed, err := s.withSealer()
	if err != nil {
		return err
	}
	err = handle(keyed, w, r)
	if err != nil && route.isPage && r.Method == http.MethodPost && isBrowser(r) {
		return keyed.take(w, r, s.refusalStep(r, err))
	}
	return err
}

// explain logs what the sender is not told.
func (s *Server) explain(r Request, err error) *refusal {
	if refused, ok := errors.AsType[*refusal](err); ok {
		return refused
	}
	if refused := s.refuseForLoad(r, err); refused != nil {
		return refused
	}
	s.config.Logger.ErrorContext(r.Context(), "a sign-in request failed", "path", r.URL.Path,
		"cause", fault.Cause(err).Error())
	return &refusal{
		Code:       unavailable,
		Message:    "A service that sign-in needs cannot be reached. Try again shortly.",
		status:     http.StatusServiceUnavailable,
		retryAfter: outageRetryAfter,
	}
}

// readForm returns the fields of a POST's body. Those in its URL do not count: logs keep them.
func readForm(r Request) (url.Values, error) {
	err := r.ParseForm()
	if err != nil || len(r.PostForm) == 0 {
		return nil, refuse(invalidRequest, "Send a form of at most %d KiB, as application/x-www-form-urlencoded.",
			maxBodySize>>10)
	}
	return r.PostForm, checkUnrepeated(r.PostForm)
}

func checkUnrepeated(params url.Values) error {
	for name, values := range params {
		if len(values) > 1 && name != "resource" { // RFC 8707 lets that one repeat
			return refuse(invalidRequest, "The parameter %s is given twice.", names.Quote(name))
		}
	}
	return nil
}

func writeJSON(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // the client has gone
}
