package tools

import (
	"context"
	"encoding/json"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/retrieval"
)

func TestChunksThatNeedEscapesStayWithinTheBudget(t *testing.T) {
	content := strings.Repeat("\"a\",\n", 160)
	found := &retrieval.Result{Class: "Note", Documents: []retrieval.Document{
		{ObjectID: "n1", Source: json.RawMessage("{}"), Chunks: slices.Repeat([]string{content}, 200)},
	}}
	tool := &agent.Tool{Name: "chunks", Run: func(_ context.Context, call *agent.Call) (any, error) {
		return withinBudget(call, found, math.MaxInt), nil
	}}
	app, err := agent.NewApp(agent.Config{ServerURL: "http://127.0.0.1:1", AppID: "app", Tools: []*agent.Tool{tool}})
	if err != nil {
		t.Fatal(err)
	}
	factory, err := app.Define(agent.Definition{})
	if err != nil {
		t.Fatal(err)
	}
	a, err := factory.Admit(t.Context(), agent.Caller{Scope: agent.PublicScope()})
	if err != nil {
		t.Fatal(err)
	}
	encoded, err := a.Execute(t.Context(), agent.Request{Tool: tool.Name})
	if err != nil {
		t.Fatal(err)
	}
	result := gjson.ParseBytes(encoded)
	given, dropped := result.Get("chunks.#").Int(), result.Get("budget_dropped").Int()
	if result.Get("_cut").Exists() || given != result.Get("count").Int() || given+dropped != 200 {
		t.Errorf("%d chunks came, with count %s and %d dropped", given, result.Get("count"), dropped)
	}
}
