package tools

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// against returns a master agent of a stand-in for Parse Server, for replies that the real one
// cannot be made to give.
func against(t *testing.T, classes int, reply http.HandlerFunc) *agent.Agent {
	t.Helper()
	var fields, schemas []string
	for i := range 40 {
		fields = append(fields, fmt.Sprintf(`"field%d":{"type":"String"}`, i))
	}
	policy := security.Policy{Classes: map[string]security.ClassPolicy{}}
	for i := range classes {
		schemas = append(schemas, fmt.Sprintf(`{"className":"Class%d","fields":{%s}}`, i, strings.Join(fields, ",")))
		policy.Classes[fmt.Sprint("Class", i)] = security.ClassPolicy{Description: strings.Repeat("words ", 30)}
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/schemas", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"results":[`+strings.Join(schemas, ",")+`]}`)
	})
	mux.HandleFunc("/", reply)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)

	app, err := agent.NewApp(agent.Config{
		ServerURL: server.URL,
		AppID:     "app",
		MasterKey: "key",
		Policy:    policy,
		Tools:     Builtin(),
		Logger:    slog.New(slog.DiscardHandler),
	})
	if err != nil {
		t.Fatal(err)
	}
	factory, err := app.Define(agent.Definition{})
	if err != nil {
		t.Fatal(err)
	}
	a, err := factory.Admit(t.Context(), agent.Caller{Scope: agent.MasterScope()})
	if err != nil {
		t.Fatal(err)
	}
	return a
}

func TestABrokenReplyIsNeverAnAnswer(t *testing.T) {
	replies := []struct {
		status int
		body   string
	}{
		{200, `{"results":[{"objectId":"a"},{"objec`},
		{200, `{"results":[{"objectId":"a"}`},
		{200, `{}`},
		{200, `<html>`},
		{200, ``},
		{302, ``},
		{403, `{"error":"unauthorized"}`},
		{404, `<html>`},
		{500, `{"code":1}`},
		{502, `<html>`},
	}
	calls := map[string]string{
		"query_class":   ``,
		"count_objects": ``,
		"export_data":   ``,
		"get_object":    `,"object_id":"a"`,
		"get_objects":   `,"ids":"a,b,c"`,
	}
	for _, reply := range replies {
		a := against(t, 1, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(reply.status)
			_, _ = io.WriteString(w, reply.body)
		})
		for tool, args := range calls {
			arguments := json.RawMessage(`{"class_name":"Class0"` + args + `}`)
			result, err := a.Execute(t.Context(), agent.Request{Tool: tool, Arguments: arguments})
			if err == nil || security.AsError(err).Code != security.Unavailable {
				t.Errorf("%s on %d %s: got %s, %v", tool, reply.status, reply.body, result, err)
			}
		}
	}
}

func TestFiveHundredClassesStayWithinTheTokenLimit(t *testing.T) {
	result, err := against(t, 500, http.NotFound).Execute(t.Context(), agent.Request{Tool: "get_all_schemas"})
	text := string(result)
	saysHowToNarrow := strings.Contains(text, `"total":500`) && strings.Contains(text, "prefix")
	if err != nil || len(result) > 4*20_000 || !saysHowToNarrow {
		t.Errorf("got %d bytes and %v: %.200s", len(result), err, result)
	}
}
