package tools

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/internal/sheet"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	previewRows       = 3
	previewColumns    = 12
	previewCellLength = 40
	previewBytes      = 600

	// rowsEachPause is how often a read that writes nothing lets other queries take their turn.
	rowsEachPause = 1000
)

type rowSeq = iter.Seq2[json.RawMessage, error]

// A downloadSource is the rows of a download, from a query or a pipeline.
type downloadSource struct {
	view   *security.View
	filter security.Filter
	// rows reads up to limit rows, anew each time.
	rows func(ctx context.Context, limit int) rowSeq
	// count counts at least as far as most. It reports false if only reading the rows would tell.
	count func(ctx context.Context, most int) (count int, known bool, err error)
	// columns is nil while only the rows can tell.
	columns []column
	// chosen means that the caller gave the columns, and wants no others.
	chosen bool
}

func (args exportArgs) downloadSource(
	ctx context.Context, call *agent.Call, columns []column,
) (*downloadSource, error) {
	if args.Pipeline != nil {
		return args.pipelineSource(ctx, call, columns)
	}
	q, err := args.selection(ctx, call, columns)
	if err != nil {
		return nil, err
	}
	export, err := call.Export(ctx, q, args.Where, args.Cursor)
	if err != nil {
		return nil, err
	}
	source := &downloadSource{view: q.View, filter: q.Where, columns: columns, chosen: columns != nil}
	source.rows = export.Rows
	source.count = func(ctx context.Context, _ int) (int, bool, error) { return export.Count(ctx) }
	if !source.chosen {
		for _, name := range q.Select.Columns() {
			source.columns = append(source.columns, column{path: name, header: name})
		}
	}
	return source, nil
}

func (args exportArgs) pipelineSource(
	ctx context.Context, call *agent.Call, columns []column,
) (*downloadSource, error) {
	view, checked, err := args.checkedPipeline(ctx, call, columns)
	if err != nil {
		return nil, err
	}
	source := &downloadSource{view: view, filter: checked.Filter(), columns: columns, chosen: columns != nil}
	source.rows = func(ctx context.Context, limit int) rowSeq {
		// A limit stays on its pipeline, so each read has its own.
		pipeline, err := call.Pipeline(ctx, view, nil, args.Pipeline)
		if err != nil {
			return func(yield func(json.RawMessage, error) bool) { yield(nil, err) }
		}
		pipeline.Limit(limit)
		return pipeline.Rows(ctx)
	}
	source.count = func(ctx context.Context, most int) (int, bool, error) {
		return countResults(ctx, call, view, args.Pipeline, most)
	}
	return source, nil
}

// countResults has the database count a pipeline's results.
func countResults(
	ctx context.Context, call *agent.Call, view *security.View, stages json.RawMessage, most int,
) (count int, known bool, err error) {
	var counting []string
	for _, stage := range gjson.ParseBytes(stages).ForEach {
		counting = append(counting, stage.Raw)
	}
	counting = append(counting, fmt.Sprintf(`{"$limit":%d}`, most), `{"$count":"rows"}`)
	pipeline, err := call.Pipeline(ctx, view, nil, json.RawMessage(compactjson.Array(counting)))
	if err != nil && security.AsError(err).Code == security.InvalidQuery {
		// The caller's pipeline has no room for two more stages.
		return 0, false, nil
	}
	if err != nil {
		return 0, false, err
	}
	for row, err := range pipeline.Rows(ctx) {
		if err != nil {
			return 0, false, err
		}
		count = int(gjson.GetBytes(row, "rows").Int())
	}
	return count, true, nil
}

// screenedRows reads up to limit rows, as they may leave.
func (s *downloadSource) screenedRows(ctx context.Context, call *agent.Call, limit int) rowSeq {
	return func(yield func(json.RawMessage, error) bool) {
		for row, err := range s.rows(ctx, limit) {
			if err == nil {
				row, err = call.ScreenRow(ctx, row)
			}
			if !yield(row, err) || err != nil {
				return
			}
		}
	}
}

// findColumns takes the columns from all the rows, since the last may have one that no other has.
func (s *downloadSource) findColumns(ctx context.Context, rows rowSeq, limit rowLimit) error {
	found := map[string]bool{}
	count := 0
	for row, err := range rows {
		if err != nil {
			return err
		}
		count++
		if err := limit.check(count); err != nil {
			return err
		}
		if err := s.addColumns(ctx, row, found); err != nil {
			return err
		}
		if count%rowsEachPause != 0 {
			continue
		}
		if err := load.From(ctx).StepAside(ctx, ctx.Err); err != nil {
			return err
		}
	}
	if s.columns == nil {
		s.columns = []column{{path: "objectId", header: "objectId"}}
	}
	return nil
}

func (s *downloadSource) addColumns(ctx context.Context, row json.RawMessage, found map[string]bool) error {
	for key := range gjson.ParseBytes(row).ForEach {
		if found[key.Str] {
			continue
		}
		if len(s.columns) == sheet.MaxColumns {
			return invalidArgument("The rows have over %d different fields. Name the columns, or ask for jsonl.",
				sheet.MaxColumns)
		}
		if err := load.Keep(ctx, load.Rows, load.IDBytes+len(key.Str)); err != nil {
			return err
		}
		name := strings.Clone(key.Str)
		found[name] = true
		s.columns = append(s.columns, column{path: name, header: name})
	}
	return nil
}

// preview returns the start of the first rows as CSV. It fails if the file would at those rows.
func (s *downloadSource) preview(ctx context.Context, call *agent.Call, format string, most int) (string, error) {
	var rows []json.RawMessage
	// A canary counts even where the preview cuts it off.
	for row, err := range s.screenedRows(ctx, call, min(most, previewRows)) {
		if err != nil {
			return "", err
		}
		if err := load.Keep(ctx, load.Rows, len(row)); err != nil {
			return "", err
		}
		rows = append(rows, row)
	}
	shown := *s
	found := map[string]bool{}
	for i := 0; i < len(rows) && s.columns == nil; i++ {
		if err := shown.addColumns(ctx, rows[i], found); err != nil {
			return "", err
		}
	}
	return shown.printPreview(ctx, rows, format)
}

func (s *downloadSource) printPreview(ctx context.Context, rows []json.RawMessage, format string) (string, error) {
	columns := slices.Clone(s.columns[:min(len(s.columns), previewColumns)])
	for i := range columns {
		columns[i].header = previewText(columns[i].header)
	}
	text := newTable(formatCSV, columns, nil)
	reader := newCellReader(s)
	memory := load.NewHold(ctx, load.Rows)
	defer memory.Release()
	var printed string
	for i, row := range rows {
		cells, err := reader.read(ctx, row, memory)
		if err != nil {
			return "", err
		}
		if format == formatXLSX {
			if err := checkXLSXCells(s.columns, cells); err != nil {
				return "", err
			}
		}
		var line []string
		for _, cell := range cells[:len(columns)] {
			line = append(line, text.escape(previewText(cell.Text), cell.Kind != sheet.Number))
		}
		text.addLine(line)
		if longer := text.result("").Output; i == 0 || len(longer) <= previewBytes {
			printed = longer
		}
	}
	return printed, nil
}

func checkXLSXCells(columns []column, cells []sheet.Cell) error {
	for i, cell := range cells {
		if err := sheet.CheckXLSXCell(columns[i].header, cell); err != nil {
			return err
		}
	}
	return nil
}

func previewText(text string) string {
	start := fmt.Sprintf("%.*s", previewCellLength, text)
	if start == text {
		return text
	}
	return start + "…"
}
