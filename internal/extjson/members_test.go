package extjson

import (
	"testing"

	"github.com/tidwall/gjson"
)

func TestEachSpellingOfAValueIsRead(t *testing.T) {
	for _, c := range []struct {
		value, tag, date string
		hasOperator      bool
	}{
		{value: `"today"`, date: "today"},
		{value: `{"__type": "Date", "iso": "2025-01-01"}`, tag: "Date", date: "2025-01-01"},
		{value: `{"_type": "Pointer"}`, tag: "Pointer"},
		{value: `{"$date": "2025-01-01"}`, date: "2025-01-01"},
		{value: `{"$gt": "2025-01-01"}`, hasOperator: true},
		{value: `["$gt", "iso"]`},
	} {
		value := gjson.Parse(c.value)
		tag, date, hasOperator := TypeTag(value), DateText(value), HasDollarKey(value, "$date")
		if tag != c.tag || date != c.date || hasOperator != c.hasOperator {
			t.Errorf("%s has the tag %q, the date %q, and an operator: %t", c.value, tag, date, hasOperator)
		}
	}
}

func TestAKeyIsNoPath(t *testing.T) {
	object := gjson.Parse(`{"a": {"b": 1}, "a.b": 2}`)
	if got := Member(object, "a.b").Raw; got != "2" {
		t.Errorf("got %s", got)
	}
}
