package compactjson

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/tidwall/gjson"
)

func FuzzMembersAgreeWithGJSON(f *testing.F) {
	for _, seed := range []string{
		`{}`, `[]`, `"text"`, `1`, ``, `{"a`, `{"a":`, `["\`, `[[[`, `{"a":"\\\`,
		`{"a":1,"a":-2.5e+3,"":null,"b":[true,{"c":"]}"}],"d":{}}`,
		` { "a" : "x\\" ,` + "\r\n\t" + `"b\"\u0063" : [ "\\\"" , [ ] ] } `,
		`["","\"","\\\\",{"\u005f_type":"Pointer"},false]`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var got, want []string
		for key, value := range Members(text) {
			got = append(got, key, Unquote(key), value, Unquote(value))
		}
		var starts, wantStarts []int
		for _, value := range (Span{Text: text, Start: 7}).Members() {
			starts = append(starts, value.Start-7)
		}
		parsed := gjson.Parse(text)
		if !json.Valid([]byte(text)) {
			return // It has only to end.
		}
		for key, value := range parsed.ForEach {
			if parsed.Type == gjson.JSON {
				want = append(want, key.Raw, key.Str, value.Raw, value.Str)
				wantStarts = append(wantStarts, value.Index)
			}
		}
		if !slices.Equal(starts, wantStarts) {
			t.Errorf("%s: values start at %v, want %v", text, starts, wantStarts)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	})
}
