package mcp

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

const (
	codeParse              = -32700
	codeInvalidRequest     = -32600
	codeUnknownMethod      = -32601
	codeInvalidParams      = -32602
	codeInternal           = -32603
	codeTryLater           = -32000
	codeUnauthorized       = -32001
	codeHeaderMismatch     = -32020
	codeUnsupportedVersion = -32022

	busyRetryAfter = time.Second
)

// An rpcError is a JSON-RPC error object. Its status and retryAfter apply when it refuses a
// whole HTTP request; the error of a method that ran follows [exchange.methodStatus].
type rpcError struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
	Data    any    `json:"data,omitempty"`

	status     int
	retryAfter time.Duration
}

func (e *rpcError) Error() string { return e.Message }

func errorf(status, code int, format string, args ...any) *rpcError {
	return &rpcError{status: status, Code: code, Message: fmt.Sprintf(format, args...)}
}

func refusal(status int, format string, args ...any) *rpcError {
	return errorf(status, codeInvalidRequest, format, args...)
}

func invalidParams(format string, args ...any) *rpcError {
	return errorf(http.StatusBadRequest, codeInvalidParams, format, args...)
}

func unknownMethod(method string) *rpcError {
	return errorf(http.StatusNotFound, codeUnknownMethod, "Method %s is not available.", names.Quote(method))
}

func busy(message string) *rpcError {
	return &rpcError{
		Code:       codeTryLater,
		Message:    message,
		status:     http.StatusServiceUnavailable,
		retryAfter: busyRetryAfter,
	}
}

func tooManyCalls() *rpcError {
	return busy("The server is at max_concurrent_calls. Try again shortly.")
}

var errStore = errors.New("the session store failed")

func storeOutage(cause error) error { return fmt.Errorf("%w: %w", errStore, cause) }

type failureData struct {
	Code       fault.Code     `json:"error_code"`
	RetryAfter float64        `json:"retry_after,omitempty"`
	Details    *fault.Details `json:"details,omitempty"`
}

// fromFailure renders an agent's error where there is no tool result to carry it.
func fromFailure(failure *fault.Error) *rpcError {
	e := &rpcError{
		Message:    failure.Message,
		Data:       failureData{Code: failure.Code, RetryAfter: seconds(failure.RetryAfter), Details: failure.Details},
		retryAfter: failure.RetryAfter,
	}
	switch failure.Code {
	case fault.RateLimited:
		e.status, e.Code = http.StatusTooManyRequests, codeTryLater
	case fault.Unavailable:
		e.status, e.Code = http.StatusServiceUnavailable, codeTryLater
	case fault.InvalidArgument, fault.InvalidQuery, fault.PointerShapeMismatch, fault.SecurityBlocked,
		fault.AccessDenied, fault.PermissionDenied, fault.ToolFiltered:
		e.status, e.Code = http.StatusBadRequest, codeInvalidParams
	default:
		e.status, e.Code = http.StatusInternalServerError, codeInternal
	}
	return e
}

// seconds rounds up to a millisecond, so that waiting that long is enough.
func seconds(d time.Duration) float64 {
	return float64((d + time.Millisecond - 1).Milliseconds()) / 1000
}
