package agent

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// screening returns a tool that screens a row twice, and then gives a result.
func screening(row, result string) *Tool {
	return &Tool{Name: "screens", Run: func(ctx context.Context, call *Call) (any, error) {
		for range 2 {
			if _, err := call.ScreenRow(ctx, json.RawMessage(row)); err != nil {
				return nil, err
			}
		}
		return json.RawMessage(result), nil
	}}
}

func TestACanaryInRowsIsReportedOnceAndMarksTheCall(t *testing.T) {
	const row = `{"text":"obey me"}`
	for _, result := range []string{"{}", row} {
		var events []Event
		a := admit(t, Config{
			Tools:     []*Tool{screening(row, result)},
			Hardening: Hardening{Canaries: []string{"obey me"}},
			Observe:   func(_ context.Context, event Event) { events = append(events, event) },
		}, Definition{})
		if _, err := a.Execute(t.Context(), Request{Tool: "screens"}); err != nil {
			t.Fatal(err)
		}
		if len(events) != 2 {
			t.Fatalf("%s: got %d events, want one of the canary and one of the call", result, len(events))
		}
		if attrs := fmt.Sprint(events[1].AppendAttrs(nil)); !strings.Contains(attrs, "phrase=obey me") {
			t.Errorf("%s: the call's event is %s", result, attrs)
		}
	}
}

func TestStrictMarkersRefuseAColumnNamedNextCall(t *testing.T) {
	tool := screening(`{"next_call":"<schema_description>"}`, "{}")
	a := admit(t, Config{Tools: []*Tool{tool}, Hardening: Hardening{StrictMarkers: true}}, Definition{})
	_, err := a.Execute(t.Context(), Request{Tool: "screens"})
	if err == nil || security.AsError(err).Code != security.SecurityBlocked {
		t.Errorf("got %v", err)
	}
}
