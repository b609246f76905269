package tools

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	defaultRowCap    = 1000
	maxRowCap        = 10_000
	rowsEachProgress = 500
)

var exportData = &agent.Tool{
	Name:        "export_data",
	Description: "Rows as CSV, Markdown or a text table. Arguments are as in query_class.",
	Category:    categoryExport,
	Timeout:     60 * time.Second,
	Args: []agent.Arg{
		classArg,
		whereArg,
		keysArg,
		includeArg,
		orderArg,
		limitArg,
		skipArg,
		described(pipelineArg, "As in aggregate; replaces the row arguments"),
		{Name: "columns", Type: agent.Entries, Description: `Each "path" or {"path":"Header"}`},
		{Name: "format", Enum: []string{formatCSV, formatMarkdown, formatTable}},
		{Name: "row_cap", Type: agent.Integer, Description: "Default 1000, max 10000"},
	},
	Run: agent.Handle(runExportData),
}

type exportArgs struct {
	rowArgs
	Pipeline json.RawMessage   `json:"pipeline"`
	Columns  []json.RawMessage `json:"columns"`
	Format   string            `json:"format"`
	RowCap   *int              `json:"row_cap"`
}

type exportResult struct {
	textResult
	Truncated bool   `json:"truncated,omitempty"`
	RowCap    int    `json:"row_cap,omitempty"`
	Hint      string `json:"hint,omitempty"`
}

func runExportData(ctx context.Context, call *agent.Call, args exportArgs) (any, error) {
	rowCap := min(valueOr(args.RowCap, defaultRowCap), maxRowCap)
	if rowCap < 1 {
		return nil, invalidArgument("Argument row_cap must be at least 1.")
	}
	columns, err := parseColumns(args.Columns)
	if err != nil {
		return nil, err
	}
	args.Format = cmp.Or(args.Format, formatCSV)
	if args.Pipeline != nil {
		return args.exportPipeline(ctx, call, columns, rowCap)
	}
	q, err := args.exportQuery(ctx, call, columns, rowCap)
	if err != nil {
		return nil, err
	}
	if refusal := call.RefuseScan(ctx, q.View, q.Where); refusal != nil {
		return refusal, nil
	}
	return export(call, q.View.Class(), newTable(args.Format, columns, q.Select.Keys()), rowCap, call.Find(ctx, q))
}

func (args exportArgs) exportPipeline(
	ctx context.Context, call *agent.Call, columns []column, rowCap int,
) (any, error) {
	view, pipeline, err := args.pipeline(ctx, call, args.Pipeline)
	if err != nil {
		return nil, err
	}
	for _, column := range columns {
		if err := pipeline.CheckPath(column.path); err != nil {
			return nil, err
		}
	}
	if refusal := call.RefuseScan(ctx, view, pipeline.Filter()); refusal != nil {
		return refusal, nil
	}
	pipeline.Limit(rowCap + 1)
	result, err := export(call, view.Class(), newTable(args.Format, columns, nil), rowCap, pipeline.Rows(ctx))
	if err != nil {
		return nil, err
	}
	if result.RowCount == 0 {
		result.Hint = emptyResultHint(ctx, call, view, leadingMatches(args.Pipeline)...)
	}
	return result, nil
}

func (args exportArgs) exportQuery(
	ctx context.Context, call *agent.Call, columns []column, rowCap int,
) (q security.Query, err error) {
	// The keys are checked as given, and then the columns take their place.
	q, err = args.query(ctx, call)
	if err != nil {
		return q, err
	}
	if columns != nil {
		paths := make([]string, len(columns))
		for i, column := range columns {
			paths[i] = column.path
		}
		slices.Sort(paths)
		q.Select, err = q.View.Select(slices.Compact(paths), args.Include)
		if err != nil {
			return q, err
		}
	}
	q.Limit, err = clamp("limit", args.Limit, rowCap+1, rowCap+1)
	return q, err
}

// export prints up to rowCap rows. One row more says that the cap cut the rest.
func export(
	call *agent.Call, class string, text *table, rowCap int, rows iter.Seq2[json.RawMessage, error],
) (*exportResult, error) {
	result := &exportResult{}
	count := 0
	for row, err := range rows {
		if err != nil {
			return nil, err
		}
		count++
		if count > rowCap {
			result.Truncated = true
			result.RowCap = rowCap
			result.Hint = fmt.Sprintf(
				"More than %d rows match. Narrow the filter, go on with skip, or raise row_cap (max %d).",
				rowCap, maxRowCap)
			break
		}
		size := text.add(row)
		if size > agent.MaxResultBytes-envelopeBytes {
			return nil, errTooLarge(text.weights())
		}
		if count%rowsEachProgress == 0 {
			call.Progress(count, 0)
		}
	}
	if text.columns == nil {
		text.setColumns([]column{{path: "objectId", header: "objectId"}})
	}
	result.textResult = text.result(class)
	return result, nil
}
