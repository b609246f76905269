package tools

import (
	"context"
	"strings"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/agent/prompts"
)

var listTools = &agent.Tool{
	Name:        "list_tools",
	Description: "Your tools by category.",
	Category:    categoryDiscovery,
	Timeout:     5 * time.Second,
	Args:        []agent.Arg{{Name: "category"}},
	Run:         agent.Handle(runListTools),
}

var categorySummaries = map[string]string{
	categorySchema:    "Learn the classes and their fields",
	categoryQuery:     "Find, count and fetch rows",
	categoryAggregate: "Group and summarise rows",
	categoryMutation:  "Change data, or call the app's methods",
	categoryExport:    "Rows as CSV, Markdown or a text table",
	categoryCustom:    "Search by meaning, and the app's own tools",
}

type listToolsArgs struct {
	Category string `json:"category"`
}

type toolList struct {
	Tools      []toolSummary     `json:"tools"`
	Categories map[string]string `json:"categories"`
}

type toolSummary struct {
	Name        string `json:"name"`
	Category    string `json:"category"`
	Description string `json:"description"`
}

func runListTools(_ context.Context, call *agent.Call, args listToolsArgs) (toolList, error) {
	list := toolList{Tools: []toolSummary{}, Categories: categorySummaries}
	category := strings.TrimSpace(args.Category)
	for _, tool := range call.Agent().Tools() {
		if category == "" || strings.EqualFold(category, tool.Category) {
			summary := toolSummary{Name: tool.Name, Category: tool.Category, Description: tool.Description}
			list.Tools = append(list.Tools, summary)
		}
	}
	return list, nil
}

var whoami = &agent.Tool{
	Name:        "whoami",
	Title:       "Who am I",
	Description: "Your user id, roles, tenants, tier, and the app's rules.",
	Category:    categoryDiscovery,
	Timeout:     5 * time.Second,
	Run: func(_ context.Context, call *agent.Call) (any, error) {
		return whoamiResult{
			Identity:      call.Agent().Identity(),
			PromptVersion: prompts.Version(),
			Instructions:  call.SchemaText(call.Agent().Instructions()),
		}, nil
	},
}

type whoamiResult struct {
	agent.Identity
	PromptVersion string `json:"prompt_version"`
	// Instructions are here too because some hosts cut them, or never pass them on.
	Instructions string `json:"instructions,omitempty"`
}
