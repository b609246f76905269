package mcp

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

func withTools(tools ...*agent.Tool) func(*fixture) {
	return func(f *fixture) { f.app.Tools = tools }
}

func sayBudget(_ context.Context, call *agent.Call) (any, error) {
	return map[string]int{"bytes": call.ResultBudget()}, nil
}

func metaOf(client string) string {
	return fmt.Sprintf(`"_meta":{%q:%q,%q:{},%q:{"name":%q}}`,
		metaVersion, statelessVersion, metaCapabilities, metaClientInfo, client)
}

func TestResultsAreSizedForTheHost(t *testing.T) {
	const call, budget = `{"name":"budget"}`, "result.structuredContent.bytes"
	f := newFixture(t, withTools(&agent.Tool{Name: "budget", Run: sayBudget}))
	otherNode := f.newNode()
	for name, want := range map[string]string{
		"claude-code":                       "49000",
		"claude-code/2.1.358 (sdk-cli)":     "49000",
		"codex-mcp-client":                  "11500",
		"gemini-cli-mcp-client":             "39000",
		"Gemini-CLI (via mcp-remote 0.1.0)": "39000",
		"Anthropic/ClaudeAI":                "80000",
		"another":                           "80000",
	} {
		c := f.client()
		c.with("User-Agent", name).rpc("tools/call", call).want(budget, want)

		params := `{"name":"budget",` + metaOf(name) + `}`
		c.stateless("tools/call", "budget").rpc("tools/call", params).want(budget, want)

		hello := fmt.Sprintf(`{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":%q}}`, name)
		id := c.rpc(methodInitialize, hello).Header().Get(headerSession)
		c.with(headerSession, id).on(otherNode).rpc("tools/call", call).want(budget, want)
	}
	nameless := f.client().initialize("2025-06-18")
	nameless.with("User-Agent", "codex-mcp-client/0.177.3").rpc("tools/call", call).want(budget, "11500")
}

func TestOurInstructionsComeFirstAndAreShort(t *testing.T) {
	const zone = "America/Argentina/ComodRivadavia"
	glossary := strings.Repeat("g", 4000)
	f := newFixture(t, withTools(&agent.Tool{Name: "whoami", Run: sayBudget}), func(f *fixture) {
		f.config.Title = "Help desk"
		f.app.Briefing = agent.Briefing{Instructions: glossary, Timezone: "Asia/Tokyo"}
		f.limits.Briefing = agent.Briefing{Instructions: "Be brief.", Timezone: zone}
	})
	c := f.client()
	initialized := c.rpc(methodInitialize, `{"protocolVersion":"2025-11-25","capabilities":{}}`)
	initialized.want("result.serverInfo", `{"name":"parse_mcp","title":"Help desk","version":"1.2.3"}`)
	discovered := c.stateless("server/discover", "").rpc("server/discover", `{`+metaOf("any")+`}`)
	discovered.want(`result._meta.io\.modelcontextprotocol/serverInfo.title`, `"Help desk"`)
	discovered.want("result.instructions", initialized.get("result.instructions").Raw)

	ours, theirs, _ := strings.Cut(initialized.get("result.instructions").Str, "\n\n")
	if len(ours) > 512 || !strings.Contains(ours, zone) || !strings.Contains(ours, "whoami") {
		t.Errorf("ours have %d characters: %s", len(ours), ours)
	}
	if theirs != glossary+"\n\nBe brief." {
		t.Errorf("the operator's are %q", theirs)
	}
}

func TestObjectArgumentsCanBeDeclaredAsText(t *testing.T) {
	echo := func(_ context.Context, call *agent.Call) (any, error) { return call.Arguments(), nil }
	tool := &agent.Tool{Name: "find", Run: echo, Args: []agent.Arg{
		{Name: "where", Type: agent.Object, Description: "A filter"},
		{Name: "pipeline", Type: agent.Objects},
		{Name: "keys", Type: agent.Names},
	}}
	const asJSON, asText = `["object","array","array"]`, `["string","string","array"]`
	for _, test := range []struct{ handler, own, want string }{
		{"", "", asJSON}, {"text", "", asText}, {"", "text", asText}, {"text", "json", asJSON},
	} {
		c := newFixture(t, withTools(tool), func(f *fixture) {
			f.app.Briefing.ObjectArguments = test.handler
			f.limits.Briefing.ObjectArguments = test.own
		}).client()
		c.rpc("tools/list", `{}`).want("result.tools.0.inputSchema.properties.@values.#.type", test.want)
		const read = `{"where":{"a":1},"pipeline":[{"b":2}]}`
		for _, sent := range []string{read, `{"where":"{\"a\":1}","pipeline":"[{\"b\":2}]"}`} {
			c.rpc("tools/call", `{"name":"find","arguments":`+sent+`}`).want("result.structuredContent", read)
		}
	}
}

func TestAnOutputSchemaIsListedOnlyWithStructuredContent(t *testing.T) {
	const schema = `{"type":"object"}`
	f := newFixture(t, withTools(&agent.Tool{Name: "budget", OutputSchema: []byte(schema), Run: sayBudget}))
	f.client().rpc("tools/list", `{}`).want("result.tools.0.outputSchema", schema)
	f.reconfigure(func(c *Config) { c.OmitStructuredContent = true })
	f.client().rpc("tools/list", `{}`).want("result.tools.0.outputSchema", "")
}

func TestAToolForMethodsIsReadOnlyUnlessOneCanChangeData(t *testing.T) {
	tool := &agent.Tool{Name: "invoke", Effect: agent.Unknown, OnlyInvokes: true, Run: sayBudget}
	open := []agent.Switch{agent.WriteTools}
	for _, test := range []struct {
		permission string
		tier       agent.Tier
		allow      []agent.Switch
		want       string
	}{
		{"write", agent.Write, open, `[false,true,true]`},
		{"write", agent.Readonly, open, `[true,false,false]`},
		{"write", agent.Write, nil, `[true,false,false]`},
		{"admin", agent.Admin, open, `[true,false,false]`},
		{"readonly", agent.Admin, open, `[true,false,false]`},
	} {
		f := newFixture(t, withTools(tool), func(f *fixture) {
			methods := []security.Method{{Name: "close", Permission: test.permission}}
			f.app.Policy.Classes["Ticket"] = security.ClassPolicy{Methods: methods}
			f.app.Allow = test.allow
			f.limits.Permissions = test.tier
		})
		const hints = "result.tools.0.annotations.[readOnlyHint,destructiveHint,openWorldHint]"
		f.client().rpc("tools/list", `{}`).want(hints, test.want)
	}
}
