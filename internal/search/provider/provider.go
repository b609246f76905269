// Package provider is the HTTP client of hosted models, such as embedders. Its errors repeat
// nothing that was sent and no prose that came back, since providers quote keys and inputs.
package provider

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

const (
	dialTimeout    = 5 * time.Second
	attemptTimeout = 30 * time.Second
	idleTimeout    = 60 * time.Second
	maxIdleConns   = 16
	maxRetries     = 3
	// maxRetryTime bounds a call's retries. A provider that wants a longer pause gets it from the caller.
	maxRetryTime  = 90 * time.Second
	maxErrorBytes = 16 << 10
	// Where a rate limit names no pause, the retries come after 1, 3 and 9 seconds.
	firstLimitPause  = time.Second
	limitPauseGrowth = 3
)

var client = &http.Client{
	Timeout: attemptTimeout,
	Transport: &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: dialTimeout}).DialContext,
		TLSHandshakeTimeout: dialTimeout,
		ForceAttemptHTTP2:   true,
		IdleConnTimeout:     idleTimeout,
		MaxIdleConnsPerHost: maxIdleConns,
	},
	// A redirect would carry the text past allowed_llm_endpoints.
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// A Shrinker is a request that can do with less text.
type Shrinker interface {
	// Shrink reports false if the request is as small as it can be.
	Shrink() bool
}

// Post sends request as JSON, and decodes a reply of at most maxReplyBytes. It tries again where
// that may help, and with less where the request is a [Shrinker]. The error is a [*fault.Error]:
// InvalidArgument if the input may be at fault, and RateLimited, with a [Throttle], at a rate limit.
func (e Endpoint) Post(ctx context.Context, request, reply any, maxReplyBytes int64) error {
	pause := firstLimitPause
	attempt := func() ([]byte, error) {
		answer, err := e.attemptShrinking(ctx, request, maxReplyBytes)
		throttle := ThrottleOf(err)
		switch {
		case throttle == nil:
			return answer, err
		case throttle.TooLarge, !waitsOutLimits(ctx):
			return nil, backoff.Permanent(err)
		case throttle.OnTokens:
			shrink(request)
		}
		retry := &backoff.RetryAfterError{Duration: cmp.Or(throttle.Pause, pause)}
		pause *= limitPauseGrowth
		return nil, errors.Join(err, retry)
	}
	answer, err := backoff.Retry(ctx, attempt,
		backoff.WithMaxTries(1+maxRetries), backoff.WithMaxElapsedTime(retryTime(ctx)))
	if ctx.Err() != nil {
		return fault.AsError(ctx.Err())
	}
	if err != nil {
		return fault.AsError(err)
	}
	if err := json.Unmarshal(answer, reply); err != nil {
		return e.Faulty("the reply is not the JSON that this kind of provider sends: check url")
	}
	return nil
}

func (e Endpoint) attemptShrinking(ctx context.Context, request any, maxReplyBytes int64) ([]byte, error) {
	for {
		body, err := json.Marshal(request)
		if err != nil {
			return nil, backoff.Permanent(err)
		}
		answer, err := e.attempt(ctx, body, maxReplyBytes)
		if !RefusesSize(err) {
			return answer, err
		}
		if shrunk := shrink(request); !shrunk {
			return nil, err
		}
	}
}

func shrink(request any) bool {
	shrinker, ok := request.(Shrinker)
	if !ok {
		return false
	}
	return shrinker.Shrink()
}

// retryTime is never zero, which backoff takes for no limit.
func retryTime(ctx context.Context) time.Duration {
	deadline, ok := ctx.Deadline()
	if !ok {
		return maxRetryTime
	}
	left := min(time.Until(deadline), maxRetryTime)
	return max(left, time.Nanosecond)
}

func (e Endpoint) attempt(ctx context.Context, body []byte, maxReplyBytes int64) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, e.URL, bytes.NewReader(body))
	if err != nil {
		return nil, backoff.Permanent(err)
	}
	request.URL.RawQuery = e.query
	request.Header = e.header.Clone()
	response, err := client.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		failed.URL = e.URL // without the query
	}
	if err != nil {
		return nil, e.Service.Outage(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		// The status is enough if the body breaks off.
		explanation, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBytes))
		return nil, e.refusal(response, explanation)
	}
	answer, err := io.ReadAll(io.LimitReader(response.Body, maxReplyBytes+1))
	switch {
	case err != nil:
		return nil, e.Service.Outage(fmt.Errorf("%s: %w", e.URL, err))
	case int64(len(answer)) > maxReplyBytes:
		cause := fmt.Sprintf("the reply is longer than the %d bytes that this request could need", maxReplyBytes)
		return nil, backoff.Permanent(e.Faulty(cause))
	}
	return answer, nil
}

// Faulty returns the error for a cause that only the operator can mend.
func (e Endpoint) Faulty(cause string) *fault.Error {
	failure := e.Service.Outage(errors.New(e.URL + ": " + cause))
	failure.Message = e.Service.Name + " is not set up correctly. " +
		"Your request is not the cause; the operator's log says what is."
	failure.RetryAfter = 0
	return failure
}
