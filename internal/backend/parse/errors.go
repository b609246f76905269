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
	codeInvalidSession = 209
)

const maxRefusalText = 300

var (
	errInternal = errors.New("parse server: HTTP 500; its own log has the cause")
	// errTurnedAway marks a refusal that came before Parse Server looked at the request.
	errTurnedAway = errors.New("nothing was run")
)

// errorCode is the private cause of a refusal that came with a Parse error code.
type errorCode int

func (c errorCode) Error() string { return "parse server: error " + strconv.Itoa(int(c)) }

// refusal translates a reply that is not a success.
func refusal(response *http.Response, as Credential) error {
	var body struct {
		Code  int    `json:"code"`
		Error string `json:"error"`
	}
	// Proxies answer in HTML, and then the status is all there is.
	_ = into(&body)(response.Body)
	status := response.StatusCode
	switch {
	case status == http.StatusTooManyRequests:
		err := fault.Errorf(fault.RateLimited, "Parse Server is limiting requests. Try again shortly.")
		seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
		err.RetryAfter, err.Cause = time.Duration(max(seconds, 1))*time.Second, errTurnedAway
		return err
	case status == http.StatusRequestEntityTooLarge:
		return &fault.Error{Code: fault.InvalidQuery, Message: "The request is too large for Parse Server. Split it.", Cause: errTurnedAway}
	case status == http.StatusInternalServerError:
		err := fault.ParseServer.Outage(errInternal)
		err.Message = "Parse Server failed on this request. Try again shortly, and with a simpler filter if it keeps failing."
		return err
	case status > http.StatusInternalServerError:
		return fault.ParseServer.Outage(fmt.Errorf("parse server: HTTP %d", status))
	case body.Code != 0:
		return &fault.Error{Code: fault.ParseError, Message: refusalText(body.Code, body.Error), Cause: errorCode(body.Code)}
	case status == http.StatusForbidden && as.Master:
		return misconfigured("parse server refused the master key: check app_id and master_key, and that Parse Server's masterKeyIps lists the address that Caddy connects from")
	case status == http.StatusForbidden:
		return misconfigured("parse server refused the app's keys: check app_id, and rest_api_key or client_key if the app has one")
	}
	return misconfigured(fmt.Sprintf("parse server: HTTP %d with no Parse error: check that server_url is the mount path, such as http://127.0.0.1:1337/parse", status))
}

func refusalText(code int, text string) string {
	switch {
	case code == codeInvalidSession:
		return "Your Parse session has ended. Sign in again."
	case strings.HasPrefix(text, "bad atom"):
		// Parse quotes the value, which came from a sub-query's rows and has not been redacted.
		text = "a sub-query selected a value that cannot be compared"
	case len(text) > maxRefusalText:
		text = strings.ToValidUTF8(text[:maxRefusalText], "") + "…"
	}
	return fmt.Sprintf("Parse Server refused the request (code %d): %s", code, text)
}

func misconfigured(cause string) error {
	err := fault.ParseServer.Outage(fmt.Errorf("%s (%w)", cause, errTurnedAway))
	err.Message = "This server is not set up correctly for its Parse app. Your credentials are not the cause; the operator's log says what is."
	return err
}
