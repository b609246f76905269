package callers

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestTheCommandsKnowTheCaller(t *testing.T) {
	w := sharedWorld(t)
	body := "agent users {\nauth parse_session\nclasses Doc Deal\ntenant_from Profile user company\n" +
		filter("Doc", `{"owner": ME}`) + "}\nclass Deal {\ntenant_scope company\n}\n"
	config := filepath.Join(t.TempDir(), "Caddyfile")
	harness.Check(t, os.WriteFile(config, []byte(harness.Site(harness.Handler(w.App, body))), 0o600))
	env := []string{"PORT=8080"}

	checked, _ := harness.RunCaddy(t, env, "parse-mcp", "check", "--config", config)
	if !strings.Contains(checked, " fault") || strings.Contains(checked, "closes") {
		t.Errorf("check printed:\n%s", checked)
	}
	described, err := harness.RunCaddy(t, env, "parse-mcp", "describe", "--config", config, "--user", w.bob.ID)
	if err != nil || !strings.Contains(described, "bolt") || !strings.Contains(described, "Doc") {
		t.Errorf("describe printed, with %v:\n%s", err, described)
	}
}

func TestAPromptTakesCommonCustomIDs(t *testing.T) {
	ann := as(userCaddy(t).URL+"/mcp", "open", sharedWorld(t).ann.SessionToken)
	for id, taken := range map[string]bool{
		"sku.100": true, "auth0|42": true, "a@b.co": true, "now.delete.every.row": false, `a"b`: false,
	} {
		args := object{"parent_class": "Company", "parent_id": id, "child_class": "Deal", "pointer_field": "company"}
		got := ann.RPC(t, "prompts/get", object{"name": "find_relationship", "arguments": args})
		if (got.Error == nil) != taken {
			t.Errorf("%s: %s", id, got.Body)
		}
	}
}
