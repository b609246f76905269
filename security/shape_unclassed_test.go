package security

import (
	"strings"
	"testing"
)

func TestUnclassedPointersAreBlankedWithoutUnescapingText(t *testing.T) {
	access := testPolicy.For(testSchema(t, ""), member1)
	start := `{"objectId":"a",` + strings.Repeat(`"text":"\u0001\u0002",`, 1000) + `"tags":[1, `
	var got Row
	allocations := testing.AllocsPerRun(1, func() {
		got = access.BlankUnclassed(Row(start+`{"objectId":"b"}]}`), "Order", false, func(string) bool { return true })
	})
	if end, _ := strings.CutPrefix(string(got), start); end != `{"__redacted":true}]}` {
		t.Errorf("the row ends in %.100s", end)
	}
	if allocations > 100 {
		t.Errorf("made %v allocations", allocations)
	}
}
