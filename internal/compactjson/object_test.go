package compactjson

import (
	"testing"

	"github.com/tidwall/gjson"
)

func TestAnObjectKeepsItsOrderAndSpelling(t *testing.T) {
	var object Object
	object.Add(`z"`, Array([]string{"1.0", String("a\n")}))
	for key, value := range gjson.Parse(`{"\u0061": "<b>"}`).ForEach {
		object.Copy(key, value)
	}
	if got, want := string(object.Finish()), `{"z\"":[1.0,"a\n"],"\u0061":"<b>"}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if got := string(object.Finish()); got != "{}" {
		t.Errorf("an empty object is %s", got)
	}
}
