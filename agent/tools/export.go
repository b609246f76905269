package tools

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/download"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	defaultRowCap    = 1000
	maxRowCap        = 10_000
	rowsEachProgress = 500
)

var exportData = &agent.Tool{
	Name:        "export_data",
	Description: "Rows as text or a file. Arguments as in query_class.",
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
		cursorArg,
		described(pipelineArg, "As in aggregate; replaces the row arguments"),
		{Name: "columns", Type: agent.Entries, Description: `Each "path" or {"path":"Header"}`},
		{Name: "format", Enum: []string{formatCSV, formatMarkdown, formatTable, formatXLSX, formatJSONL}},
		{Name: "row_cap", Type: agent.Integer, Description: "Default 1000, max 10000"},
		{Name: "download", Type: agent.Boolean, Description: "Link to a file of all rows"},
	},
	Run: agent.Handle(runExportData),
}

type exportArgs struct {
	rowArgs
	Pipeline json.RawMessage   `json:"pipeline,omitempty"`
	Columns  []json.RawMessage `json:"columns,omitempty"`
	Format   string            `json:"format"`
	RowCap   *int              `json:"row_cap,omitempty"`
	Download bool              `json:"download,omitempty"`
}

type exportResult struct {
	textResult
	Truncated  bool      `json:"truncated,omitempty"`
	RowCap     int       `json:"row_cap,omitempty"`
	Hint       string    `json:"hint,omitempty"`
	NextCall   *nextCall `json:"next_call,omitempty"`
	PagingNote string    `json:"paging_note,omitempty"`
	// Truncation says what the limit on tokens took out.
	Truncation *truncation `json:"_truncated,omitempty"`
	// isFull is set if that limit, and not the cap, ended the rows.
	isFull bool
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
	if args.Download {
		return args.runDownload(ctx, call, columns)
	}
	if args.Format == formatXLSX || args.Format == formatJSONL {
		return nil, invalidArgument("The format %s comes only as a file. Add download: true.", args.Format)
	}
	value, err := args.exportText(ctx, call, columns, rowCap)
	if err != nil {
		return nil, err
	}
	result, isText := value.(*exportResult)
	if isText && (result.Truncated || result.Truncation != nil) && download.LinkerOf(ctx) != nil {
		result.Hint = strings.TrimSpace(result.Hint + offerDownload)
	}
	return value, nil
}

// exportText prints as many rows as a result holds.
func (args exportArgs) exportText(ctx context.Context, call *agent.Call, columns []column, rowCap int) (any, error) {
	if args.Pipeline != nil {
		return args.exportPipeline(ctx, call, columns, rowCap)
	}
	q, err := args.selection(ctx, call, columns)
	if err != nil {
		return nil, err
	}
	q.Limit, err = clamp("limit", args.Limit, rowCap+1, rowCap+1)
	if err != nil {
		return nil, err
	}
	if refusal := call.RefuseScan(ctx, q.View, q.Where); refusal != nil {
		return refusal, nil
	}
	return args.exportRows(ctx, call, q, newTable(args.Format, columns, q.Select.Keys()), rowCap)
}

// exportRows prints the rows of a query, and says how to go on if the cap cuts them short.
func (args exportArgs) exportRows(
	ctx context.Context, call *agent.Call, q security.Query, text *table, rowCap int,
) (*exportResult, error) {
	pager, err := call.Pager(q, args.Where, args.Cursor)
	if err != nil {
		return nil, err
	}
	result, err := export(call, q.View.Class(), text, rowCap, pager.Rows(ctx, min(q.Limit, rowCap)))
	if err != nil {
		return nil, err
	}
	result.Hint = args.emptyHint(ctx, call, q.View, result.RowCount)
	endsAtLimit := q.Limit <= rowCap && result.RowCount == q.Limit
	if endsAtLimit {
		return result, nil
	}
	end, err := pager.Finish(ctx, result.RowCount)
	if err != nil {
		return nil, err
	}
	result.PagingNote = end.Note
	if end.Cursor == "" {
		return result, nil
	}
	args.Skip = pager.Skip() + result.RowCount
	args.Cursor = end.Cursor
	args.Limit = max(args.Limit-result.RowCount, 0)
	if !canRepeat(call, call.Arguments()) {
		result.cutAt(rowCap, fmt.Sprintf("go on with cursor %q and no skip", end.Cursor))
		return result, nil
	}
	result.cutAt(rowCap, "follow next_call")
	result.NextCall = &nextCall{Tool: "export_data", Arguments: args}
	return result, nil
}

