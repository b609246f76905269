package tools

import (
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

func TestAMeasureHasOneAlias(t *testing.T) {
	for text, want := range map[string]writtenMeasure{
		"count":                   {operation: opCount},
		" count  AS n ":           {operation: opCount, alias: "n"},
		"sum:cost as total":       {operation: opSum, field: "cost", alias: "total"},
		"sum(cost)   as   total":  {operation: opSum, field: "cost", alias: "total"},
		"sum:cost as first as to": {operation: opSum, field: "cost as first", alias: "to"},
	} {
		if got := parseMeasure(text); got != want {
			t.Errorf("%q: got %+v, want %+v", text, got, want)
		}
	}
	// A pass over the text for each alias would outlast the test.
	if got := parseMeasure("count" + strings.Repeat(" as a", 200_000)); got.alias != "a" {
		t.Errorf("got the alias %q", got.alias)
	}
}

func TestQuantitiesCompareExactly(t *testing.T) {
	ascending := strings.Fields("-1e9999 -1 -1e-9999 0 1e-9999 0.1 0.10000000000000000001 9007199254740992 " +
		"9007199254740993 1e308 1e9998 1e9999")
	for i, first := range ascending {
		for j, second := range ascending {
			a, _ := readQuantity(gjson.Parse(first))
			b, _ := readQuantity(gjson.Parse(second))
			if got := a.compare(b); (got < 0) != (i < j) || (got > 0) != (i > j) {
				t.Errorf("%s against %s: got %d", first, second, got)
			}
		}
	}
}
