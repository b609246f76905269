package tools

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
)

const (
	defaultGroupLimit    = 200
	maxGroupLimit        = 1000
	defaultDistinctLimit = 1000
	maxDistinctLimit     = 5000
)

var (
	fieldArg      = agent.Arg{Name: "field", Required: true}
	operationArg  = agent.Arg{Name: "operation", Enum: []string{opCount, opSum, opAvg, opAverage, opMin, opMax}}
	valueFieldArg = agent.Arg{Name: "value_field"}
	groupSortArg  = agent.Arg{Name: "sort", Enum: []string{byValueDesc, byValueAsc, byKeyDesc, byKeyAsc}}
	dryRunArg     = agent.Arg{Name: "dry_run", Type: agent.Boolean}
)

var groupBy = &agent.Tool{
	Name:        "group_by",
	Description: "Count rows, or total value_field, for each value of field. where is as in query_class.",
	Category:    categoryAggregate,
	Timeout:     45 * time.Second,
	Args: []agent.Arg{
		classArg,
		fieldArg,
		operationArg,
		valueFieldArg,
		whereArg,
		{Name: "flatten_arrays", Type: agent.Boolean, Description: "Group by each member of an array"},
		groupSortArg,
		described(limitArg, "Default 200, max 1000"),
		described(dryRunArg, "Only show the pipeline"),
		canonicalArg,
	},
	Run: agent.Handle(runGroupBy),
}

var groupByDate = &agent.Tool{
	Name:        "group_by_date",
	Description: "As group_by, for each period of a date field. Weeks are ISO; empty periods are left out.",
	Category:    categoryAggregate,
	Timeout:     45 * time.Second,
	Args: []agent.Arg{
		classArg,
		fieldArg,
		{Name: "interval", Required: true, Enum: []string{"year", "month", "week", "day", "hour", "minute", "second"}},
		{Name: "timezone", Description: "IANA name or +05:00. Default UTC"},
		operationArg,
		valueFieldArg,
		whereArg,
		groupSortArg,
		limitArg,
		dryRunArg,
		canonicalArg,
	},
	Run: agent.Handle(runGroupByDate),
}

var distinct = &agent.Tool{
	Name:        "distinct",
	Description: "List the different values of a field.",
	Category:    categoryAggregate,
	Timeout:     30 * time.Second,
	Args: []agent.Arg{
		classArg,
		fieldArg,
		whereArg,
		{Name: "sort", Enum: []string{"asc", "desc"}},
		described(limitArg, "Default 1000, max 5000"),
		dryRunArg,
		canonicalArg,
	},
	Run: agent.Handle(runDistinct),
}

// groupParameters is the arguments that results repeat, once their defaults are filled in.
type groupParameters struct {
	Field         string `json:"field"`
	Interval      string `json:"interval,omitempty"`
	Operation     string `json:"operation,omitempty"`
	ValueField    string `json:"value_field,omitempty"`
	Timezone      string `json:"timezone,omitempty"`
	FlattenArrays bool   `json:"flatten_arrays,omitempty"`
	Sort          string `json:"sort,omitempty"`
	Limit         int    `json:"limit"`
}

type groupArgs struct {
	filterArgs
	groupParameters
	DryRun bool `json:"dry_run"`
}

// groupHeader is what the results of all three tools share.
type groupHeader struct {
	ClassName string `json:"class_name"`
	groupParameters
	PointerClass string      `json:"pointer_class,omitempty"`
	Truncated    bool        `json:"truncated,omitempty"`
	Truncation   *truncation `json:"_truncated,omitempty"`
}

type groupsResult struct {
	groupHeader
	GroupCount int               `json:"group_count"`
	Groups     []json.RawMessage `json:"groups"`
}

type groupEntry struct {
	Key   json.RawMessage `json:"key"`
	Value json.RawMessage `json:"value"`
}

type distinctResult struct {
	groupHeader
	Count  int               `json:"count"`
	Values []json.RawMessage `json:"values"`
}

type dryRunResult struct {
	DryRun     bool            `json:"dry_run"`
	ClassName  string          `json:"class_name"`
	Pipeline   []stage         `json:"pipeline"`
	Parameters groupParameters `json:"parameters"`
	Hint       string          `json:"hint"`
}

