package mcp

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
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
	limit      fault.Limit // set if it is a refusal for load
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

// at marks the error as a refusal for load.
func (e *rpcError) at(limit fault.Limit) *rpcError {
	e.limit = limit
	return e
}

var errStore = errors.New("the session store failed")

func storeOutage(cause error) error { return fmt.Errorf("%w: %w", errStore, cause) }

type failureData struct {
	Code       fault.Code     `json:"error_code"`
	RetryAfter float64        `json:"retry_after,omitempty"`
	Details    *fault.Details `json:"details,omitempty"`
}

// nodeLimits are those that another node may have room under, which is what 503 tells a load balancer.
var nodeLimits = []fault.Limit{fault.LimitCalls, fault.LimitMemory, fault.LimitStreams}

// fromFailure renders an agent's error where there is no tool result to carry it.
func fromFailure(failure *fault.Error) *rpcError {
	e := &rpcError{
		Message:    failure.Message,
		Data:       failureData{Code: failure.Code, RetryAfter: seconds(failure.RetryAfter), Details: failure.Details},
		retryAfter: failure.RetryAfter,
		limit:      fault.LimitOf(failure),
	}
	switch failure.Code {
	case fault.RateLimited:
		e.status, e.Code = http.StatusTooManyRequests, codeTryLater
		if slices.Contains(nodeLimits, e.limit) {
			e.status = http.StatusServiceUnavailable
		}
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
