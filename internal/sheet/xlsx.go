package sheet

import (
	"archive/zip"
	"bufio"
	"compress/flate"
	"embed"
	"fmt"
	"io"
	"io/fs"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

// These are Excel's limits.
const (
	// MaxXLSXRows is the most rows below the headers.
	MaxXLSXRows = 1<<20 - 1
	// MaxColumns is the most headers.
	MaxColumns = 1 << 14
	// maxCellLength is in UTF-16 code units.
	maxCellLength = 1<<15 - 1
)

// XLSXMemory is what an XLSX writer takes, most of it to compress.
const XLSXMemory = 1300 << 10

const (
	sheetBuffer = 32 << 10
	// A column is wide enough for a date, which would otherwise show as ####.
	minColumnWidth = 20
	maxColumnWidth = 60

	sheetStart = `<?xml version="1.0" encoding="UTF-8" standalone="yes"?>` + "\n" +
		`<worksheet xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main">` +
		`<sheetViews><sheetView workbookViewId="0">` +
		`<pane ySplit="1" topLeftCell="A2" activePane="bottomLeft" state="frozen"/>` +
		`</sheetView></sheetViews>`
	sheetEnd = `</sheetData></worksheet>`
)

//go:embed xlsx
var templates embed.FS

// fixedParts are all of a workbook but its sheet.
var fixedParts = []struct{ name, template string }{
	{"[Content_Types].xml", "xlsx/content_types.xml"},
	{"_rels/.rels", "xlsx/package_rels.xml"},
	{"xl/workbook.xml", "xlsx/workbook.xml"},
	{"xl/_rels/workbook.xml.rels", "xlsx/workbook_rels.xml"},
	{"xl/styles.xml", "xlsx/styles.xml"},
}

// xlsxWriter compresses the sheet as it is written. Excelize, the usual library, first writes the whole
// sheet to a temporary file.
type xlsxWriter struct {
	archive *zip.Writer
	sheet   *bufio.Writer
	headers []string
	// letters are the names of the columns.
	letters []string
	// rows counts the headers too.
	rows int
	line []byte
}

// NewXLSX starts a workbook of one sheet, with at least one header and at most [MaxColumns].
func NewXLSX(out io.Writer, headers []string) (Writer, error) {
	w := &xlsxWriter{archive: zip.NewWriter(out), headers: headers}
	w.archive.RegisterCompressor(zip.Deflate, func(out io.Writer) (io.WriteCloser, error) {
		return flate.NewWriter(out, flate.BestSpeed)
	})
	for _, part := range fixedParts {
		if err := w.copyPart(part.name, part.template); err != nil {
			return nil, err
		}
	}
	sheet, err := w.createPart("xl/worksheets/sheet1.xml")
	if err != nil {
		return nil, err
	}
	w.sheet = bufio.NewWriterSize(sheet, sheetBuffer)
	if _, err := w.sheet.WriteString(sheetStart + columnWidths(headers) + "<sheetData>"); err != nil {
		return nil, err
	}
	for i := range headers {
		w.letters = append(w.letters, columnLetters(i))
	}
	return w, w.Write(textCells(headers))
}

func (w *xlsxWriter) createPart(name string) (io.Writer, error) {
	return w.archive.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Deflate, Modified: time.Now()})
}

func (w *xlsxWriter) copyPart(name, template string) error {
	content, err := fs.ReadFile(templates, template)
	if err != nil {
		return err
	}
	part, err := w.createPart(name)
	if err != nil {
		return err
	}
	_, err = part.Write(content)
	return err
}

func columnWidths(headers []string) string {
	widths := []byte("<cols>")
	for i, header := range headers {
		width := min(max(utf8.RuneCountInString(header)+2, minColumnWidth), maxColumnWidth)
		widths = fmt.Appendf(widths, `<col min="%d" max="%[1]d" width="%d" customWidth="1"/>`, i+1, width)
	}
	return string(widths) + "</cols>"
}

// columnLetters returns A for 0, and AA for 26.
func columnLetters(index int) string {
	const alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	last := string(alphabet[index%len(alphabet)])
	if index < len(alphabet) {
		return last
	}
	return columnLetters(index/len(alphabet)-1) + last
}

func (w *xlsxWriter) Write(row []Cell) error {
	if w.rows > MaxXLSXRows {
		return fault.Errorf(fault.InvalidArgument, "An XLSX sheet holds %d rows. Ask for csv or jsonl.", MaxXLSXRows)
	}
	w.rows++
	number := strconv.Itoa(w.rows)
	line := appendAll(w.line[:0], `<row r="`, number, `">`)
	for i, cell := range row {
		if cell.Kind == Empty {
			continue
		}
		if err := CheckXLSXCell(w.headers[i], cell); err != nil {
			return err
		}
		line = appendAll(line, `<c r="`, w.letters[i], number, `"`)
		if w.rows == 1 {
			line = appendText(line, styleHeader, cell.Text)
		} else {
			line = appendValue(line, cell)
		}
		line = append(line, "</c>"...)
	}
	line = append(line, "</row>"...)
	w.line = line
	_, err := w.sheet.Write(line)
	return err
}

// CheckXLSXCell refuses a text that Excel would cut.
func CheckXLSXCell(header string, cell Cell) error {
	if len(cell.Text) <= maxCellLength || utf16Length(cell.Text) <= maxCellLength {
		return nil
	}
	return fault.Errorf(fault.InvalidArgument, "A value of %s has over %d characters, which is all that an XLSX "+
		"cell holds. Leave that column out, or ask for csv or jsonl.", names.Quote(header), maxCellLength)
}

func (w *xlsxWriter) Close() error {
	if _, err := w.sheet.WriteString(sheetEnd); err != nil {
		return err
	}
	if err := w.sheet.Flush(); err != nil {
		return err
	}
	return w.archive.Close()
}