func runGroupByDate(ctx context.Context, call *agent.Call, args groupArgs) (any, error) {
	args.Sort = cmp.Or(args.Sort, byKeyAsc)
	return runGroupBy(ctx, call, args)
}

func runGroupBy(ctx context.Context, call *agent.Call, args groupArgs) (any, error) {
	switch args.Operation {
	case "":
		args.Operation = opCount
	case opAverage:
		args.Operation = opAvg
	}
	return args.run(ctx, call, defaultGroupLimit, maxGroupLimit)
}

func runDistinct(ctx context.Context, call *agent.Call, args groupArgs) (any, error) {
	return args.run(ctx, call, defaultDistinctLimit, maxDistinctLimit)
}

func (args groupArgs) run(ctx context.Context, call *agent.Call, defaultLimit, maxLimit int) (any, error) {
	args.Limit = cmp.Or(args.Limit, defaultLimit)
	if args.Limit < 1 || args.Limit > maxLimit {
		return nil, invalidArgument("Argument limit must be from 1 to %d.", maxLimit)
	}
	g, err := args.grouping(ctx, call)
	if err != nil {
		return nil, err
	}
	if args.DryRun {
		return dryRunResult{
			DryRun:     true,
			ClassName:  g.view.Class(),
			Pipeline:   g.shownStages(repeated(call, args.Where)),
			Parameters: g.groupParameters,
			Hint: "Nothing was run. Call again without dry_run for the answer, " +
				"which covers only the rows that you may read.",
		}, nil
	}
	if refusal := call.RefuseScan(ctx, g.view, g.where); refusal != nil {
		return refusal, nil
	}
	groups, err := g.run(ctx, call)
	if err != nil {
		return nil, err
	}
	return g.result(groups, call.ResultBudget()-envelopeBytes)
}

// result prints the groups that fit the limit and the room, in bytes. It always keeps the first.
func (g *grouping) result(groups []*group, room int) (any, error) {
	header := groupHeader{
		ClassName:       g.view.Class(),
		groupParameters: g.groupParameters,
		Truncated:       len(groups) > g.Limit,
	}
	groups = groups[:min(len(groups), g.Limit)]
	header.PointerClass = compactPointerKeys(groups)
	entries := []json.RawMessage{}
	for _, group := range groups {
		entry, err := g.entry(group)
		if err != nil {
			return nil, err
		}
		room -= len(entry) + len(",")
		if room < 0 && len(entries) > 0 {
			header.Truncated = true
			header.Truncation = &truncation{
				Reason:        reasonTooLarge,
				DroppedFields: []string{},
				KeptCount:     len(entries),
				OriginalCount: len(groups),
				Hint:          "The rest did not fit. Narrow where, or sort so that what matters comes first.",
			}
			break
		}
		entries = append(entries, entry)
	}
	if g.Operation == "" {
		return distinctResult{groupHeader: header, Count: len(entries), Values: entries}, nil
	}
	return groupsResult{groupHeader: header, GroupCount: len(entries), Groups: entries}, nil
}

func (g *grouping) entry(group *group) (json.RawMessage, error) {
	key := cmp.Or(group.key.Raw, "null")
	if g.Operation == "" {
		return json.RawMessage(key), nil
	}
	if key == "null" {
		key = `"null"`
	}
	if !json.Valid([]byte(group.value.Raw)) {
		return nil, invalidArgument("The %s of %s is too large for a number. Narrow where.", g.Operation, g.ValueField)
	}
	return compactjson.Marshal(groupEntry{Key: json.RawMessage(key), Value: json.RawMessage(group.value.Raw)})
}

// compactPointerKeys turns the keys into bare ids if all are pointers to one class, which it returns.
func compactPointerKeys(groups []*group) (class string) {
	for _, group := range groups {
		if !group.key.Exists() {
			continue
		}
		if !isPointer(group.key) {
			return ""
		}
		target := group.key.Get("class").Str
		if class != "" && target != class {
			return ""
		}
		class = target
	}
	for _, group := range groups {
		group.key = group.key.Get("id")
	}
	return class
}
