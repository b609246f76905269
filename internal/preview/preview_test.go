package preview

import (
	"reflect"
	"testing"
)

func TestAPreviewKeepsItsTextFormAndSurvivesIt(t *testing.T) {
	previews := map[string]Preview{
		"Approve?\n\n":           {Heading: "Approve?"},
		"Approve?\n\n  Delete x": {Heading: "Approve?", Summary: "  Delete x"},
		"Approve?\n\nRun x\n  a: 1\n  \n    b: 2\nA dry run gave: 3": {
			Heading: "Approve?",
			Summary: "Run x",
			Details: []string{"a: 1", "", "  b: 2"},
			Notes:   []string{"A dry run gave: 3"},
			Values:  []byte(`{"tool":"x"}`),
		},
	}
	for message, p := range previews {
		if got := p.Message(); got != message {
			t.Errorf("the message is %q, want %q", got, message)
		}
		if got := Decode(message, p.Values); !reflect.DeepEqual(got, p) {
			t.Errorf("%q decodes to %+v, want %+v", message, got, p)
		}
	}
}

func TestValuesAreIndented(t *testing.T) {
	cases := map[string]string{
		"":                                     "",
		`{"tool":"delete_object","args":null}`: "{\n  \"tool\": \"delete_object\",\n  \"args\": null\n}\n",
	}
	for values, want := range cases {
		if got := (Preview{Values: []byte(values)}).IndentedValues(); got != want {
			t.Errorf("%q gives %q, want %q", values, got, want)
		}
	}
}
