package downloads

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestADownloadEndsWithItsPolicy(t *testing.T) {
	w := sharedWorld(t)
	const login = "agent people {\n auth parse_login\n}\n"
	handler := w.handler("/mcp", w.mongo()+users+login)
	caddy := harness.StartCaddy(t, harness.Site(handler))
	ada := harness.Caller{URL: caddy.URL + "/mcp", Token: w.ada.SessionToken}
	l := linkTo(t, ada, everyScan)
	browser := newVisitor(t)
	browser.signIn(t, linkTo(t, ada, someOrders).file(t, browser.Caller), "ada")
	reload := func(handlers ...string) { harness.Check(t, caddy.Reload(t.Context(), harness.Site(handlers...))) }

	//nolint:bodyclose // begin closes it with the test
	spared := l.begin(t, ada, http.MethodGet)
	reload(handler, w.handler("/neighbour", users))
	whole, err := io.ReadAll(spared.Body)
	harness.Check(t, err)
	if got := len(records(t, string(whole))); got != scans+1 {
		t.Errorf("after a reload that left its handler alone, a download has %d records", got)
	}

	for name, next := range map[string]string{
		"narrowed": w.handler("/mcp", w.mongo()+users+login+"class Scan {\n fields createdAt\n}"),
		"removed":  w.handler("/neighbour", users),
	} {
		t.Run(name, func(t *testing.T) {
			reload(handler)
			//nolint:bodyclose // begin closes them with the test
			byHeader, byCookie := l.begin(t, ada, http.MethodGet), l.begin(t, browser.Caller, http.MethodGet)
			reload(next)
			wantBroken(t, byHeader)
			wantBroken(t, byCookie)
			if name == "narrowed" && strings.Contains(l.file(t, browser.Caller), "xxx") {
				t.Error("a new fetch has the field that was taken away")
			}
		})
	}
}
