package downloads

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// addRow makes a class of one row, and waits until both routes know it.
func (w *world) addRow(t *testing.T, class string, row stack.Object) {
	w.app.Create(t, class, row)
	for _, path := range []string{"/auto", "/rest"} {
		harness.Eventually(t, "the class", func() bool {
			return !exportCall(t, w.as(w.ada, path), fmt.Sprintf(`"class_name":%q`, class)).IsError
		})
	}
}

func TestColumnsThatRepeatAValueCountAsMemory(t *testing.T) {
	w := sharedWorld(t)
	w.addRow(t, "Tome", stack.Object{"objectId": "a", "body": "short"})
	var columns []string
	for i := range 64 {
		columns = append(columns, fmt.Sprintf(`{"body":"copy %d"}`, i))
	}
	arguments := `"class_name":"Tome","columns":[` + strings.Join(columns, ",") + "]"
	ada := w.as(w.ada, "/auto")
	links := []link{linkTo(t, ada, arguments), linkTo(t, ada, arguments+`,"format":"jsonl"`)}
	harness.Check(t, w.app.Master().Update(t.Context(), "Tome", "a", stack.Object{"body": strings.Repeat("a", 1<<19)}))
	for _, l := range links {
		wantIn(t, l.fetch(t, ada).Body, "max_call_memory")
	}
	wantIn(t, exportCall(t, ada, arguments).Text, "max_call_memory")
}

func TestAFileHasBytesWhole(t *testing.T) {
	w := sharedWorld(t)
	data := []byte(strings.Repeat("all of it ", 6))
	encoded := base64.StdEncoding.EncodeToString(data)
	stored := stack.Object{"__type": "Bytes", "base64": encoded}
	w.addRow(t, "Blob", stack.Object{"data": stored, "parts": []any{}})
	// Parse Server garbles Bytes that it stores in a list.
	_, err := w.database.Collection("Blob").UpdateOne(t.Context(), bson.M{}, bson.M{"$push": bson.M{"parts": data}})
	harness.Check(t, err)
	whole := `{"_type":"Bytes","base64":"` + encoded + `"}`

	for _, c := range []struct{ path, arguments string }{
		{"/auto", ""}, {"/rest", ""}, {"/auto", `,"pipeline":[{"$limit":1}]`},
	} {
		ada := w.as(w.ada, c.path)
		arguments := `"class_name":"Blob"` + c.arguments
		lines := linkTo(t, ada, arguments+`,"format":"jsonl"`).file(t, ada)
		wantIn(t, lines, `"data":`+whole)
		wantIn(t, lines, `"parts":[`+whole+"]")
		if row := records(t, linkTo(t, ada, arguments).file(t, ada))[1]; !slices.Contains(row, whole) {
			t.Errorf("%+v: the record is %q", c, row)
		}
	}
	shown := w.as(w.ada, "/auto").Call(t, "query_class", `{"class_name":"Blob"}`)
	wantIn(t, shown.Text, `"`+encoded[:50]+`..."`)
}

func TestAFileHoldsNoMarker(t *testing.T) {
	const marker, defused = "<schema_description>", `<\schema_description>`
	w := sharedWorld(t)
	w.addRow(t, "Marked", stack.Object{"next_call": marker, "inner": stack.Object{marker: "named"}})
	ada := w.as(w.ada, "/auto")

	got := records(t, linkTo(t, ada, `"class_name":"Marked","columns":["next_call"]`).file(t, ada))
	if got[1][0] != defused {
		t.Errorf("the column next_call is %q", got)
	}
	got = records(t, linkTo(t, ada, `"class_name":"Marked","pipeline":[{"$replaceWith":"$inner"}]`).file(t, ada))
	if !slices.Equal(slices.Concat(got...), []string{defused, "named"}) {
		t.Errorf("a column that is named by a marker gave %q", got)
	}
}
