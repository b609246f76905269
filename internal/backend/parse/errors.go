package parse

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

// The error codes of Parse Server that we act on.
const (
	codeRateLimited    = 100
	codeObjectNotFound = 101
	codeInvalidJSON    = 107
	codeForbidden      = 119
	codeInvalidSession = 209
)

const maxRefusalText = 300

var (
	errInternal = errors.New("parse server: HTTP 500; its own log has the cause")
	// errNoCode marks an answer that may be a refusal which has lost its code.
	errNoCode      = errors.New("no Parse error came with it")
	errRateLimited = errors.New("parse server: HTTP 429; if its rateLimit counts all users as one, " +
		"set its trustProxy to the address that Caddy connects from")
)

// Refusal is the private cause of an error that came with a Parse error code.
type Refusal struct {
	Code int
	// Text is Parse Server's own, or a trigger's. It may quote a caller's values, so Error leaves it out.
	Text string
}

func (r *Refusal) Error() string { return "parse server: error " + strconv.Itoa(r.Code) }

func isRefusal(err error) bool {
	_, ok := errors.AsType[*Refusal](err)
	return ok
}

func hasCode(err error, code int) bool {
	refused, ok := errors.AsType[*Refusal](err)
	return ok && refused.Code == code
}

// errorReply is an answer that is not a success.
type errorReply struct {
	status int
	header http.Header
	code   int
	// text is Parse Server's, a trigger's or a proxy's. A trigger may throw what is no text.
	text    string
	hasText bool
}

func readErrorReply(response *http.Response) errorReply {
	var body struct {
		Code  int             `json:"code"`
		Error json.RawMessage `json:"error"`
	}
	// Proxies answer in HTML, and then the status is all there is.
	_ = into(&body)(response.Body)
	reply := errorReply{status: response.StatusCode, header: response.Header, code: body.Code}
	reply.hasText = body.Error != nil
	_ = json.Unmarshal(body.Error, &reply.text)
	return reply
}

// provesRefusal reports whether the answer is one with which Parse Server itself turns a request
// down. A proxy may send any status after it has passed the request on.
func (r errorReply) provesRefusal() bool {
	switch r.status {
	case http.StatusBadRequest, http.StatusNotFound:
		return r.code != 0 && r.hasText
	case http.StatusForbidden:
		return r.code == 0 && (strings.HasPrefix(r.text, "unauthorized") || r.text == "Permission denied")
	case http.StatusRequestEntityTooLarge:
		return r.text == "request entity too large"
	case http.StatusTooManyRequests:
		return r.code == codeRateLimited
	}
	return false
}

// hidesError reports whether Parse Server has left a refusal to an Express error handler. The
// header is on all that it serves.
func (r errorReply) hidesError() bool {
	isParse := strings.Contains(r.header.Get("Access-Control-Expose-Headers"), "X-Parse-")
	isOwnAnswer := r.status == http.StatusForbidden || r.status == http.StatusNotFound
	return isParse && r.code == 0 && r.status >= http.StatusBadRequest && !isOwnAnswer
}

// failure translates the answer.
func (r errorReply) failure(as Credential) error {
	switch {
	case r.status == http.StatusTooManyRequests:
		return rateLimited(r.header)
	case r.status == http.StatusRequestEntityTooLarge:
		return fault.Errorf(fault.InvalidQuery, "The request is too large for Parse Server. Split it.")
	case r.status == http.StatusInternalServerError:
		err := fault.ParseServer.Outage(errInternal)
		err.Message = "Parse Server failed on this request. " +
			"Try again shortly, and with a simpler filter if it keeps failing."
		if r.hidesError() {
			err.Cause = fmt.Errorf("%w, and %w: turn off its enableExpressErrorHandler", errInternal, errNoCode)
		}
		return err
	case r.status > http.StatusInternalServerError, r.status == http.StatusRequestTimeout:
		return fault.ParseServer.Outage(fmt.Errorf("parse server: HTTP %d", r.status))
	case r.code != 0:
		return refused(r.code, r.text)
	case r.status == http.StatusForbidden && as.Master:
		return misconfigured(errors.New("parse server refused the master key: check app_id and master_key, " +
			"and that Parse Server's masterKeyIps lists the address that Caddy connects from"))
	case r.status == http.StatusForbidden:
		return misconfigured(errors.New("parse server refused the app's keys: check app_id, " +
			"and " + OptionNames.clientKeys() + " if the app has one"))
	case r.hidesError():
		return misconfigured(fmt.Errorf("parse server: HTTP %d, and %w: turn off its enableExpressErrorHandler",
			r.status, errNoCode))
	}
	return misconfigured(fmt.Errorf(
		"parse server: HTTP %d with no Parse error: check that server_url is the mount path, such as %s",
		r.status, exampleURL))
}

func rateLimited(header http.Header) error {
	seconds, _ := strconv.Atoi(header.Get("Retry-After"))
	err := fault.Errorf(fault.RateLimited, "Parse Server is limiting requests. Try again shortly.")
	err.RetryAfter = time.Duration(max(seconds, 1)) * time.Second
	err.Cause = errRateLimited
	return err
}

func refused(code int, text string) error {
	switch {
	case strings.HasPrefix(text, "bad atom"):
		// Parse quotes the value, which came from a sub-query's rows and has not been redacted.
		text = "a sub-query selected a value that cannot be compared"
	case len(text) > maxRefusalText:
		text = strings.ToValidUTF8(text[:maxRefusalText], "") + "…"
	}
	err := fault.Errorf(fault.ParseError, "Parse Server refused the request (code %d): %s", code, text)
	if code == codeInvalidSession {
		err.Message = "Your Parse session has ended. Sign in again."
	}
	err.Cause = &Refusal{Code: code, Text: text}
	return err
}

// setupError is the cause of an outage that will not pass by itself.
type setupError struct{ error }

func (e setupError) Unwrap() error { return e.error }

// IsDown reports whether an error means that Parse Server gave no answer of its own.
func IsDown(err error) bool {
	if err == nil {
		return false
	}
	_, isSetup := errors.AsType[setupError](err)
	return fault.AsError(err).Code == fault.Unavailable && !isSetup && !isRefusal(err)
}

func misconfigured(cause error) error {
	err := fault.ParseServer.Outage(setupError{cause})
	err.Message = "This server is not set up correctly for its Parse app. " +
		"Your credentials are not the cause; the operator's log says what is."
	return err
}
