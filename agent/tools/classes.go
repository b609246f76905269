package tools

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

var getAllSchemas = &agent.Tool{
	Name:        "get_all_schemas",
	Title:       "List classes",
	Description: "The classes (tables) you can read. Start here.",
	Category:    categorySchema,
	Timeout:     15 * time.Second,
	Needs:       agent.NeedsSchema,
	Args:        []agent.Arg{{Name: "names", Type: agent.Names}, {Name: "prefix"}, {Name: "after"}},
	Run:         agent.Handle(runGetAllSchemas),
}

type allSchemasArgs struct {
	Names  []string `json:"names,omitempty"`
	Prefix string   `json:"prefix,omitempty"`
	// After is the last class of the page before. It need not exist any more.
	After string `json:"after,omitempty"`
}

func (args allSchemasArgs) match(class string) bool {
	if args.Names != nil && !slices.Contains(args.Names, class) {
		return false
	}
	return strings.HasPrefix(class, args.Prefix)
}

// isOnEarlierPage follows the order of the list: the app's own classes, then Parse's, each by name.
func (args allSchemasArgs) isOnEarlierPage(class string) bool {
	if isBuiltIn(class) != isBuiltIn(args.After) {
		return isBuiltIn(args.After)
	}
	return class <= args.After
}

type classList struct {
	Total     int            `json:"total"`
	Note      string         `json:"note"`
	Truncated bool           `json:"truncated,omitempty"`
	BuiltIn   []classSummary `json:"built_in"`
	Custom    []classSummary `json:"custom"`
	NextCall  *nextClasses   `json:"next_call,omitempty"`
}

type nextClasses struct {
	Tool      string         `json:"tool"`
	Arguments allSchemasArgs `json:"arguments"`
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
	room := newPage(call).budget
	shown := 0
	next := args
	for _, view := range access.Listed() {
		if !args.match(view.Class()) {
			continue
		}
		list.Total++
		if list.Truncated || args.isOnEarlierPage(view.Class()) {
			continue
		}
		summary := summarise(call, view)
		summary.Methods = len(describeMethods(call, view))
		room -= summaryOverhead + len(summary.Name) + compactjson.EscapedLength(summary.Description)
		if room < 0 && shown > 0 {
			list.Truncated = true
			continue
		}
		list.add(summary)
		shown++
		next.After = summary.Name
	}
	if list.Truncated {
		list.continueWith(call, next, shown)
	}
	return list, nil
}

func (list *classList) add(summary classSummary) {
	if isBuiltIn(summary.Name) {
		list.BuiltIn = append(list.BuiltIn, summary)
	} else {
		list.Custom = append(list.Custom, summary)
	}
}

// continueWith says how to get the classes that did not fit.
func (list *classList) continueWith(call *agent.Call, next allSchemasArgs, shown int) {
	list.Note = fmt.Sprintf("Only %d of %d classes fit. ", shown, list.Total)
	if !canRepeat(call, call.Arguments()) {
		list.Note += fmt.Sprintf("For the rest, call again with after set to %s.", next.After)
		return
	}
	list.Note += "Follow next_call for the rest, or narrow the list with prefix or names."
	list.NextCall = &nextClasses{Tool: "get_all_schemas", Arguments: next}
}

func summarise(call *agent.Call, view *security.View) classSummary {
	own := slices.DeleteFunc(view.Columns(), func(field security.Field) bool { return isAlwaysPresent(field.Name) })
	return classSummary{Name: view.Class(), Fields: len(own), Description: call.SchemaText(view.Policy().Description)}
}

func isBuiltIn(class string) bool { return strings.HasPrefix(class, "_") }

func isAlwaysPresent(field string) bool {
	return field == "objectId" || field == "createdAt" || field == "updatedAt"
}
