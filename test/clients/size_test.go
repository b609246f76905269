package clients

import (
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/helpdesk"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// The demo's analyst has every tool that reads, those that search included.
func TestToolListsStayWithinTheirTokenBudgets(t *testing.T) {
	d := sharedDemo(t)
	for option, budget := range map[string]int{"": 3500, "tools lean": 1300} {
		caddy := d.serve(t, strings.Replace(helpdesk.Caddyfile, "scope master", "scope master\n"+option, 1))
		analyst := harness.Caller{URL: caddy.URL + "/mcp", Token: d.AnalystToken}
		tokens := len(analyst.RPC(t, "tools/list", nil).Body) / 4
		t.Logf("%q: %d tools in %d tokens", option, len(analyst.Tools(t)), tokens)
		if tokens > budget {
			t.Errorf("%q: the budget is %d tokens", option, budget)
		}
	}
}
