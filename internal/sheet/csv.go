package sheet

import (
	"io"
	"strings"
)

// byteOrderMark tells Excel that the file is in UTF-8.
const byteOrderMark = "\uFEFF"

// csvWriter follows RFC 4180. Package encoding/csv would change the line breaks inside a cell.
type csvWriter struct {
	out  io.Writer
	line []byte
}

// NewCSV starts a CSV file. A text that [ReadsAsFormula] gets an apostrophe in front.
func NewCSV(out io.Writer, headers []string) (Writer, error) {
	if _, err := io.WriteString(out, byteOrderMark); err != nil {
		return nil, err
	}
	w := &csvWriter{out: out}
	return w, w.Write(textCells(headers))
}

func (w *csvWriter) Write(row []Cell) error {
	line := w.line[:0]
	for i, cell := range row {
		if i > 0 {
			line = append(line, ',')
		}
		line = appendCSVCell(line, cell)
	}
	if len(line) == 0 {
		// Readers skip an empty line.
		line = append(line, `""`...)
	}
	line = append(line, "\r\n"...)
	w.line = line
	_, err := w.out.Write(line)
	return err
}

func (*csvWriter) Close() error { return nil }

func appendCSVCell(line []byte, cell Cell) []byte {
	text := cell.Text
	if cell.Kind != Text && cell.Kind != Date {
		return append(line, text...)
	}
	if ReadsAsFormula(text) {
		text = "'" + text
	}
	if !needsQuotes(text) {
		return append(line, text...)
	}
	line = append(line, '"')
	for part := range strings.SplitAfterSeq(text, `"`) {
		line = append(line, part...)
		if strings.HasSuffix(part, `"`) {
			line = append(line, '"')
		}
	}
	return append(line, '"')
}

// quoted has the semicolon because in many countries a spreadsheet also splits there.
var quoted = [256]bool{'"': true, ',': true, ';': true, '\t': true, '\r': true, '\n': true}

// needsQuotes spares the table that [strings.ContainsAny] would build for each cell.
func needsQuotes(text string) bool {
	for i := range len(text) {
		if quoted[text[i]] {
			return true
		}
	}
	return false
}
