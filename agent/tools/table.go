package tools

import (
	"encoding/csv"
	"encoding/json"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/sheet"
)

const (
	formatJSON     = "json"
	formatCSV      = "csv"
	formatMarkdown = "markdown"
	formatTable    = "table"
)

// maxDefaultColumns bounds the columns that a row chooses. The rest are omitted.
const maxDefaultColumns = 500

type textResult struct {
	ClassName string   `json:"class_name"`
	Format    string   `json:"format"`
	Headers   []string `json:"headers"`
	RowCount  int      `json:"row_count"`
	Output    string   `json:"output"`
	// OmittedColumns are fields of later rows that the first row, which chose the columns, lacks.
	OmittedColumns []string `json:"omitted_columns,omitempty"`
}

// table prints rows in a text format, and knows at each row how large the print will be.
type table struct {
	format string
	// columns is nil until the caller or the first row has chosen them.
	columns []column
	chosen  bool
	asked   []string
	omitted []string

	// lines holds escaped cells, the headers first.
	lines  [][]string
	widths []int
	// bytes and runes are the totals of each column.
	bytes []int
	runes []int
}

func newTable(format string, columns []column, asked []string) *table {
	t := &table{format: format, chosen: columns != nil, asked: asked}
	if t.chosen {
		t.setColumns(columns)
	}
	return t
}

func (t *table) setColumns(columns []column) {
	t.columns = columns
	t.widths = make([]int, len(columns))
	t.bytes = make([]int, len(columns))
	t.runes = make([]int, len(columns))
	headers := make([]string, len(columns))
	for i, c := range columns {
		headers[i] = t.escape(c.header, true)
	}
	t.addLine(headers)
}

// chooseColumns takes them from a row, if there are none yet. It must come before add.
func (t *table) chooseColumns(first json.RawMessage) {
	if t.columns == nil {
		columns := defaultColumns(gjson.ParseBytes(first), t.asked)
		t.setColumns(columns[:min(len(columns), maxDefaultColumns)])
	}
}

// add takes a row, and returns an upper estimate of the print's size inside a JSON string.
func (t *table) add(raw json.RawMessage) int {
	row := gjson.ParseBytes(raw)
	cells := make([]string, len(t.columns))
	for i, c := range t.columns {
		cells[i] = t.escape(cellText(valueAt(row, c.path)))
	}
	t.addLine(cells)
	if !t.chosen {
		t.noteOmitted(row)
	}
	return t.size()
}

func (t *table) addLine(cells []string) {
	t.lines = append(t.lines, cells)
	for i, cell := range cells {
		width := utf8.RuneCountInString(cell)
		t.widths[i] = max(t.widths[i], width)
		t.runes[i] += width
		t.bytes[i] += compactjson.EscapedLength(cell) + len(" | ")
		if t.format == formatCSV {
			t.bytes[i] += strings.Count(cell, `"`)*len(`\"`) + len(`\"`)
		}
	}
}

func (t *table) noteOmitted(row gjson.Result) {
	for key := range row.ForEach {
		if len(t.omitted) == maxFieldsNamed {
			return
		}
		printed := slices.ContainsFunc(t.columns, func(c column) bool { return c.path == key.Str })
		if !printed && !slices.Contains(t.omitted, key.Str) {
			t.omitted = append(t.omitted, key.Str)
		}
	}
}

func (t *table) size() int {
	size := 0
	for i := range t.columns {
		size += t.bytes[i]
		if t.format == formatTable {
			// Each line is padded to the column's width, and so are the three horizontal rules.
			const rules = 3
			size += t.widths[i]*(len(t.lines)+rules) - t.runes[i]
		}
	}
	return size
}

// worstGrowth returns how many times its JSON a lone row can take in print.
func (t *table) worstGrowth() int {
	if t.format == formatTable {
		// The headers and three rules are as wide as the row.
		return 5
	}
	// Quotes are doubled, or backslashes are.
	return 2
}

// keep drops the rows after the first n.
func (t *table) keep(n int) {
	if len(t.lines) <= n+1 {
		return
	}
	rows := t.lines[1 : n+1]
	t.lines = nil
	t.setColumns(t.columns)
	for _, cells := range rows {
		t.addLine(cells)
	}
}

var (
	lineBreaks      = []string{"\r\n", " ", "\n", " ", "\r", " ", "\t", " "}
	tableEscaper    = strings.NewReplacer(lineBreaks...)
	markdownEscaper = strings.NewReplacer(append([]string{`\`, `\\`, "|", `\|`}, lineBreaks...)...)
)

func (t *table) escape(cell string, isText bool) string {
	switch {
	case t.format == formatMarkdown:
		return markdownEscaper.Replace(cell)
	case t.format == formatTable:
		return tableEscaper.Replace(cell)
	case isText && sheet.ReadsAsFormula(cell):
		return "'" + cell
	}
	return cell
}

func (t *table) result(class string) textResult {
	result := textResult{ClassName: class, Format: t.format, Headers: []string{}, OmittedColumns: t.omitted}
	if len(t.columns) == 0 {
		return result
	}
	for _, c := range t.columns {
		result.Headers = append(result.Headers, c.header)
	}
	var out strings.Builder
	switch t.format {
	case formatMarkdown:
		t.printMarkdown(&out)
	case formatTable:
		t.printBoxed(&out)
	default:
		t.printCSV(&out)
	}
	result.RowCount = len(t.lines) - 1
	result.Output = out.String()
	return result
}

func (t *table) printCSV(out *strings.Builder) {
	writer := csv.NewWriter(out)
	for _, cells := range t.lines {
		if len(cells) == 1 && cells[0] == "" {
			// The writer would print an empty line, which readers skip.
			out.WriteString("\"\"\n")
			continue
		}
		// A strings.Builder takes every write.
		_ = writer.Write(cells)
		writer.Flush()
	}
}

func (t *table) printMarkdown(out *strings.Builder) {
	for i, cells := range t.lines {
		out.WriteString("| " + strings.Join(cells, " | ") + " |\n")
		if i == 0 {
			out.WriteString(strings.Repeat("| --- ", len(cells)) + "|\n")
		}
	}
}

func (t *table) printBoxed(out *strings.Builder) {
	rule := ""
	for _, width := range t.widths {
		rule += "+" + strings.Repeat("-", width+2)
	}
	rule += "+\n"
	out.WriteString(rule)
	for i, cells := range t.lines {
		for j, cell := range cells {
			out.WriteString("| " + cell + strings.Repeat(" ", t.widths[j]-utf8.RuneCountInString(cell)+1))
		}
		out.WriteString("|\n")
		if i == 0 || i == len(t.lines)-1 {
			out.WriteString(rule)
		}
	}
}
