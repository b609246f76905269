package provider

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

const (
	defaultPause = 10 * time.Second
	maxPause     = 24 * time.Hour
	// statusInvalidToken is Cohere's own.
	statusInvalidToken = 498
)

// Providers tell these cases apart only in prose.
var (
	// tooLongPattern is how llama.cpp and Ollama refuse a long input, with a 500.
	tooLongPattern = regexp.MustCompile(`too large to process|exceeds the (maximum )?context length`)
	// tooLargePattern is how OpenAI refuses a request of more tokens than a minute allows.
	tooLargePattern = regexp.MustCompile(`(?i)request too large|tokens must be reduced`)
	countsPattern   = regexp.MustCompile(`Limit:? (\d+), (?:Used:? \d+, )?Requested:? (\d+)`)
	tokensPattern   = regexp.MustCompile(`(?i)token|\bTPM\b`)
	// monthlyPattern is how Cohere refuses a trial key that is used up, with a 429.
	monthlyPattern = regexp.MustCompile(`API calls / month`)
)

// refusal explains a reply other than 200, and tells backoff whether and when to try again.
func (e Endpoint) refusal(response *http.Response, body []byte) error {
	status := response.StatusCode
	faulty := func(advice string) error {
		return backoff.Permanent(e.Faulty(fmt.Sprintf("status %d: %s", status, advice)))
	}
	switch {
	case status == http.StatusUnauthorized, status == http.StatusForbidden, status == statusInvalidToken:
		return faulty("the provider does not accept api_key")
	case status == http.StatusPaymentRequired, isOutOfCredit(body):
		return faulty("the account has no credit left")
	case blamesInput(status, body):
		return backoff.Permanent(&fault.Error{
			Code:    fault.InvalidArgument,
			Message: e.Service.Name + " refused the text. It may be too long.",
			Cause: fmt.Errorf("%s: status %d: the text is too long, or else the model or its settings are wrong",
				e.URL, status),
		})
	case status == http.StatusTooManyRequests:
		return e.throttled(response.Header, body)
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
		return tooLongPattern.Match(body)
	}
	return false
}

func isOutOfCredit(body []byte) bool {
	const reason = "insufficient_quota"
	failure := gjson.GetBytes(body, "error")
	return failure.Get("type").Str == reason || failure.Get("code").Str == reason || monthlyPattern.Match(body)
}

func isTemporary(status int) bool {
	return status == http.StatusRequestTimeout || status == http.StatusConflict ||
		status >= http.StatusInternalServerError
}

func (e Endpoint) throttled(header http.Header, body []byte) error {
	throttle := &Throttle{
		Pause:       max(requestedPause(header), 0),
		OnTokens:    tokensPattern.Match(body),
		description: e.URL + ": status 429 Too Many Requests",
	}
	throttle.TooLarge, throttle.Fits = judgeSize(body)
	if throttle.TooLarge {
		throttle.description += ": the request has more tokens than the account allows in a minute"
	}
	failure := e.Service.Outage(throttle)
	failure.Code = fault.RateLimited
	failure.RetryAfter = cmp.Or(throttle.Pause, defaultPause)
	failure.Message = e.Service.Name + " is limiting this server's requests. Try again shortly."
	return failure
}

// judgeSize trusts the figures over the words, which OpenAI also uses when others have spent the limit.
func judgeSize(body []byte) (tooLarge, fits bool) {
	counts := countsPattern.FindSubmatch(body)
	if counts == nil {
		return tooLargePattern.Match(body), false
	}
	// A number that is too long comes out as the largest.
	limit, _ := strconv.Atoi(string(counts[1]))
	requested, _ := strconv.Atoi(string(counts[2]))
	return requested > limit && tokensPattern.Match(body), requested <= limit
}

func (e Endpoint) busy(response *http.Response) error {
	status := response.StatusCode
	failure := e.Service.Outage(fmt.Errorf("%s: status %d %s", e.URL, status, http.StatusText(status)))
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
