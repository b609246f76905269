// Package outcome says how a call ended, in the fixed words that label metrics and events. It
// goes by an error's code, kind and cause, and must never read its message.
package outcome

import (
	"errors"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

// ErrApprovalDeferred is the cause of the error that ends a call whose question is still open.
var ErrApprovalDeferred = errors.New("approval was asked for, and the call may be repeated")

// Outcome is [OK], [ApprovalPending], or else the code of the call's error.
type Outcome string

// The outcomes that are no error code.
const (
	OK              Outcome = "ok"
	ApprovalPending Outcome = "approval_pending"
)

// Of returns the outcome of a call. The failure of a successful one is nil.
func Of(failure *fault.Error) Outcome {
	switch {
	case failure == nil:
		return OK
	case errors.Is(failure, ErrApprovalDeferred):
		return ApprovalPending
	}
	return Outcome(failure.Code)
}

// Reason is why a gate stopped a call: the kind of denial if it has one, and otherwise its code.
type Reason string

// Refusal returns the reason if a gate stopped the call. Success, a caller's mistake, a fault and
// a pending approval are not refusals.
func Refusal(failure *fault.Error) (reason Reason, refused bool) {
	if Of(failure) == OK || Of(failure) == ApprovalPending || !isFromGate(failure.Code) {
		return "", false
	}
	if failure.Details != nil && failure.Details.Kind != "" {
		return Reason(failure.Details.Kind), true
	}
	return Reason(failure.Code), true
}

func isFromGate(code fault.Code) bool {
	switch code {
	case fault.AccessDenied, fault.PermissionDenied, fault.ToolFiltered,
		fault.SecurityBlocked, fault.ApprovalDenied, fault.RateLimited:
		return true
	}
	return false
}
