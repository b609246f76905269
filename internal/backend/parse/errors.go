package parse

import (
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
	codeObjectNotFound = 101
	codeForbidden      = 119
	codeInvalidSession = 209
)

const maxRefusalText = 300

var (
	errInternal = errors.New("parse server: HTTP 500; its own log has the cause")
	// errTurnedAway marks a refusal that came before Parse Server looked at the request.
	errTurnedAway = errors.New("nothing was run")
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

// failure translates a reply that is not a success.
func failure(response *http.Response, as Credential) error {
	var body struct {
		Code  int    `json:"code"`
		Error string `json:"error"`
	}
	// Proxies answer in HTML, and then the status is all there is.
	_ = into(&body)(response.Body)
	status := response.StatusCode
	switch {
	case status == http.StatusTooManyRequests:
		return rateLimited(response.Header)
	case status == http.StatusRequestEntityTooLarge:
		err := fault.Errorf(fault.InvalidQuery, "The request is too large for Parse Server. Split it.")
		err.Cause = errTurnedAway
		return err
	case status == http.StatusInternalServerError:
		err := fault.ParseServer.Outage(errInternal)
		err.Message = "Parse Server failed on this request. " +
			"Try again shortly, and with a simpler filter if it keeps failing."
		return err
	case status > http.StatusInternalServerError:
		return fault.ParseServer.Outage(fmt.Errorf("parse server: HTTP %d", status))
	case body.Code != 0:
		return refused(body.Code, body.Error)
	case status == http.StatusForbidden && as.Master:
		return misconfigured("parse server refused the master key: check app_id and master_key, " +
			"and that Parse Server's masterKeyIps lists the address that Caddy connects from")
	case status == http.StatusForbidden:
		return misconfigured("parse server refused the app's keys: check app_id, " +
			"and " + clientKeyOptions + " if the app has one")
	}
	return misconfigured(fmt.Sprintf(
		"parse server: HTTP %d with no Parse error: check that server_url is the mount path, such as %s",
		status, exampleURL))
}

func rateLimited(header http.Header) error {
	seconds, _ := strconv.Atoi(header.Get("Retry-After"))
	err := fault.Errorf(fault.RateLimited, "Parse Server is limiting requests. Try again shortly.")
	err.RetryAfter = time.Duration(max(seconds, 1)) * time.Second
	err.Cause = errTurnedAway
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

func misconfigured(cause string) error {
	err := fault.ParseServer.Outage(fmt.Errorf("%s (%w)", cause, errTurnedAway))
	err.Message = "This server is not set up correctly for its Parse app. " +
		"Your credentials are not the cause; the operator's log says what is."
	return err
}
