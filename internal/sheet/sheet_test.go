package sheet

import (
	"archive/zip"
	"bytes"
	"encoding/xml"
	"io"
	"io/fs"
	"strings"
	"testing"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func fileOf(t *testing.T, start func(io.Writer, []string) (Writer, error), cell Cell) []byte {
	t.Helper()
	var file bytes.Buffer
	w, err := start(&file, []string{"a"})
	check(t, err)
	check(t, w.Write([]Cell{cell}))
	check(t, w.Close())
	return file.Bytes()
}

func TestCSVCells(t *testing.T) {
	for cell, want := range map[Cell]string{
		{}:                        `""`,
		{Number, "-5"}:            "-5",
		{Text, "-5"}:              "'-5",
		{Date, "=1+1"}:            "'=1+1",
		{Text, " \x00=1"}:         "' \x00=1",
		{Text, "a;=1"}:            `"a;=1"`,
		{Text, `"a" b"`}:          `"""a"" b"""`,
		{Text, "one\rtwo\nthree"}: "\"one\rtwo\nthree\"",
	} {
		if got := string(fileOf(t, NewCSV, cell)); got != "\uFEFFa\r\n"+want+"\r\n" {
			t.Errorf("%+v gives %q", cell, got)
		}
	}
}

func TestXLSXCells(t *testing.T) {
	for cell, want := range map[Cell]string{
		{Number, "-1.5e+300"}:              `"><v>-1.5e+300</v>`,
		{Number, "-123456789012345"}:       `s="3"><v>-123456789012345</v>`,
		{Number, "1234567890123456"}:       `>1234567890123456</t>`,
		{Date, "2025-01-31T12:00:00.000Z"}: `s="2"><v>45688.5</v>`,
		{Date, "1900-02-28T00:00:00.000Z"}: `>1900-02-28T00:00:00.000Z</t>`,
		{Date, "2025-01-31"}:               `>2025-01-31</t>`,
		{Text, "=1"}:                       `s="4" t="inlineStr"`,
		{Text, "\x00\r\x1b\uFFFF\xff]]>"}:  ">_x0000__x000D__x001B__xFFFF_\uFFFD]]&gt;<",
		{Text, "_x0041\x01"}:               ">_x005F_x0041_x0001_<",
	} {
		file := fileOf(t, NewXLSX, cell)
		archive, err := zip.NewReader(bytes.NewReader(file), int64(len(file)))
		check(t, err)
		sheet, err := fs.ReadFile(archive, "xl/worksheets/sheet1.xml")
		check(t, err)
		check(t, xml.Unmarshal(sheet, new(struct{})))
		if !bytes.Contains(sheet, []byte(want)) {
			t.Errorf("%+v: want %s in %s", cell, want, sheet)
		}
	}
}

func TestXLSXKeepsToExcelsLimits(t *testing.T) {
	for index, want := range map[int]string{0: "A", 25: "Z", 26: "AA", 701: "ZZ", MaxColumns - 1: "XFD"} {
		if got := columnLetters(index); got != want {
			t.Errorf("column %d is %s, want %s", index, got, want)
		}
	}
	w, err := NewXLSX(io.Discard, []string{"a"})
	check(t, err)
	check(t, w.Write([]Cell{{Text, strings.Repeat("é", maxCellLength)}}))
	if w.Write([]Cell{{Text, strings.Repeat("🎉", maxCellLength/2+1)}}) == nil {
		t.Error("a text of too many UTF-16 code units was written")
	}
	w.(*xlsxWriter).rows = MaxXLSXRows
	check(t, w.Write([]Cell{{}}))
	if w.Write([]Cell{{}}) == nil {
		t.Error("a row past the sheet's last was written")
	}
}
