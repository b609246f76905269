package parse

import (
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
)

func TestNullsAreFoundWithoutUnescapingText(t *testing.T) {
	value := `{` + strings.Repeat(`"text":"\u0001\u0002",`, 1000) + `"lines":["null",{"qty":null}]}`
	var check nullCheck
	allocations := testing.AllocsPerRun(1, func() {
		check = nullCheck{}
		check.note(t.Context(), storedIn{"Item", "a"}, place{"info", "info"}, compactjson.Span{Text: value}, 0)
	})
	found := check.nulls["Item"][place{path: "info.lines.1.qty", spread: "info.lines.qty"}]
	if check.places != 1 || len(found) != 1 || found[0].offset != strings.LastIndex(value, "null") {
		t.Errorf("found %v", check.nulls)
	}
	if allocations > 100 {
		t.Errorf("made %v allocations", allocations)
	}
}
