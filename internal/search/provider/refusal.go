package provider

import (
	"bytes"
	"cmp"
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
	case status == http.StatusBadRequest, status == http.StatusRequestEntityTooLarge, status == http.StatusUnprocessableEntity,
		// This is how llama.cpp refuses a long input.
		status == http.StatusInternalServerError && bytes.Contains(body, []byte("too large to process")):
		return backoff.Permanent(&fault.Error{
			Code:    fault.InvalidArgument,
			Message: e.Service.Name + " refused the text. It may be too long.",
			Cause:   fmt.Errorf("%s: status %d: the text is too long, or else the model or its settings are wrong", e.URL, status),
		})
	case status == http.StatusRequestTimeout, status == http.StatusConflict, status == http.StatusTooManyRequests, status >= http.StatusInternalServerError:
		return e.busy(response)
	case status < http.StatusBadRequest:
		return faulty("redirects are not followed: set url to the final address")
	}
	return faulty("check url, which usually ends in a version such as /v1, and model")
}

func (e Endpoint) busy(response *http.Response) error {
	failure := e.Service.Outage(fmt.Errorf("%s: status %d %s", e.URL, response.StatusCode, http.StatusText(response.StatusCode)))
	if response.StatusCode == http.StatusTooManyRequests {
		failure.Code, failure.RetryAfter = fault.RateLimited, defaultPause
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
	in := func(name string, unit time.Duration) time.Duration {
		if n, err := strconv.ParseFloat(header.Get(name), 64); err == nil && n > 0 {
			return time.Duration(min(n*float64(unit), float64(maxPause)))
		}
		return 0
	}
	if date, err := http.ParseTime(header.Get("Retry-After")); err == nil {
		return min(time.Until(date), maxPause)
	}
	return cmp.Or(in("Retry-After-Ms", time.Millisecond), in("Retry-After", time.Second))
}
