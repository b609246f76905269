package agent_test

import (
	"context"
	"fmt"
	"log"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/agent/tools"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

func Example() {
	app, err := agent.NewApp(agent.Config{
		ServerURL: "http://127.0.0.1:1337/parse",
		AppID:     "shop",
		Tools:     tools.Builtin(),
	})
	if err != nil {
		log.Fatal(err)
	}
	visitors, err := app.Define(agent.Definition{
		Name:    "visitor",
		Classes: security.NameFilter{Only: []string{"Product"}},
	})
	if err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()
	visitor, err := visitors.Admit(ctx, agent.Caller{Scope: agent.PublicScope()})
	if err != nil {
		log.Fatal(err)
	}

	_, err = visitor.Execute(ctx, agent.Request{Tool: "count_objects", Arguments: []byte(`{"class_name": "Order"}`)})
	fmt.Println(security.AsError(err).Code, "-", err)
	// Output: access_denied - Class Order is not among the classes that you may use.
}
