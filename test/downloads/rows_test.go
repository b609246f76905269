package downloads

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// asPrinted returns one of Parse Server's rows as the tools print it under the tests' policy.
func asPrinted(row stack.Object) stack.Object {
	for _, withheld := range []string{"ACL", "margin", "className", "__type"} {
		delete(row, withheld)
	}
	if date, ok := row["dueAt"].(map[string]any); ok {
		row["dueAt"] = date["iso"]
	}
	if row["customer"] != nil {
		row["customer"] = map[string]any{"_type": "Pointer", "class": "Customer", "id": "zoe"}
	}
	return row
}

func asCell(tb testing.TB, name string, value any) string {
	switch text, isText := value.(string); {
	case value == nil:
		return ""
	case isText:
		return text
	case name == "customer":
		return "zoe"
	}
	encoded, err := json.Marshal(value)
	harness.Check(tb, err)
	return string(encoded)
}

func wantLines(t *testing.T, file string, want []stack.Object) {
	t.Helper()
	lines := slices.Collect(strings.Lines(file))
	if len(lines) != len(want) {
		t.Fatalf("got %d lines, want %d", len(lines), len(want))
	}
	for i, line := range lines {
		var got stack.Object
		harness.Check(t, json.Unmarshal([]byte(line), &got))
		if !reflect.DeepEqual(got, want[i]) {
			t.Fatalf("line %d is %v, want %v", i, got, want[i])
		}
	}
}

func wantRecords(t *testing.T, file string, want []stack.Object) {
	t.Helper()
	all := records(t, file)
	headers := all[0]
	if len(all)-1 != len(want) {
		t.Fatalf("got %d records, want %d", len(all)-1, len(want))
	}
	for i, row := range want {
		for name := range row {
			if !slices.Contains(headers, name) {
				t.Fatalf("no column %s among %v", name, headers)
			}
		}
		for j, name := range headers {
			if got, want := all[i+1][j], asCell(t, name, row[name]); got != want {
				t.Fatalf("%s of record %d is %q, want %q", name, i, got, want)
			}
		}
	}
}

func TestADownloadEqualsWhatParseServerShowsTheCaller(t *testing.T) {
	w := sharedWorld(t)
	all := stack.Query{Order: "objectId"}
	for _, test := range []struct {
		name, path, class, arguments string
		query                        stack.Query
	}{
		{"from MongoDB", "/auto", "Order", "", all},
		{"through Parse Server", "/rest", "Order", "", all},
		{"with no schema", "/schemaless", "Order", "", all},
		{"under triggers", "/auto", "Guarded", "", all},
		{"in an order with ties", "/rest", "Order", `,"order":"-total"`, stack.Query{Order: "-total,objectId"}},
		{"newest first", "/auto", "Order", `,"order":"-createdAt"`, stack.Query{Order: "-createdAt,objectId"}},
		{
			"filtered and skipped", "/auto", "Order", `,"where":{"paid":true},"skip":7,"keys":["item"]`,
			stack.Query{Where: stack.Object{"paid": true}, Order: "objectId", Skip: 7, Keys: "item"},
		},
		{
			"by id", "/rest", "Order", `,"where":{"objectId":"o000001"}`,
			stack.Query{Where: stack.Object{"objectId": "o000001"}},
		},
		{"with no rows", "/auto", "Order", `,"where":{"number":-1}`, stack.Query{Where: stack.Object{"number": -1}}},
		{"of a pipeline", "/auto", "Order", `,"pipeline":[{"$sort":{"objectId":1}}]`, all},
	} {
		t.Run(test.name, func(t *testing.T) {
			want, err := w.app.As(w.ada.SessionToken).Find(t.Context(), test.class, test.query)
			harness.Check(t, err)
			for _, row := range want {
				asPrinted(row)
			}
			ada := w.as(w.ada, test.path)
			arguments := fmt.Sprintf(`"class_name":%q%s`, test.class, test.arguments)
			l := linkTo(t, ada, arguments)
			if l.RowCount != len(want) {
				t.Errorf("row_count is %d, want %d", l.RowCount, len(want))
			}
			wantRecords(t, l.file(t, ada), want)
			if test.class != "Guarded" {
				wantLines(t, linkTo(t, ada, arguments+`,"format":"jsonl"`).file(t, ada), want)
			}
		})
	}
}

