package security

import "github.com/parse-mcp/caddy-parse-mcp/internal/fault"

// Error is a failure that a caller may be told about. Its fields are:
//
//	Code       Code
//	Message    string        // for the caller: the cause and the fix, and nothing outside their view
//	RetryAfter time.Duration // accompanies RateLimited and Unavailable
//	Details    *Details
//	Service    string        // what failed, in an Outage
//	Cause      error         // for the operator's log only
//
// Printing an Error gives its Message, and [errors.Unwrap] its Cause.
type Error = fault.Error

// Details helps a caller correct a refused call. Clients receive it as parse.details. Its fields are:
//
//	Kind             DenialKind
//	DeniedField      string
//	AllowedFields    []string
//	SuggestedRewrite string
type Details = fault.Details

// Code classifies an [Error]. Clients receive it as parse.error_code.
type Code = fault.Code

// The error codes.
const (
	InvalidArgument      = fault.InvalidArgument
	InvalidQuery         = fault.InvalidQuery
	SecurityBlocked      = fault.SecurityBlocked
	AccessDenied         = fault.AccessDenied
	PermissionDenied     = fault.PermissionDenied
	ToolFiltered         = fault.ToolFiltered
	ApprovalDenied       = fault.ApprovalDenied
	RateLimited          = fault.RateLimited
	Timeout              = fault.Timeout
	Cancelled            = fault.Cancelled
	ParseError           = fault.ParseError
	PointerShapeMismatch = fault.PointerShapeMismatch
	Unavailable          = fault.Unavailable
	InternalError        = fault.InternalError
)

// DenialKind says which rule gave an [AccessDenied].
type DenialKind = fault.DenialKind

// The kinds of denial.
const (
	HiddenClass         = fault.HiddenClass
	ClassFilter         = fault.ClassFilter
	CLPDenied           = fault.CLPDenied
	FieldDenied         = fault.FieldDenied
	StorageFormFieldRef = fault.StorageFormFieldRef
	DeniedFieldKey      = fault.DeniedFieldKey
	TenantDenied        = fault.TenantDenied
	MissingTenantScope  = fault.MissingTenantScope
	UnenforceableScope  = fault.UnenforceableScope
	NoUser              = fault.NoUser
	OutsideFilter       = fault.OutsideFilter
)

// Errorf returns an Error with a public message.
func Errorf(code Code, format string, args ...any) *Error { return fault.Errorf(code, format, args...) }

// Denied returns an [AccessDenied] Error of the given kind.
func Denied(kind DenialKind, format string, args ...any) *Error {
	return fault.Denied(kind, format, args...)
}

// Outage returns the [Unavailable] Error for a service that cannot be reached. The service's name
// starts a sentence and labels a metric, so it must not vary.
func Outage(service string, cause error) *Error { return fault.Service{Name: service}.Outage(cause) }

// AsError returns what a caller may be told about err, which must not be nil. An error of
// unknown origin becomes an [InternalError] whose message reveals nothing.
func AsError(err error) *Error { return fault.AsError(err) }

// isDenial reports whether err is a refusal of this kind.
func isDenial(err error, kind DenialKind) bool {
	if err == nil {
		return false
	}
	details := AsError(err).Details
	return details != nil && details.Kind == kind
}
