package tools

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
)

const (
	defaultGroupLimit    = 200
	maxGroupLimit        = 1000
	defaultDistinctLimit = 1000
	maxDistinctLimit     = 5000
)

var (
	fieldArg      = agent.Arg{Name: "field", Required: true, Loose: true, Aliases: []string{"fields"}}
	operationArg  = agent.Arg{Name: "operation"}
	valueFieldArg = agent.Arg{Name: "value_field"}
	measuresArg   = agent.Arg{Name: "measures", Type: agent.Entries, Aliases: []string{"metrics", "aggregations"}}
	havingArg     = agent.Arg{Name: "having", Type: agent.Object, Loose: true}
	flattenArg    = agent.Arg{Name: "flatten_arrays", Type: agent.Boolean}
	groupSortArg  = agent.Arg{Name: "sort", Type: agent.SortKeys}
	dryRunArg     = agent.Arg{Name: "dry_run", Type: agent.Boolean}
)

var groupBy = &agent.Tool{
	Name:        "group_by",
	Description: "Count or measure rows per value of field. where as in query_class.",
	Category:    categoryAggregate,
	Tabular:     true,
	Timeout:     45 * time.Second,
	Args: []agent.Arg{
		classArg,
		{
			Name:        "field",
			Description: "One or several: state,client.country,lines.sku. Omit for one total",
			Loose:       true,
			Aliases:     []string{"fields", "by", "group_by"},
		},
		described(operationArg, "count (default), or sum avg min max distinct median p90 of value_field"),
		valueFieldArg,
		described(measuresArg, "Several at once: count, sum:cost, p95:cost, distinct:client"),
		whereArg,
		described(havingArg, `Filters groups: {"count":{"$gt":5}}`),
		described(flattenArg, "Group by each array member"),
		described(groupSortArg, "value_desc, value_asc, key_desc, key_asc, or like -sum:cost"),
		described(limitArg, "Default 200, max 1000"),
		described(dryRunArg, "Only show the pipeline"),
		canonicalArg,
	},
	Run: agent.Handle(runGroupBy),
}

var groupByDate = &agent.Tool{
	Name:        "group_by_date",
	Description: "As group_by, per period of a date field. ISO weeks.",
	Category:    categoryAggregate,
	Tabular:     true,
	Timeout:     45 * time.Second,
	Args: []agent.Arg{
		classArg,
		fieldArg,
		{Name: "interval", Required: true, Enum: intervals},
		{Name: "timezone", Description: "IANA name or +05:00, for where too. Default: whoami's, or UTC"},
		{Name: "by", Description: "More group fields", Loose: true, Aliases: []string{"group_by", "split_by"}},
		{
			Name:    "fill_empty",
			Type:    agent.Boolean,
			Aliases: []string{"fill", "fill_gaps", "fill_missing", "include_empty"},
		},
		operationArg,
		valueFieldArg,
		measuresArg,
		whereArg,
		havingArg,
		flattenArg,
		groupSortArg,
		limitArg,
		dryRunArg,
		canonicalArg,
	},
	Run: agent.Handle(runGroupByDate),
}

var distinct = &agent.Tool{
	Name:        "distinct",
	Title:       "Distinct values",
	Description: "The distinct values of a field, as in group_by.",
	Category:    categoryAggregate,
	Tabular:     true,
	Timeout:     30 * time.Second,
	Args: []agent.Arg{
		classArg,
		fieldArg,
		whereArg,
		flattenArg,
		{Name: "sort", Enum: []string{"asc", "desc"}},
		described(limitArg, "Default 1000, max 5000"),
		dryRunArg,
		canonicalArg,
	},
	Run: agent.Handle(runDistinct),
}

type groupArgs struct {
	filterArgs
	Field         json.RawMessage   `json:"field"`
	By            json.RawMessage   `json:"by"`
	Interval      string            `json:"interval"`
	Timezone      string            `json:"timezone"`
	FillEmpty     bool              `json:"fill_empty"`
	FlattenArrays bool              `json:"flatten_arrays"`
	Operation     string            `json:"operation"`
	ValueField    string            `json:"value_field"`
	Measures      []json.RawMessage `json:"measures"`
	Having        json.RawMessage   `json:"having"`
	Sort          string            `json:"sort"`
	Limit         int               `json:"limit"`
	DryRun        bool              `json:"dry_run"`
}

type dryRunResult struct {
	DryRun     bool            `json:"dry_run"`
	ClassName  string          `json:"class_name"`
	Pipeline   []any           `json:"pipeline"`
	Parameters groupParameters `json:"parameters"`
	Hint       string          `json:"hint"`
}

func runGroupByDate(ctx context.Context, call *agent.Call, args groupArgs) (any, error) {
	args.Sort = cmp.Or(args.Sort, byKeyAsc)
	return runGroupBy(ctx, call, args)
}

func runGroupBy(ctx context.Context, call *agent.Call, args groupArgs) (any, error) {
	if args.Operation == "" && len(args.Measures) == 0 {
		if args.Field == nil {
			return nil, invalidArgument(`Give field, like "state", or for one total measures, like ["sum:cost"].`)
		}
		args.Operation = opCount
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
		return g.dryRun(repeated(call, args.Where)), nil
	}
	if refusal := call.RefuseScan(ctx, g.view, g.where); refusal != nil {
		return refusal, nil
	}
	totals, err := g.run(ctx, call)
	if err != nil {
		return nil, err
	}
	hint := filterHint(ctx, call, g.view, args.Where, totals.sawRow)
	return totals.result(ctx, call.ResultBudget()-envelopeBytes-len(hint), hint)
}

func (g *grouping) dryRun(where json.RawMessage) dryRunResult {
	result := dryRunResult{
		DryRun:     true,
		ClassName:  g.view.Class(),
		Parameters: g.groupParameters,
		Hint: "Nothing was run. Call again without dry_run for the answer, " +
			"which covers only the rows that you may read.",
	}
	if g.where != nil {
		result.Pipeline = append(result.Pipeline, stage{Match: where})
	}
	if g.isOnePipeline() {
		result.Pipeline = append(result.Pipeline, g.wholePipeline()...)
		return result
	}
	result.Pipeline = append(result.Pipeline, summaryPlan{grouping: g, reduces: true}.groupStages()...)
	result.Hint += " The pipeline is the first step: the answer is worked out from its results."
	return result
}
