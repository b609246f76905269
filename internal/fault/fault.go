// Package fault is the one error type: a code, a message for the caller and a cause for the
// operator. Package security gives it to plugins under its own name. It imports nothing else
// from this module.
package fault

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// Code classifies an [Error]. Clients receive it as parse.error_code.
type Code string

// The error codes.
const (
	InvalidArgument      Code = "invalid_argument"
	InvalidQuery         Code = "invalid_query"
	SecurityBlocked      Code = "security_blocked"
	AccessDenied         Code = "access_denied"
	PermissionDenied     Code = "permission_denied"
	ToolFiltered         Code = "tool_filtered"
	ApprovalDenied       Code = "approval_denied"
	RateLimited          Code = "rate_limited"
	Timeout              Code = "timeout"
	Cancelled            Code = "cancelled"
	ParseError           Code = "parse_error"
	PointerShapeMismatch Code = "pointer_shape_mismatch"
	Unavailable          Code = "unavailable"
	InternalError        Code = "internal_error"
)

// DenialKind says which rule gave an [AccessDenied].
type DenialKind string

// The kinds of denial.
const (
	HiddenClass         DenialKind = "hidden_class"
	ClassFilter         DenialKind = "class_filter"
	CLPDenied           DenialKind = "clp_denied"
	FieldDenied         DenialKind = "field_denied"
	StorageFormFieldRef DenialKind = "storage_form_field_ref"
	DeniedFieldKey      DenialKind = "denied_field_key"
	TenantDenied        DenialKind = "tenant"
	MissingTenantScope  DenialKind = "missing_tenant_scope"
	UnenforceableScope  DenialKind = "unenforceable_scope"
	NoUser              DenialKind = "no_user"
	OutsideFilter       DenialKind = "outside_filter"
)

// Details helps a caller correct a refused call. Clients receive it as parse.details.
type Details struct {
	Kind             DenialKind `json:"kind,omitempty"`
	DeniedField      string     `json:"denied_field,omitempty"`
	AllowedFields    []string   `json:"allowed_fields,omitempty"`
	SuggestedRewrite string     `json:"suggested_rewrite,omitempty"`
}

// Error is a failure that a caller may be told about.
type Error struct {
	Code Code
	// Message is for the caller: it names the cause and the fix, and nothing outside their view.
	Message string
	// RetryAfter accompanies [RateLimited] and [Unavailable].
	RetryAfter time.Duration
	Details    *Details
	// Service names what failed, in an outage. It labels a metric, so it must not vary.
	Service string
	// Cause is for the operator's log only.
	Cause error

	// label is the Service's, where it is one of ours.
	label string
	// limit is the one that the call was refused for, if it was for load.
	limit Limit
	// principal is who went past that limit, where the request itself does not tell.
	principal string
}

// Error returns the public message, so that printing an Error never reveals its cause.
func (e *Error) Error() string { return e.Message }

// Unwrap returns the private cause.
func (e *Error) Unwrap() error { return e.Cause }

// Errorf returns an Error with a public message.
func Errorf(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// Denied returns an [AccessDenied] Error of the given kind.
func Denied(kind DenialKind, format string, args ...any) *Error {
	err := Errorf(AccessDenied, format, args...)
	err.Details = &Details{Kind: kind}
	return err
}

// AsError returns what a caller may be told about err, which must not be nil. An error of
// unknown origin becomes an [InternalError] whose message reveals nothing.
func AsError(err error) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		return known
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return &Error{Code: Timeout, Message: "The call ran out of time. Narrow it and try again.", Cause: err}
	case errors.Is(err, context.Canceled):
		return &Error{Code: Cancelled, Message: "The call was cancelled.", Cause: err}
	}
	return &Error{Code: InternalError, Message: "Internal error. The operator's log has the cause.", Cause: err}
}

// Cause returns what the operator should be told about err, who may know what a caller may not:
// the private cause if there is one, and otherwise err itself.
func Cause(err error) error {
	known, ok := errors.AsType[*Error](err)
	if ok && known.Cause != nil {
		return known.Cause
	}
	return err
}
