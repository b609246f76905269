package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

var echo = &Tool{
	Name: "echo",
	Args: []Arg{
		{Name: "class_name", Required: true, Aliases: []string{"klass"}}, {Name: "where", Type: Object},
		{Name: "limit", Type: Integer}, {Name: "flag", Type: Boolean}, {Name: "keys", Type: Names},
		{Name: "stages", Type: Objects}, {Name: "format", Enum: []string{"csv"}},
		{Name: "order", Type: SortKeys}, {Name: "paths", Type: Paths}, {Name: "note"},
	},
	Run: func(_ context.Context, call *Call) (any, error) { return call.Arguments(), nil },
}

func failing(name string, run Handler) *Tool {
	return &Tool{Name: name, Timeout: time.Millisecond, Run: run}
}

func admit(tb testing.TB, config Config, definition Definition) *Agent {
	tb.Helper()
	config.ServerURL = "http://127.0.0.1:1/parse"
	config.AppID = "app"
	config.Logger = slog.New(slog.DiscardHandler)
	config.Tools = append(config.Tools, echo)
	app, err := NewApp(config)
	if err != nil {
		tb.Fatal(err)
	}
	factory, err := app.Define(definition)
	if err != nil {
		tb.Fatal(err)
	}
	a, err := factory.Admit(tb.Context(), Caller{Scope: PublicScope()})
	if err != nil {
		tb.Fatal(err)
	}
	return a
}

func TestArgumentsAreReadAsModelsSendThem(t *testing.T) {
	a := admit(t, Config{}, Definition{})
	execute := func(sent string) (json.RawMessage, error) {
		arguments := json.RawMessage(`{"klass": "A", ` + sent + `}`)
		return a.Execute(t.Context(), Request{Tool: "echo", Arguments: arguments})
	}
	accepted := []struct{ sent, want string }{
		{`"where": "{\"n\": \"5\"}", "limit": "5", "flag": "True"`, `,"where":{"n":"5"},"limit":5,"flag":true`},
		{`"where": null, "limit": "", "keys": [], "format": ""`, ``},
		{`"keys": "a, b", "stages": {"x": 1}, "format": "CSV"`, `,"keys":["a","b"],"stages":[{"x":1}],"format":"csv"`},
		{`"keys": "[\"a\"]", "limit": 1e30`, `,"limit":2147483647,"keys":["a"]`},
	}
	for _, c := range accepted {
		result, err := execute(c.sent)
		if err != nil || string(result) != `{"class_name":"A"`+c.want+`}` {
			t.Errorf("%s: got %s, %v; want %s", c.sent, result, err, c.want)
		}
	}
	refused := map[string]string{
		`"limit": 1.5`:      "whole number",
		`"limt": 1`:         "Did you mean: limit",
		`"filter": {}`:      "Did you mean: where",
		`"class_name": "B"`: "twice",
		`"format": "xml"`:   "one of: csv",
		`"keys": [["a"]]`:   "list of strings",
	}
	for sent, want := range refused {
		result, err := execute(sent)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %s, %v; want %s", sent, result, err, want)
		}
	}
}

func FuzzArguments(f *testing.F) {
	f.Add(`{"klass": 12, "keys": "a,\"", "stages": "[\"{}\"]", "limit": "-0"}`)
	f.Add(`"{\"class_name\": \"A\", \"where\": \" {} \"}"`)
	f.Fuzz(func(t *testing.T, sent string) {
		checked, err := echo.readArguments(json.RawMessage(sent), namesNothing)
		if err == nil && !json.Valid(checked) || err != nil && security.AsError(err).Code != security.InvalidArgument {
			t.Fatalf("got %s, %v", checked, err)
		}
	})
}

func TestEveryFailureHasItsCodeAndRevealsNoCause(t *testing.T) {
	nothing := func(context.Context, *Call) (any, error) { return struct{}{}, nil }
	var events []string
	a := admit(t, Config{
		Observe: func(_ context.Context, event Event) { events = append(events, fmt.Sprint(event.AppendAttrs(nil))) },
		Tools: []*Tool{
			failing("panics", func(context.Context, *Call) (any, error) { panic("private") }),
			failing("stalls", func(ctx context.Context, _ *Call) (any, error) {
				<-ctx.Done()
				return nil, errors.New("private")
			}),
			{Name: "breaks", Run: func(context.Context, *Call) (any, error) { return nil, errors.New("private") }},
			{Name: "writes", Tier: Write, Run: nothing},
			{Name: "filtered", Run: nothing},
		},
	}, Definition{Tools: security.NameFilter{Except: []string{"filtered"}}})
	for tool, want := range map[string]security.Code{
		"panics": security.InternalError, "breaks": security.InternalError, "stalls": security.Timeout,
		"writes": security.PermissionDenied, "filtered": security.ToolFiltered, "private": security.InvalidArgument,
	} {
		events = nil
		_, err := a.Execute(t.Context(), Request{Tool: tool})
		if security.AsError(err).Code != want || tool != "private" && strings.Contains(err.Error(), "private") {
			t.Errorf("%s: got %s: %v", tool, security.AsError(err).Code, err)
		}
		if len(events) != 1 ||
			!strings.Contains(events[0], "error_code="+string(want)) ||
			strings.Contains(events[0], "private") {
			t.Errorf("%s: events are %v", tool, events)
		}
	}
	if listed := toolNames(a.Tools()); fmt.Sprint(listed) != "[panics stalls breaks echo]" {
		t.Errorf("listed %v", listed)
	}
}

type brokenLimiter struct{}

func (brokenLimiter) Spend(context.Context, string, int, int, time.Duration) (time.Duration, error) {
	return 0, errors.New("down")
}

func TestTheRateLimitFailsClosed(t *testing.T) {
	request := Request{Tool: "echo", Arguments: json.RawMessage(`{"class_name": "A"}`)}
	limited := admit(t, Config{}, Definition{RateLimit: RateLimit{Calls: 1, Window: time.Hour}})
	if _, err := limited.Execute(t.Context(), request); err != nil {
		t.Fatal(err)
	}
	if _, err := limited.Execute(t.Context(), request); err == nil || security.AsError(err).RetryAfter <= 0 {
		t.Errorf("the second call got %v", err)
	}
	broken := admit(t, Config{Limiter: brokenLimiter{}}, Definition{})
	if _, err := broken.Execute(t.Context(), request); codeOf(err) != security.Unavailable {
		t.Errorf("with a broken limiter: got %v", err)
	}
}

func TestNoScopeOrABlankTokenAdmitsNobody(t *testing.T) {
	factory := admit(t, Config{MasterKey: "key"}, Definition{}).factory
	scopes := []Scope{{}, SessionScope(""), SessionScope(" "), SessionScope("a\r\nX-Parse-Master-Key: key")}
	for _, scope := range scopes {
		if a, err := factory.Admit(t.Context(), Caller{Scope: scope}); a != nil || err == nil {
			t.Errorf("scope %v was admitted", scope)
		}
	}
}

func TestEventsNameOnlyAClassThatANameCanReach(t *testing.T) {
	factory := admit(t, Config{MasterKey: "key"}, Definition{}).factory
	factory.reviewed.Store(security.NewSchema([]security.Class{{Name: "Note"}, {Name: "_User"}, {Name: "_Hooks"}}))
	known := map[string]bool{"Note": true, "_User": true, "User": true, "Role": false, "Hooks": false, "secret": false}
	for name, want := range known {
		if got := factory.knowsClass(name); got != want {
			t.Errorf("%s: got %t, want %t", name, got, want)
		}
	}
}
