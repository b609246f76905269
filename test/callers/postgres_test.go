package callers

import (
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestTheCallerOnPostgres(t *testing.T) {
	w := &world{App: harness.NewApp(t, stack.ParseOptions{DatabaseURI: harness.NewPostgres(t).URI})}
	w.ann = w.userWithID(t, "ann@b.co", nil)
	w.bob = w.userWithID(t, "bob", nil)
	w.dan = w.userWithID(t, "dan", nil)
	w.seedDocs(t)
	w.Create(t, "Team", object{"objectId": "a/1", "members": []any{w.ann.Pointer()}})
	body := common + "class Team {\ntenant_scope objectId\n}\n" +
		agents("team", "tenant_from Team members objectId", false)
	for _, c := range userFilters {
		body += agents(c.agent, filter("Doc", c.filter), false)
	}
	url := harness.Serve(t, w.App, body)
	for _, c := range userFilters {
		wantRows(t, as(url, c.agent, w.ann.SessionToken), "Doc", `{}`, strings.Fields(c.want)...)
	}
	wantRows(t, as(url, "team", w.ann.SessionToken), "Team", `{"objectId": "a/1"}`, "a/1")
}
