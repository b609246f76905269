// Package provider is the HTTP client of hosted models, such as embedders. Its errors repeat
// nothing that was sent and no prose that came back, since providers quote keys and inputs.
package provider

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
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

// Endpoint is one operation of a provider.
type Endpoint struct {
	// Service is what callers are told has failed.
	Service fault.Service
	URL     string
	// APIKey is sent as a bearer token, unless it is empty.
	APIKey string
}

// Join returns the URL of an operation, such as "/embeddings", from a base that may already end in it.
func Join(base, operation string) (string, error) {
	if !isPlainURL(base) {
		return "", errors.New("url must be like http://127.0.0.1:11434/v1, with no user, password, query or fragment")
	}
	root := strings.TrimSuffix(strings.TrimRight(base, "/"), operation)
	return root + operation, nil
}

func isPlainURL(text string) bool {
	u, err := url.Parse(text)
	if err != nil {
		return false
	}
	isHTTP := u.Scheme == "http" || u.Scheme == "https"
	return isHTTP && u.Hostname() != "" && u.User == nil && !strings.ContainsAny(text, "?#")
}

// Post sends request as JSON, and decodes a reply of at most maxReplyBytes. It tries again where
// that may help. The error is a [*fault.Error]: InvalidArgument if the input may be at fault,
// and RateLimited if waiting will mend it.
func (e Endpoint) Post(ctx context.Context, request, reply any, maxReplyBytes int64) error {
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	attempt := func() ([]byte, error) { return e.attempt(ctx, body, maxReplyBytes) }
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
	request.Header.Set("Content-Type", "application/json")
	if e.APIKey != "" {
		request.Header.Set("Authorization", "Bearer "+e.APIKey)
	}
	response, err := client.Do(request)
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
