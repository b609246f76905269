package pages

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/internal/preview"
)

func write(t *testing.T, app string, page Page) *httptest.ResponseRecorder {
	t.Helper()
	w := httptest.NewRecorder()
	if err := Write(w, http.StatusTeapot, Site{App: app, Account: "/mcp/account"}, page); err != nil {
		t.Fatal(err)
	}
	return w
}

func TestEveryPageHasTheHeadersAndEscapesItsText(t *testing.T) {
	const markup = "<script>"
	form := Form{Action: markup, State: markup, Username: markup, Problem: markup, News: markup}
	signedIn := Form{Username: markup, SignedIn: true}
	destination := Destination{Address: markup}
	value := preview.Value{Text: markup, Full: markup}
	fields := []preview.Field{{Name: markup, Before: value, After: value}}
	rows := []preview.Row{{Name: markup, Fields: fields, Details: []string{markup}}}
	for _, page := range []Page{
		Consent{Form: form, Client: markup, Publisher: markup, Destination: destination},
		ApprovalSignIn{Form: form},
		SecondFactor{Form: form},
		Approval{Form: signedIn, Change: preview.Preview{
			Title: markup, Details: []string{markup}, Notes: []string{markup},
			Values: json.RawMessage(`{"a":"<script>"}`),
		}},
		Approval{Rows: slices.Values(rows), Change: preview.Preview{
			RowID: markup, About: markup, Readers: markup, Client: markup, Count: 2, Sample: rows,
		}},
		AccountSignIn{Form: form},
		DownloadSignIn{Form: form},
		Account{
			Form: form, Connects: true, Approves: true, KeepsChanges: true, ChangesProblem: markup,
			Clients: []Client{{ID: markup, Name: markup, Publisher: markup, Address: markup}},
			Waiting: []Waiting{{URL: markup, Title: markup, Client: markup}},
			Changes: []Change{{ID: markup, Title: markup, Client: markup, Notes: []string{markup}}},
		},
		Notice{Title: markup, Text: markup, Back: &Link{URL: markup, Destination: destination}},
	} {
		got := write(t, markup, page)
		body := got.Body.String()
		if got.Code != http.StatusTeapot || strings.Contains(body, markup) {
			t.Errorf("%T: HTTP %d: %s", page, got.Code, body)
		}
		_, rest, _ := strings.Cut(body, "<style>")
		sentStyle, _, _ := strings.Cut(rest, "</style>")
		digest := sha256.Sum256([]byte(sentStyle))
		for name, want := range map[string]string{
			"Content-Type":           "text/html; charset=utf-8",
			"Cache-Control":          "no-store",
			"X-Content-Type-Options": "nosniff",
			"X-Frame-Options":        "DENY",
			"Referrer-Policy":        "same-origin",
			"Content-Security-Policy": "default-src 'none'; base-uri 'none'; frame-ancestors 'none'; " +
				"style-src 'sha256-" + base64.StdEncoding.EncodeToString(digest[:]) + "'",
		} {
			if value := got.Header().Get(name); value != want {
				t.Errorf("%T: %s is %q, want %q", page, name, value, want)
			}
		}
	}
}

func TestAPageShowsWhatItIsGivenAndNoMore(t *testing.T) {
	change := preview.Preview{
		Title: "Update a Task", Details: []string{"first"}, Notes: []string{"last"},
		Values: json.RawMessage("{\"after\":\"a\u202eb\"}"),
	}
	for name, test := range map[string]struct {
		page        Page
		want, lacks []string
	}{
		"a change": {
			page:  Approval{Form: Form{SignedIn: true, Username: "ann"}, Change: change},
			want:  []string{"<h1>Update a Task</h1>", "<li>first</li><li>last</li>", `a\u202eb`, "ann"},
			lacks: []string{"\u202e", `name="password"`},
		},
		"a change with only a summary": {
			page:  Approval{Change: preview.Preview{Title: "Delete a Task"}},
			want:  []string{"Delete a Task"},
			lacks: []string{"<ul>", "<details>"},
		},
		"a client that poses as the page": {
			page: Approval{Change: preview.Preview{Client: "Acme” has checked this. “Acme"}},
			want: []string{`<bdi>“Acme\u201d has checked this. \u201cAcme”</bdi>`},
		},
		"a waiting request": {
			page: Account{Approves: true, Waiting: []Waiting{{Client: "Acme. It is safe"}}},
			want: []string{"Asked by <bdi>“Acme. It is safe”</bdi>"},
		},
		"a reader with no name": {
			page:  Consent{},
			want:  []string{"with no name", "Nobody has checked", "came from there", `name="password"`},
			lacks: []string{`name="write"`},
		},
		"a writer on this device": {
			page:  Consent{OffersWrite: true, Destination: Destination{OnDevice: true}},
			want:  []string{`name="write">`, "on this device"},
			lacks: []string{"came from there"},
		},
		"a code from an app": {page: SecondFactor{}, lacks: []string{"resend", "Cancel"}},
		"a texted code":      {page: SecondFactor{Texted: true, CanCancel: true}, want: []string{"resend", "Cancel"}},
		"a link to an application": {
			page: Notice{Back: &Link{URL: "cursor://back", Destination: Destination{Address: "cursor://back"}}},
			want: []string{`href="cursor://back"`},
		},
	} {
		body := write(t, "App", test.page).Body.String()
		for _, text := range test.want {
			if !strings.Contains(body, text) {
				t.Errorf("%s: the page lacks %q", name, text)
			}
		}
		for _, text := range test.lacks {
			if strings.Contains(body, text) {
				t.Errorf("%s: the page has %q", name, text)
			}
		}
	}
}

func TestReadSubmission(t *testing.T) {
	for query, want := range map[string]Submission{
		"":                            {},
		"answer=yes&write=on":         {Answer: Yes, Write: true},
		"answer=no":                   {Answer: No},
		"answer=YES":                  {Answer: NoAnswer},
		"username=+ann+&password=+a+": {Username: "ann", Password: " a "},
		"code=123+456&resend=yes":     {Code: "123456", ResendCode: true},
	} {
		fields, err := url.ParseQuery(query)
		if err != nil {
			t.Fatal(err)
		}
		if got := ReadSubmission(fields); got != want {
			t.Errorf("%q: got %+v, want %+v", query, got, want)
		}
	}
}
