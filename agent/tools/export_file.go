package tools

import (
	"context"
	"encoding/json"
	"io"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/internal/sheet"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// The formats that only a download has.
const (
	formatXLSX  = "xlsx"
	formatJSONL = "jsonl"
)

// lineCopies is how many times its JSON a row can take as a line of a file.
const lineCopies = 3

// A rowFile writes rows in a download's format.
type rowFile interface {
	write(ctx context.Context, row json.RawMessage) error
	close() error
}

func newRowFile(ctx context.Context, format string, source *downloadSource, out io.Writer) (rowFile, error) {
	line := load.NewHold(ctx, load.Rows)
	if format == formatJSONL {
		return &linesFile{out: out, source: source, line: line}, nil
	}
	start := sheet.NewCSV
	if format == formatXLSX {
		start = sheet.NewXLSX
		if err := load.Keep(ctx, load.Rows, sheet.XLSXMemory); err != nil {
			return nil, err
		}
	}
	var headers []string
	for _, c := range source.columns {
		headers = append(headers, c.header)
	}
	writer, err := start(out, headers)
	if err != nil {
		return nil, err
	}
	return &sheetFile{writer: writer, cells: newCellReader(source), line: line}, nil
}

// linesFile writes JSON Lines: each row as the tools show it, or else its chosen columns by their headers.
type linesFile struct {
	out    io.Writer
	source *downloadSource
	line   *load.Hold
}

func (f *linesFile) write(ctx context.Context, row json.RawMessage) error {
	if f.source.chosen {
		values, err := chosenValues(ctx, gjson.ParseBytes(row), f.source.columns, f.line)
		if err != nil {
			return err
		}
		row = chosenMembers(values, f.source.columns)
	}
	if _, err := f.out.Write(row); err != nil {
		return err
	}
	_, err := io.WriteString(f.out, "\n")
	return err
}

func (*linesFile) close() error { return nil }

// chosenValues counts the line as it grows, since columns may repeat a value.
func chosenValues(ctx context.Context, row gjson.Result, columns []column, line *load.Hold) ([]gjson.Result, error) {
	values := make([]gjson.Result, len(columns))
	size := 0
	for i, c := range columns {
		// A column may go through a list of millions.
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		values[i] = valueAt(row, c.path)
		size += len(values[i].Raw)
		if err := line.Cover(lineCopies * size); err != nil {
			return nil, err
		}
	}
	return values, nil
}

func chosenMembers(values []gjson.Result, columns []column) json.RawMessage {
	var chosen compactjson.Object
	for i, value := range values {
		if value.Exists() {
			chosen.Add(columns[i].header, value.Raw)
		}
	}
	return chosen.Finish()
}

type sheetFile struct {
	writer sheet.Writer
	cells  *cellReader
	line   *load.Hold
}

func (f *sheetFile) write(ctx context.Context, row json.RawMessage) error {
	if err := f.line.Cover(lineCopies * len(row)); err != nil {
		return err
	}
	cells, err := f.cells.read(ctx, row, f.line)
	if err != nil {
		return err
	}
	return f.writer.Write(cells)
}

func (f *sheetFile) close() error { return f.writer.Close() }

// A cellReader takes the cells out of rows.
type cellReader struct {
	source *downloadSource
	// places has the position of each column by its path.
	places map[string]int
	// holdsText marks the String columns, in which nothing is a date.
	holdsText []bool
	cells     []sheet.Cell
}

func newCellReader(source *downloadSource) *cellReader {
	r := &cellReader{source: source, places: map[string]int{}, cells: make([]sheet.Cell, len(source.columns))}
	for i, c := range source.columns {
		r.places[c.path] = i
		field, err := source.view.Column(c.path)
		r.holdsText = append(r.holdsText, err == nil && field.Type == security.TypeString)
	}
	return r
}

// read returns a row's cells, which are valid until the next read.
func (r *cellReader) read(ctx context.Context, raw json.RawMessage, line *load.Hold) ([]sheet.Cell, error) {
	row := gjson.ParseBytes(raw)
	if r.source.chosen {
		values, err := chosenValues(ctx, row, r.source.columns, line)
		if err != nil {
			return nil, err
		}
		for i, value := range values {
			r.cells[i] = r.cellOf(value, i)
		}
		return r.cells, nil
	}
	clear(r.cells)
	for key, value := range row.ForEach {
		place, known := r.places[key.Str]
		if !known {
			return nil, security.Errorf(security.Unavailable,
				"A row has gained a field since the columns were written. Fetch the link again, or ask for jsonl.")
		}
		r.cells[place] = r.cellOf(value, place)
	}
	return r.cells, nil
}

func (r *cellReader) cellOf(value gjson.Result, place int) sheet.Cell {
	text, _ := cellText(value)
	switch value.Type {
	case gjson.Null:
		return sheet.Cell{}
	case gjson.Number:
		return sheet.Cell{Kind: sheet.Number, Text: text}
	}
	// Rows print a date as a string, so outside a String column any string may be one.
	if value.Type == gjson.String && !r.holdsText[place] {
		return sheet.Cell{Kind: sheet.Date, Text: text}
	}
	return sheet.Cell{Kind: sheet.Text, Text: text}
}
