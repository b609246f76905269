package provider

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

const (
	defaultPause = 10 * time.Second
	maxPause     = 24 * time.Hour
)

// refusal explains a reply other than 200, and tells backoff whether and when to try again.
func (e Endpoint) refusal(response *http.Response, body []byte) error {
	status := response.StatusCode
	faulty := func(advice string) error {
		return backoff.Permanent(e.Faulty(fmt.Sprintf("status %d: %s", status, advice)))
	}
	switch {
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return faulty("the provider does not accept api_key")
	case status == http.StatusPaymentRequired, gjson.GetBytes(body, "error.type").Str == "insufficient_quota":
		return faulty("the account has no credit left")
	case blamesInput(status, body):
		return backoff.Permanent(&fault.Error{
			Code:    fault.InvalidArgument,
			Message: e.Service.Name + " refused the text. It may be too long.",
			Cause: fmt.Errorf("%s: status %d: the text is too long, or else the model or its settings are wrong",
				e.URL, status),
		})
	case isTemporary(status):
		return e.busy(response)
	case status < http.StatusBadRequest:
		return faulty("redirects are not followed: set url to the final address")
	}
	return faulty("check url, which usually ends in a version such as /v1, and model")
}

func blamesInput(status int, body []byte) bool {
	switch status {
	case http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity:
		return true
	case http.StatusInternalServerError:
		// This is how llama.cpp refuses a long input.
		return bytes.Contains(body, []byte("too large to process"))
	}
	return false
}

func isTemporary(status int) bool {
	switch status {
	case http.StatusRequestTimeout, http.StatusConflict, http.StatusTooManyRequests:
		return true
	}
	return status >= http.StatusInternalServerError
}

func (e Endpoint) busy(response *http.Response) error {
	status := response.StatusCode
	failure := e.Service.Outage(fmt.Errorf("%s: status %d %s", e.URL, status, http.StatusText(status)))
	if status == http.StatusTooManyRequests {
		failure.Code = fault.RateLimited
		failure.RetryAfter = defaultPause
		failure.Message = e.Service.Name + " is limiting this server's requests. Try again shortly."
	}
	pause := requestedPause(response.Header)
	if pause <= 0 {
		return failure
	}
	failure.RetryAfter = pause
	return errors.Join(failure, &backoff.RetryAfterError{Duration: pause})
}

// requestedPause is zero or less if the provider names none.
func requestedPause(header http.Header) time.Duration {
	if date, err := http.ParseTime(header.Get("Retry-After")); err == nil {
		return min(time.Until(date), maxPause)
	}
	if pause := parsePause(header.Get("Retry-After-Ms"), time.Millisecond); pause > 0 {
		return pause
	}
	return parsePause(header.Get("Retry-After"), time.Second)
}

// parsePause returns zero for anything but a positive number.
func parsePause(text string, unit time.Duration) time.Duration {
	n, err := strconv.ParseFloat(text, 64)
	if err == nil && n > 0 {
		return time.Duration(min(n*float64(unit), float64(maxPause)))
	}
	return 0
}
