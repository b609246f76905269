package functions

import (
	"slices"
	"testing"
)

func TestANamedQueryCanBeChartedAndAFunctionCannot(t *testing.T) {
	nils := sharedWorld(t).odd("nils")
	for _, tool := range []string{"optional_rows", "optional_stages"} {
		table := succeed(t, nils, "show_chart", `{"kind": "table", "tool": "`+tool+`", "y": "name"}`)
		// An Item with no name has a row too.
		var want []string
		for _, row := range succeed(t, nils, tool, `{}`).Get("results").Array() {
			want = append(want, row.Get("name").Str)
		}
		slices.Sort(want)
		wantTexts(t, texts(table.Get("rows.#.0")), want)
	}
	paged := succeed(t, nils, "show_chart", `{"kind": "table", "tool": "dated", "arguments": {"day": "last 7 days"}}`)
	wantJSON(t, paged.Get("[row_count,truncated]"), "[5,true]")
	wantRefused(t, nils.Call(t, "show_chart", `{"kind": "table", "tool": "echo"}`), "invalid_argument", "cannot run")
}
