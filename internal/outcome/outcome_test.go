package outcome

import (
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

func TestOnlyAGatesErrorIsARefusal(t *testing.T) {
	withKind := &fault.Details{Kind: fault.FieldDenied}
	cases := []struct {
		failure *fault.Error
		outcome Outcome
		reason  Reason
	}{
		{nil, "ok", ""},
		{&fault.Error{Code: fault.ApprovalDenied, Cause: ErrApprovalDeferred}, "approval_pending", ""},
		{&fault.Error{Code: fault.ApprovalDenied}, "approval_denied", "approval_denied"},
		{&fault.Error{Code: fault.AccessDenied, Details: withKind}, "access_denied", "field_denied"},
		{&fault.Error{Code: fault.AccessDenied, Details: &fault.Details{}}, "access_denied", "access_denied"},
		{&fault.Error{Code: fault.PermissionDenied}, "permission_denied", "permission_denied"},
		{&fault.Error{Code: fault.ToolFiltered}, "tool_filtered", "tool_filtered"},
		{&fault.Error{Code: fault.SecurityBlocked}, "security_blocked", "security_blocked"},
		{&fault.Error{Code: fault.RateLimited}, "rate_limited", "rate_limited"},
		{&fault.Error{Code: fault.InvalidQuery, Details: withKind}, "invalid_query", ""},
		{fault.MongoDB.Outage(nil), "unavailable", ""},
	}
	for _, c := range cases {
		reason, refused := Refusal(c.failure)
		if got := Of(c.failure); got != c.outcome || reason != c.reason || refused != (c.reason != "") {
			t.Errorf("%#v: got %q, %q, %t; want %q, %q", c.failure, got, reason, refused, c.outcome, c.reason)
		}
	}
}
