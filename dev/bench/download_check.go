package main

import (
	"archive/zip"
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/tidwall/gjson"
)

func checkRowCount(rows int) error {
	if rows != downloadRows {
		return fmt.Errorf("%d rows came, and not %d", rows, downloadRows)
	}
	return nil
}

// printed returns a ticket's values by column, as text.
func (t storedTicket) printed() map[string]string {
	date := func(at time.Time) string { return at.Format("2006-01-02T15:04:05.000Z") }
	return map[string]string{
		"objectId": t.Row.ID, "createdAt": date(t.Row.CreatedAt), "updatedAt": date(t.Row.UpdatedAt),
		"subject": t.Subject, "body": t.Body, "status": t.Status, "queue": t.Queue,
		"priority": strconv.Itoa(int(t.Priority)), "hours": strconv.FormatFloat(t.Hours, 'f', -1, 64),
		"urgent": strconv.FormatBool(t.Urgent), "dueAt": date(t.DueAt), "tags": `["export","reports"]`,
		"project": t.Project[len("Project$"):],
	}
}

func checkCSV(file []byte) error {
	reader := csv.NewReader(bytes.NewReader(bytes.TrimPrefix(file, []byte("\uFEFF"))))
	headers, err := reader.Read()
	if err != nil {
		return err
	}
	for row := 0; ; row++ {
		record, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return checkRowCount(row)
		}
		if err != nil {
			return err
		}
		want := ticketInRow(row).printed()
		for i, name := range headers {
			if record[i] != want[name] || len(headers) != len(want) {
				return fmt.Errorf("row %d is %q, and not %q", row, record, want)
			}
		}
	}
}

func checkLines(file []byte) error {
	row := 0
	for line := range bytes.Lines(file) {
		want := ticketInRow(row).printed()
		for name, value := range gjson.ParseBytes(line).ForEach {
			if name.Str == "project" {
				value = value.Get("id")
			}
			if value.String() != want[name.Str] {
				return fmt.Errorf("row %d has the wrong %s: %s", row, name.Str, line)
			}
			delete(want, name.Str)
		}
		if len(want) > 0 {
			return fmt.Errorf("row %d lacks %q", row, want)
		}
		row++
	}
	return checkRowCount(row)
}

// checkXLSX looks for each row's id and subject. The tests have LibreOffice read the other kinds of cell.
func checkXLSX(file []byte) error {
	archive, err := zip.NewReader(bytes.NewReader(file), int64(len(file)))
	if err != nil {
		return err
	}
	sheet, err := archive.Open("xl/worksheets/sheet1.xml")
	if err != nil {
		return err
	}
	defer sheet.Close()
	rows := bufio.NewScanner(sheet)
	rows.Split(splitRows)
	rows.Scan() // the headers
	row := 0
	for ; rows.Scan(); row++ {
		want := ticketInRow(row)
		for _, text := range []string{want.Row.ID, want.Subject} {
			if !bytes.Contains(rows.Bytes(), []byte(">"+text+"<")) {
				return fmt.Errorf("row %d lacks %s: %s", row, text, rows.Bytes())
			}
		}
	}
	return errors.Join(rows.Err(), checkRowCount(row))
}

func splitRows(data []byte, _ bool) (advance int, row []byte, _ error) {
	const end = "</row>"
	row, _, found := bytes.Cut(data, []byte(end))
	if !found {
		return 0, nil, nil
	}
	return len(row) + len(end), row, nil
}
