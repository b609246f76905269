package tools

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

var getAllSchemas = &agent.Tool{
	Name:        "get_all_schemas",
	Description: "List the classes (tables) you can read. Start here.",
	Category:    categorySchema,
	Timeout:     15 * time.Second,
	Needs:       agent.NeedsSchema,
	Args:        []agent.Arg{{Name: "names", Type: agent.Names}, {Name: "prefix"}},
	Run:         agent.Handle(runGetAllSchemas),
}

type allSchemasArgs struct {
	Names  []string `json:"names"`
	Prefix string   `json:"prefix"`
}

func (args allSchemasArgs) match(class string) bool {
	if args.Names != nil && !slices.Contains(args.Names, class) {
		return false
	}
	return strings.HasPrefix(class, args.Prefix)
}

type classList struct {
	Total     int            `json:"total"`
	Note      string         `json:"note"`
	Truncated bool           `json:"truncated,omitempty"`
	BuiltIn   []classSummary `json:"built_in"`
	Custom    []classSummary `json:"custom"`
}

type classSummary struct {
	Name        string `json:"name"`
	Fields      int    `json:"fields"`
	Description string `json:"desc,omitempty"`
	Methods     int    `json:"methods,omitempty"`
}

// summaryOverhead is the bytes of a classSummary beside its name and description.
const summaryOverhead = len(`{"name":"","fields":100,"desc":"","methods":10},`)

func runGetAllSchemas(ctx context.Context, call *agent.Call, args allSchemasArgs) (classList, error) {
	access, err := call.Access(ctx)
	if err != nil {
		return classList{}, err
	}
	list := classList{
		Note:    "Call get_schema for a class's fields.",
		BuiltIn: []classSummary{},
		Custom:  []classSummary{},
	}
	room := call.ResultBudget() - envelopeBytes
	for _, view := range access.Listed() {
		if !args.match(view.Class()) {
			continue
		}
		list.Total++
		summary := summarise(call, view)
		summary.Methods = len(describeMethods(call, view))
		room -= summaryOverhead + len(summary.Name) + encodedLength(summary.Description)
		switch {
		case room < 0 && list.Total > 1:
			list.Truncated = true
		case isBuiltIn(summary.Name):
			list.BuiltIn = append(list.BuiltIn, summary)
		default:
			list.Custom = append(list.Custom, summary)
		}
	}
	if list.Truncated {
		list.Note = fmt.Sprintf("Only %d of %d classes fit. Narrow the list with prefix or names.",
			len(list.BuiltIn)+len(list.Custom), list.Total)
	}
	return list, nil
}

func summarise(call *agent.Call, view *security.View) classSummary {
	own := slices.DeleteFunc(view.Columns(), func(field security.Field) bool { return isAlwaysPresent(field.Name) })
	return classSummary{Name: view.Class(), Fields: len(own), Description: call.SchemaText(view.Policy().Description)}
}

func isBuiltIn(class string) bool { return strings.HasPrefix(class, "_") }

func isAlwaysPresent(field string) bool {
	return field == "objectId" || field == "createdAt" || field == "updatedAt"
}
