package agent

import (
	"context"
	"slices"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// codeOf returns "" for no error.
func codeOf(err error) security.Code {
	if err == nil {
		return ""
	}
	return security.AsError(err).Code
}

func TestEachTierHasItsSwitch(t *testing.T) {
	for tier, want := range map[Tier][]Switch{"": nil, Readonly: nil, Write: {WriteTools}, Admin: {SchemaOps}} {
		if got := switchesFor(tier); !slices.Equal(got, want) {
			t.Errorf("tier %q needs %v, want %v", tier, got, want)
		}
	}
}

func TestAChangeAboveItsToolsTierNeedsThatTiersSwitch(t *testing.T) {
	rowSwitches := []Switch{WriteTools, RawCRUD}
	cases := map[string]struct {
		tier  Tier
		allow []Switch
		// passed are the switches that the plan of the change checks, as Call.Delete does.
		passed []Switch
		want   security.Code
	}{
		"write, closed":       {tier: Write, want: security.AccessDenied},
		"write, open":         {tier: Write, allow: []Switch{WriteTools}},
		"admin, closed":       {tier: Admin, allow: rowSwitches, want: security.AccessDenied},
		"admin, open":         {tier: Admin, allow: []Switch{SchemaOps}},
		"admin, deleting row": {tier: Admin, allow: rowSwitches, passed: rowSwitches},
	}
	for name, c := range cases {
		applied := false
		apply := func(context.Context) (any, error) {
			applied = true
			return struct{}{}, nil
		}
		tool := &Tool{Name: "raise", Effect: Unknown, Run: func(_ context.Context, call *Call) (any, error) {
			if err := call.permit(c.tier, c.passed...); err != nil {
				return nil, err
			}
			return &Change{Tier: c.tier, Apply: apply}, nil
		}}
		a := admit(t, Config{Allow: c.allow, Tools: []*Tool{tool}}, Definition{Permissions: Admin})
		_, err := a.Execute(t.Context(), Request{Tool: "raise"})
		if codeOf(err) != c.want || applied != (c.want == "") {
			t.Errorf("%s: got %v, and applied is %t; want %q", name, err, applied, c.want)
		}
	}
}
