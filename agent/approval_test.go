package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// ledger is a tool that changes a counter.
type ledger struct {
	state   string
	applied int
}

func (l *ledger) tool() *Tool {
	return &Tool{
		Name: "bump", Tier: Write, Switches: []Switch{WriteTools}, Args: []Arg{{Name: "data", Type: Object}},
		Run: func(context.Context, *Call) (any, error) {
			details := []string{"note: " + Quote([]byte(`"a\nb\u202e"`))}
			return &Change{Summary: "Bump", Details: details, State: l.state, Apply: l.apply}, nil
		},
	}
}

func (l *ledger) apply(context.Context) (any, error) {
	l.applied++
	return struct{}{}, nil
}

func (l *ledger) agent(t *testing.T, config Config, tier Tier) *Agent {
	t.Helper()
	config.Tools = []*Tool{l.tool()}
	return admit(t, config, Definition{Permissions: tier})
}

var gated = Config{Allow: []Switch{WriteTools}, RequireApproval: []Tier{Write}}

func answer(outcome Outcome) Approver {
	return func(context.Context, Proposal) Verdict { return Verdict{Outcome: outcome} }
}

func TestOnlyATimelyApprovalAppliesAChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l ledger
		readonly := l.agent(t, gated, Readonly)
		cases := map[string]struct {
			request Request
			want    security.Code
		}{
			"approved":     {Request{Approver: answer(Approved)}, ""},
			"denied":       {Request{Approver: answer(Denied)}, security.ApprovalDenied},
			"deferred":     {Request{Approver: answer(Deferred)}, security.ApprovalDenied},
			"zero verdict": {Request{Approver: answer("")}, security.ApprovalDenied},
			"no approver":  {Request{}, security.ApprovalDenied},
			"panic": {Request{Approver: func(context.Context, Proposal) Verdict {
				panic("boom")
			}}, security.InternalError},
			"late": {Request{Approver: func(context.Context, Proposal) Verdict {
				time.Sleep(time.Hour)
				return Verdict{Outcome: Approved}
			}}, security.ApprovalDenied},
			"row changed": {Request{Approver: func(context.Context, Proposal) Verdict {
				l.state += "x"
				return Verdict{Outcome: Approved}
			}}, security.ApprovalDenied},
			"signed out": {Request{Approver: answer(Approved), Readmit: func(context.Context) (*Agent, error) {
				return nil, ErrUnauthenticated
			}}, security.ApprovalDenied},
			"demoted": {Request{Approver: answer(Approved), Readmit: func(context.Context) (*Agent, error) {
				return readonly, nil
			}}, security.PermissionDenied},
		}
		for name, c := range cases {
			l.applied = 0
			c.request.Tool = "bump"
			wantApplied := 0
			if c.want == "" {
				wantApplied = 1
			}
			_, err := l.agent(t, gated, Write).Execute(t.Context(), c.request)
			if codeOf(err) != c.want || l.applied != wantApplied {
				t.Errorf("%s: applied %d times, with %v", name, l.applied, err)
			}
			if errors.Is(err, ErrApprovalDeferred) != (name == "deferred") {
				t.Errorf("%s: got %v", name, err)
			}
		}
	})
}

func TestNobodyIsAskedAboutACallThatPolicyRefuses(t *testing.T) {
	var l ledger
	never := func(context.Context, Proposal) Verdict { panic("asked") }
	for want, a := range map[security.Code]*Agent{
		security.AccessDenied:     l.agent(t, Config{RequireApproval: []Tier{Write}}, Admin),
		security.PermissionDenied: l.agent(t, gated, Readonly),
	} {
		_, err := a.Execute(t.Context(), Request{Tool: "bump", Approver: never})
		if codeOf(err) != want || a.CanUse("bump") {
			t.Errorf("want %s, got %v", want, err)
		}
	}
}

func TestAProposalIsBoundToItsArgumentsAndQuotesRowText(t *testing.T) {
	var l ledger
	var events []string
	config := gated
	config.Observe = func(_ context.Context, event Event) {
		events = append(events, event.Name()+fmt.Sprint(event.AppendAttrs(nil)))
	}
	a := l.agent(t, config, Write)
	propose := func(data string) (proposal Proposal) {
		deny := func(_ context.Context, p Proposal) Verdict {
			proposal = p
			return Verdict{Outcome: Denied, Reason: "rejected"}
		}
		arguments := json.RawMessage(`{"data": ` + data + `}`)
		_, _ = a.Execute(t.Context(), Request{Tool: "bump", Arguments: arguments, Approver: deny})
		return proposal
	}
	first := propose(`{"a": 1, "b": 2}`)
	reordered := propose(`{"b":2,"a":1}`)
	other := propose(`{"a": 1, "b": 3}`)
	if first.Digest != reordered.Digest || first.Digest == other.Digest {
		t.Errorf("digests are %s, %s and %s", first.Digest, reordered.Digest, other.Digest)
	}
	const want = "Approve this change?\n\nBump\n  note: \"a\\nb\\u202e\"\n\nThis cannot be undone.\nAnswer within "
	if !strings.HasPrefix(first.Message, want) {
		t.Errorf("the message is %q", first.Message)
	}
	if !strings.HasPrefix(events[0], "parse.agent.approval") ||
		!strings.Contains(events[0], "outcome=deny") ||
		!strings.Contains(events[0], "reason=rejected") {
		t.Errorf("the first event is %s", events[0])
	}
}

func TestAWriterThatNobodyApprovesIsWarnedOfOnce(t *testing.T) {
	erase := &Tool{
		Name: "erase", Tier: Admin, Effect: Overwrites, Switches: []Switch{WriteTools, RawCRUD}, Run: echo.Run,
	}
	for _, c := range []struct {
		allow []Switch
		gated []Tier
		tier  Tier
		want  string
	}{
		{nil, nil, Admin, ""},
		{[]Switch{WriteTools}, nil, Readonly, ""},
		{[]Switch{WriteTools}, nil, Write, "add write to"},
		{[]Switch{WriteTools}, []Tier{Write}, Admin, ""},
		{[]Switch{WriteTools, RawCRUD}, []Tier{Write}, Admin, "add admin to"},
		{[]Switch{WriteTools, SchemaOps}, nil, Admin, "add write and admin to"},
		{[]Switch{SchemaOps}, []Tier{Admin}, Admin, ""},
	} {
		var log strings.Builder
		app, err := NewApp(Config{
			ServerURL: "http://127.0.0.1:1/parse", AppID: "app", Logger: slog.New(slog.NewTextHandler(&log, nil)),
			Tools: []*Tool{erase}, Allow: c.allow, RequireApproval: c.gated,
		})
		if err == nil {
			_, err = app.Define(Definition{Permissions: c.tier})
		}
		wantWarnings := 0
		if c.want != "" {
			wantWarnings = 1
		}
		warnings := strings.Count(log.String(), "no approval")
		if err != nil || warnings != wantWarnings || !strings.Contains(log.String(), c.want) {
			t.Errorf("%+v: got %v and the log: %s", c, err, log.String())
		}
	}
}
