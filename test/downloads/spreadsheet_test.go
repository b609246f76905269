package downloads

import (
	"cmp"
	"encoding/xml"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// An opened cell is as LibreOffice holds it.
type opened struct {
	Type    string   `xml:"value-type,attr"`
	Value   string   `xml:"value,attr"`
	Date    string   `xml:"date-value,attr"`
	Formula string   `xml:"formula,attr"`
	Lines   []string `xml:"p"`
}

func (c opened) text() string { return strings.Join(c.Lines, "\n") }

// openInCalc has LibreOffice read a file, and returns its rows below the headers.
func openInCalc(t *testing.T, profile, name, content string, flags ...string) [][]opened {
	t.Helper()
	dir := t.TempDir()
	harness.Check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	flags = append(flags, "-env:UserInstallation=file://"+profile, "--headless", "--convert-to", "fods", name)
	cmd := exec.CommandContext(t.Context(), "soffice", flags...)
	cmd.Dir = dir
	_, err := stack.Run(cmd)
	harness.Check(t, err)
	flat, err := os.ReadFile(filepath.Join(dir, "rows.fods"))
	harness.Check(t, err)
	var document struct {
		Rows []struct {
			Cells []opened `xml:"table-cell"`
		} `xml:"body>spreadsheet>table>table-row"`
	}
	harness.Check(t, xml.Unmarshal(flat, &document))
	var rows [][]opened
	for _, row := range document.Rows[1:] {
		rows = append(rows, row.Cells)
	}
	return rows
}

func TestLibreOfficeOpensBothFormatsWithNoFormula(t *testing.T) {
	w := sharedWorld(t)
	texts := []struct{ stored, inCSV string }{
		{"Crème brûlée, 東京 🎉", ""}, {"two\nlines; \"quoted\" <&>", ""}, {"_x0041_", ""},
		{"2025-01-31T09:30:00.000Z", ""},
		{"=1+1", "'=1+1"}, {"+1+1", "'+1+1"}, {"-5", "'-5"}, {"@SUM(1)", "'@SUM(1)"},
	}
	at := time.Date(2025, time.March, 4, 5, 6, 7, 0, time.UTC)
	var rows []stack.Object
	for i, text := range texts {
		rows = append(rows, stack.Object{
			"objectId": orderID(i), "text": text.stored, "amount": -12.5, "at": stack.Date(at), "done": true,
			"serial": 9007199254740991,
		})
	}
	w.app.Create(t, "Sample", rows...)
	ada := w.as(w.ada, "/auto")
	const arguments = `"class_name":"Sample","columns":["text","amount","at","done","serial"]`
	harness.Eventually(t, "the class", func() bool { return !exportCall(t, ada, arguments).IsError })

	profile := t.TempDir()
	workbook := openInCalc(t, profile, "rows.xlsx", linkTo(t, ada, arguments+`,"format":"xlsx"`).file(t, ada))
	// With no dialog to ask in, LibreOffice has to be told the separator, the quote and UTF-8.
	table := openInCalc(t, profile, "rows.csv", linkTo(t, ada, arguments).file(t, ada), "--infilter=CSV:44,34,76")
	for i, text := range texts {
		typed, plain := workbook[i], table[i]
		inCSV := cmp.Or(text.inCSV, text.stored)
		if typed[0].Type != "string" || typed[0].text() != text.stored || plain[0].text() != inCSV {
			t.Errorf("%q is %+v from XLSX, and %+v from CSV", text.stored, typed[0], plain[0])
		}
		for _, cell := range slices.Concat(typed, plain) {
			if cell.Formula != "" {
				t.Errorf("the row of %q has the formula %s", text.stored, cell.Formula)
			}
		}
		if typed[1].Value != "-12.5" || plain[1].Value != "-12.5" {
			t.Errorf("the amount is %+v from XLSX, and %+v from CSV", typed[1], plain[1])
		}
		if typed[2].Date != "2025-03-04T05:06:07" || plain[2].text() != "2025-03-04T05:06:07.000Z" {
			t.Errorf("the date is %+v from XLSX, and %+v from CSV", typed[2], plain[2])
		}
		if typed[3].text() != "true" || typed[4].text() != "9007199254740991" {
			t.Errorf("from XLSX, the flag is %+v and the serial %+v", typed[3], typed[4])
		}
	}

	large := linkTo(t, ada, `"class_name":"Order","format":"xlsx","columns":["number"]`).file(t, ada)
	numbers := openInCalc(t, profile, "rows.xlsx", large)
	if last := numbers[orders*3/4-1][0]; last.Value != "7999" {
		t.Errorf("the last of the orders is %+v", last)
	}
}

func TestATextTooLongForACellIsRefused(t *testing.T) {
	w := sharedWorld(t)
	var rows []stack.Object
	for i, text := range []string{"a", "b", "c", strings.Repeat("é", 32_768)} {
		rows = append(rows, stack.Object{"objectId": orderID(i), "body": text})
	}
	w.app.Create(t, "Essay", rows...)
	ada := w.as(w.ada, "/schemaless")
	refused := linkTo(t, ada, `"class_name":"Essay","format":"xlsx"`).fetch(t, ada)
	refused.WantStatus(t, http.StatusUnprocessableEntity)
	wantIn(t, refused.Body, "ask for csv")
	exportCall(t, ada, `"class_name":"Essay","format":"xlsx","skip":3`).WantError(t, "invalid_argument")
}
