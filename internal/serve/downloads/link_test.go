package downloads

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/download"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/oauth"
)

var madeAt = time.Date(2025, time.March, 4, 5, 6, 7, 0, time.UTC)

func serverWith(secret string) *Server {
	pages := oauth.New(oauth.Config{})
	pages.Start(oauth.State{Secret: func() []byte { return []byte(secret) }})
	return &Server{
		Pages:     pages,
		AddressOf: func(*http.Request) string { return "https://example.com/mcp" },
		VisitOf:   func(r *http.Request) oauth.Request { return oauth.Request{Request: r} },
		Now:       func() time.Time { return madeAt },
	}
}

func TestALinkOpensUnderItsOwnKeyForAnHour(t *testing.T) {
	s := serverWith("one")
	const arguments = `{"class_name":"Ticket","where":{"subject":"<é>"},"format":"xlsx"}`
	request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/mcp", nil)
	made, err := s.Linker(request).Link(download.Owner{Principal: "ada"}, json.RawMessage(arguments), 7)
	if err != nil {
		t.Fatal(err)
	}
	sealed, isVersioned := strings.CutPrefix(made.URL, "https://example.com/mcp?download=pme1_")
	if !isVersioned {
		t.Fatalf("the link is %s", made.URL)
	}
	l, err := s.open("pme1_" + sealed)
	if err != nil || string(l.Arguments) != arguments || l.RowCount != 7 {
		t.Fatalf("it opens as %+v, with %v", l, err)
	}
	if l.hasExpired(made.Expires.Add(-time.Second)) || !l.hasExpired(madeAt.Add(time.Hour)) {
		t.Errorf("it was made at %s, and expires at %d", madeAt, l.Expires)
	}
	if foreign, err := serverWith("two").open("pme1_" + sealed); foreign != nil || err != nil {
		t.Errorf("under another key it opens as %+v, with %v", foreign, err)
	}
}

func TestAFileNameHoldsOnlyAPlainClassName(t *testing.T) {
	for class, want := range map[string]string{
		`"Ticket"`: "Ticket", `"_User"`: "User", `"a\"\r\nSet-Cookie: b"`: "export", `"../x"`: "export",
	} {
		header := http.Header{}
		serverWith("one").describeFile(header, &link{Arguments: json.RawMessage(`{"class_name":` + class + `}`)})
		if got := header.Get("Content-Disposition"); got != "attachment; filename="+want+"-2025-03-04.csv" {
			t.Errorf("%s gives %s", class, got)
		}
	}
}