func TestColumnsFollowPointersAndTakeTheirHeaders(t *testing.T) {
	w := sharedWorld(t)
	const arguments = `"class_name":"Order","limit":2,"columns":["_id",{"customer.name":"=Who"},"tags.length"]`
	for _, path := range []string{"/auto", "/rest"} {
		ada := w.as(w.ada, path)
		const table = "_id,'=Who,tags.length\r\no000001,Zoë,2\r\no000002,Zoë,2\r\n"
		l := linkTo(t, ada, arguments)
		if got := l.file(t, ada); got != "\uFEFF"+table {
			t.Errorf("%s gave %q", path, got)
		}
		if l.Preview != strings.ReplaceAll(table, "\r", "") || !l.Truncated || l.RowCount != 2 {
			t.Errorf("%s: the link is %+v", path, l)
		}
		lines := linkTo(t, ada, arguments+`,"format":"jsonl"`).file(t, ada)
		wantIn(t, lines, `{"_id":"o000001","=Who":"Zoë","tags.length":2}`+"\n")

		included := linkTo(t, ada, `"class_name":"Order","include":["customer"],"format":"jsonl"`).file(t, ada)
		if got := strings.Count(included, `"name":"Zoë"`); got != orders*3/4 {
			t.Errorf("%s included %d customers", path, got)
		}
		without := linkTo(t, ada, `"class_name":"Order","keys":["-item"],"limit":1`).file(t, ada)
		if headers := records(t, without)[0]; slices.Contains(headers, "item") || !slices.Contains(headers, "total") {
			t.Errorf("%s: without item, the headers are %v", path, headers)
		}
	}
}

func TestAnExportThatIsCutOffersTheDownload(t *testing.T) {
	w := sharedWorld(t)
	ada := w.as(w.ada, "/auto")
	var cut struct {
		Hint     string
		RowCount int                                         `json:"row_count"`
		NextCall struct{ Arguments struct{ Cursor string } } `json:"next_call"`
	}
	ada.Call(t, "export_data", `{"class_name":"Order"}`).Decode(t, &cut)
	wantIn(t, cut.Hint, "download: true")

	result := exportCall(t, ada, `"class_name":"Order"`)
	if len(result.Text) > 1400 {
		t.Errorf("the link takes %d bytes: %s", len(result.Text), result.Text)
	}
	t.Log(result.Text)
	rest := linkTo(t, ada, fmt.Sprintf(`"class_name":"Order","cursor":%q`, cut.NextCall.Arguments.Cursor))
	if got := len(records(t, rest.file(t, ada))) - 1; got != orders*3/4-cut.RowCount || got != rest.RowCount {
		t.Errorf("after %d rows, the cursor gave %d, and row_count %d", cut.RowCount, got, rest.RowCount)
	}
}

func TestTooManyRowsAreRefusedAndNeverCut(t *testing.T) {
	w := sharedWorld(t)
	ada := w.as(w.ada, "/small")
	for _, arguments := range []string{
		`"class_name":"Order"`, `"class_name":"Order","limit":101`, `"class_name":"Guarded"`,
		`"class_name":"Order","pipeline":[{"$match":{"paid":true}}]`,
	} {
		result := exportCall(t, ada, arguments)
		result.WantError(t, "invalid_argument")
		wantIn(t, result.Text, "max_download_rows")
	}
	if got := records(t, linkTo(t, ada, `"class_name":"Order","row_cap":100`).file(t, ada)); len(got) != 101 {
		t.Errorf("a row_cap of 100 gave %d records", len(got))
	}

	w.app.Create(t, "Growing", slices.Repeat([]stack.Object{{"n": 1}}, 100)...)
	harness.Eventually(t, "the class", func() bool { return !exportCall(t, ada, `"class_name":"Growing"`).IsError })
	l := linkTo(t, ada, `"class_name":"Growing"`)
	l.file(t, ada)
	w.app.Create(t, "Growing", stack.Object{"n": 2})
	refused := l.fetch(t, ada)
	refused.WantStatus(t, http.StatusUnprocessableEntity)
	wantIn(t, refused.Body, "max_download_rows")
}

func TestBadArgumentsSayWhatWouldWork(t *testing.T) {
	w := sharedWorld(t)
	ada := w.as(w.ada, "/auto")
	var ids []string
	for range 600 {
		ids = append(ids, randomID())
	}
	longFilter := `"where":{"objectId":{"$in":["` + strings.Join(ids, `","`) + `"]}}`
	longPath := `{"item.` + strings.Repeat("a", 256) + `":"Item"}`
	for arguments, advice := range map[string]string{
		`"download":true,"format":"markdown"`: "csv, xlsx or jsonl",
		`"format":"xlsx"`:                     "download: true",
		`"download":true,"limit":-1`:          "negative",
		`"download":true,` + longFilter:       "several downloads",
		`"columns":[` + longPath + `]`:        "at most 256 bytes",

		`"download":true,"pipeline":[{"$limit":5}],"where":{"paid":true}`:         "$match",
		`"download":true,"pipeline":[{"$limit":5}],"order":"-createdAt"`:          "$sort",
		`"download":true,"format":"jsonl","columns":["paid",{"objectId":"paid"}]`: "Rename",
	} {
		result := ada.Call(t, "export_data", `{"class_name":"Order",`+arguments+"}")
		result.WantError(t, "invalid_argument")
		wantIn(t, result.Text, advice)
	}
	exportCall(t, ada, `"class_name":"Order","keys":["margin"]`).WantError(t, "access_denied")
}

func randomID() string { return rand.Text()[:16] }