func (r *exportResult) cutAt(rowCap int, wayOn string) {
	r.Truncated = true
	if r.isFull {
		r.Hint = fmt.Sprintf("Only %d rows fit max_result_tokens. Ask for fewer columns, or %s.", r.RowCount, wayOn)
		return
	}
	r.RowCap = rowCap
	r.Hint = fmt.Sprintf("More than %d rows match. Narrow the filter, %s, or raise row_cap (max %d).",
		rowCap, wayOn, maxRowCap)
}

// checkedPipeline returns the caller's pipeline, if its results can have the columns.
func (args exportArgs) checkedPipeline(
	ctx context.Context, call *agent.Call, columns []column,
) (*security.View, *agent.Pipeline, error) {
	if args.Cursor != "" {
		return nil, nil, invalidArgument("A cursor cannot continue a pipeline. Leave it out, and go on with $skip.")
	}
	view, pipeline, err := args.pipeline(ctx, call, args.Pipeline)
	if err != nil {
		return nil, nil, err
	}
	for _, column := range columns {
		if err := pipeline.CheckPath(column.path); err != nil {
			return nil, nil, err
		}
	}
	return view, pipeline, nil
}

func (args exportArgs) exportPipeline(
	ctx context.Context, call *agent.Call, columns []column, rowCap int,
) (any, error) {
	view, pipeline, err := args.checkedPipeline(ctx, call, columns)
	if err != nil {
		return nil, err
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
	result.Hint = withNullHint(ctx, call, result.Hint, allMatches(args.Pipeline)...)
	return result, nil
}

// selection returns the query, with no limit yet.
func (args exportArgs) selection(ctx context.Context, call *agent.Call, columns []column) (security.Query, error) {
	// The keys are checked as given, and then the columns take their place.
	q, err := args.query(ctx, call)
	if err != nil || columns == nil {
		return q, err
	}
	q.Select, err = selectColumns(q.View, columns, args.Include)
	return q, err
}

// selectColumns fetches what the columns print. It makes a column _id print objectId.
func selectColumns(view *security.View, columns []column, include []string) (*security.Selection, error) {
	paths := make([]string, len(columns))
	for i := range columns {
		if columns[i].path == "_id" {
			columns[i].path = "objectId"
		}
		paths[i] = storedPart(view, columns[i].path)
		if strings.HasPrefix(paths[i], "-") {
			return nil, invalidArgument(`columns names what to print. To leave a field out, use keys: ["-name"].`)
		}
	}
	slices.Sort(paths)
	return view.Select(slices.Compact(paths), include)
}

// storedPart drops the length of a list, or the id of a pointer, from the end of a path. Neither is a
// field to fetch.
func storedPart(view *security.View, path string) string {
	if list, isLength := strings.CutSuffix(path, "."+lengthKey); isLength {
		if column, err := view.Column(list); err != nil || column.Type == security.TypeArray {
			return list
		}
	}
	holder, isID := strings.CutSuffix(path, "."+printedID)
	if !isID {
		return path
	}
	if column, err := view.Column(holder); err == nil && column.Type == security.TypePointer {
		related, err := relatedView(view.Access(), column.TargetClass)
		if err == nil && hasColumn(related, printedID) {
			return path
		}
	}
	return holder
}

// export prints up to rowCap rows, or as many as fit a result. One row more says that some were cut.
func export(
	call *agent.Call, class string, text *table, rowCap int, rows iter.Seq2[json.RawMessage, error],
) (*exportResult, error) {
	printed := newTextPage(call, text)
	hasMore := false
	for row, err := range rows {
		if err != nil {
			return nil, err
		}
		if len(printed.rows) < rowCap {
			printed.add(row)
			hasMore = printed.cut()
		} else {
			hasMore = true
		}
		if hasMore {
			break
		}
		if len(printed.rows)%rowsEachProgress == 0 {
			call.Progress(len(printed.rows), 0)
		}
	}
	if text.columns == nil {
		text.setColumns([]column{{path: "objectId", header: "objectId"}})
	}
	text.keep(len(printed.rows))
	result := &exportResult{textResult: text.result(class), isFull: printed.cut()}
	if printed.droppedFields != nil {
		result.Truncation = printed.report("Their cells are empty.")
	}
	if hasMore {
		result.cutAt(rowCap, "go on with $skip")
	}
	return result, nil
}
