package tools

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"time"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const autoLimit = 200

var pipelineArg = agent.Arg{Name: "pipeline", Type: agent.Objects}

var aggregate = &agent.Tool{
	Name: "aggregate",
	Description: "Run a MongoDB pipeline, $match first. Use schema field names, ISO dates and bare pointer ids. " +
		"$lookup joins a pointer and objectId. Adds $limit 200 unless it ends in $limit or $count.",
	Category: categoryAggregate,
	Tabular:  true,
	Timeout:  60 * time.Second,
	Needs:    agent.NeedsMongo,
	Args: []agent.Arg{
		classArg,
		{Name: "pipeline", Type: agent.Objects, Required: true},
		{Name: "compact_pointers", Type: agent.Boolean, Description: "Default true: as ids"},
		canonicalArg,
	},
	Run: agent.Handle(runAggregate),
}

func (t target) pipeline(
	ctx context.Context, call *agent.Call, stages json.RawMessage,
) (*security.View, *agent.Pipeline, error) {
	view, err := t.view(ctx, call, security.Find)
	if err != nil {
		return nil, nil, err
	}
	pipeline, err := call.Pipeline(ctx, view, nil, stages)
	return view, pipeline, err
}

type aggregateArgs struct {
	target
	Pipeline        json.RawMessage `json:"pipeline"`
	CompactPointers *bool           `json:"compact_pointers"`
	// isNamed is set if the pipeline is that of a named query.
	isNamed bool
}

type aggregateResult struct {
	ClassName      string            `json:"class_name"`
	PipelineStages int               `json:"pipeline_stages"`
	ResultCount    int               `json:"result_count"`
	Route          string            `json:"route"`
	PointerClasses map[string]string `json:"pointer_classes,omitempty"`
	AutoLimited    bool              `json:"auto_limited,omitempty"`
	AutoLimit      int               `json:"auto_limit,omitempty"`
	Hint           string            `json:"hint,omitempty"`
	Truncation     *truncation       `json:"_truncated,omitempty"`
	Results        []json.RawMessage `json:"results"`
}

func runAggregate(ctx context.Context, call *agent.Call, args aggregateArgs) (any, error) {
	view, pipeline, err := args.pipeline(ctx, call, args.Pipeline)
	if err != nil {
		return nil, err
	}
	if refusal := call.RefuseScan(ctx, view, pipeline.Filter()); refusal != nil {
		return refusal, nil
	}
	stages := gjson.ParseBytes(args.Pipeline).Array()
	last := stages[len(stages)-1].Map()
	bounded := last["$limit"].Exists() || last["$count"].Exists()
	if !bounded {
		pipeline.Limit(autoLimit)
	}
	rows := newPage(call)
	for row, err := range pipeline.Rows(ctx) {
		if err != nil {
			return nil, err
		}
		if !rows.add(call.Cite(view.Class(), row)) {
			break
		}
	}
	result := aggregateResult{
		ClassName:      view.Class(),
		PipelineStages: len(stages),
		ResultCount:    len(rows.rows),
		Route:          "mongo_direct",
		Truncation:     rows.truncation("Keep fewer fields with $project, or go on with $skip."),
		Results:        rows.rows,
	}
	if !call.AggregatesDirectly(ctx, view, pipeline.Filter()) {
		result.Route = "parse_server"
	}
	if rows.offered == 0 && !args.isNamed {
		result.Hint = emptyResultHint(ctx, call, view, leadingMatches(args.Pipeline)...)
	}
	if !bounded && rows.offered == autoLimit {
		result.AutoLimited = true
		result.AutoLimit = autoLimit
		result.Hint = fmt.Sprintf(
			"The results stop at %d, and there may be more. Narrow the pipeline, or end it with your own $limit.",
			autoLimit)
	}
	result.Hint = withNullHint(ctx, call, result.Hint, allMatches(args.Pipeline)...)
	if args.isNamed {
		result.useNamedHints()
	}
	if args.CompactPointers == nil || *args.CompactPointers {
		result.PointerClasses = compactPointers(result.Results)
	}
	return result, nil
}

// compactPointers rewrites, as bare ids, each column that holds only pointers to one class, and
// returns those classes.
func compactPointers(rows []json.RawMessage) map[string]string {
	classes := pointerColumns(rows)
	if len(classes) == 0 {
		return nil
	}
	for i, row := range rows {
		var compacted compactjson.Object
		for key, value := range gjson.ParseBytes(row).ForEach {
			if classes[key.Str] != "" && value.IsObject() {
				value = value.Get("id")
			}
			compacted.Copy(key, value)
		}
		rows[i] = compacted.Finish()
	}
	return classes
}

// pointerColumns returns the class of each column whose values are all null or pointers to it.
func pointerColumns(rows []json.RawMessage) map[string]string {
	// A column that holds anything else has the class "".
	classes := map[string]string{}
	for _, row := range rows {
		for key, value := range gjson.ParseBytes(row).ForEach {
			earlier, seen := classes[key.Str]
			if value.Type == gjson.Null || seen && earlier == "" {
				continue
			}
			class := pointerClass(value)
			if seen && class != earlier {
				class = ""
			}
			classes[key.Str] = class
		}
	}
	maps.DeleteFunc(classes, func(_, class string) bool { return class == "" })
	return classes
}

// pointerClass returns "" for anything but a pointer with an id.
func pointerClass(value gjson.Result) string {
	if !isPointer(value) || value.Get("id").Type != gjson.String {
		return ""
	}
	return value.Get("class").Str
}
