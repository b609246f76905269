package security

import (
	"strings"
	"testing"
)

func TestALinkIsFilledWithEscapedValuesOrNotAtAll(t *testing.T) {
	const site = "https://app.example.com"
	for _, test := range []struct{ link, row, want string }{
		{site + "/n/{objectId}", `{"objectId":"a1"}`, site + "/n/a1"},
		{site + "/n/{slug}?x=1", `{"slug":"a/../b?c=d&e #é"}`, site + "/n/a%2F..%2Fb%3Fc%3Dd%26e%20%23%C3%A9?x=1"},
		{site + "/{row.path}/{n}#{done}", `{"path":"{n}","n":12,"done":true}`, site + "/%7Bn%7D/12#true"},
		{site + "/{team}", `{"team":{"_type":"Pointer","class":"Team","id":"t1"}}`, site + "/t1"},
		{"https://{org}.example.com/n", `{"org":"acme-1"}`, "https://acme-1.example.com/n"},

		{"https://{org}.example.com/n", `{"org":"elsewhere.test/"}`, ""},
		{site + "/n/{slug}/edit", `{"slug":".."}`, ""},
		{site + "/n/{slug}", `{"slug":""}`, ""},
		{site + "/n/{slug}", `{"slug":null}`, ""},
		{site + "/n/{slug}", `{}`, ""},
		{site + "/n/{slug}", `{"slug":["a"]}`, ""},
		{site + "/n/{slug}", `{"slug":"` + strings.Repeat("a", maxURLBytes) + `"}`, ""},
		{"", `{"objectId":"a1"}`, ""},
	} {
		policy := &Policy{Classes: map[string]ClassPolicy{"Note": {Link: test.link}}}
		if err := policy.Validate(); err != nil {
			t.Fatal(err)
		}
		view, err := policy.For(nil, Principal{}).View("Note", Find)
		if err != nil {
			t.Fatal(err)
		}
		if got := view.URL([]byte(test.row)); got != test.want {
			t.Errorf("%s with %.60s: got %q, want %q", test.link, test.row, got, test.want)
		}
	}
}
