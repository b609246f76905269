package caddymodule

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

var agentOptions = options[Agent]{
	"auth":             {"<kind> [<argument>...] {…}", once, parseAuth},
	"match":            {"[<matcher>...] {…}", once, parseMatch},
	"scope":            {"master|public|session|user|role|impersonate [<value>] [mint]", once, parseScope},
	"permissions":      text("readonly|write|admin", func(a *Agent) *string { return &a.Permissions }),
	"tools":            list("<name>...", func(a *Agent) *[]string { return &a.Tools.Only }),
	"except_tools":     list("<name>...", func(a *Agent) *[]string { return &a.Tools.Except }),
	"classes":          list("<class>...", func(a *Agent) *[]string { return &a.Classes.Only }),
	"except_classes":   list("<class>...", func(a *Agent) *[]string { return &a.Classes.Except }),
	"methods":          list("<name>...", func(a *Agent) *[]string { return &a.Methods.Only }),
	"except_methods":   list("<name>...", func(a *Agent) *[]string { return &a.Methods.Except }),
	"filter":           {"<class>|* <json>", freely, parseFilter},
	"tenant":           {"<value> [<class>...]", freely, parseTenant},
	"tenant_from_role": {"<prefix> [<class>...]", perName, parseTenantFromRole},
	"tenant_bypass":    {"[<class>...]", once, parseTenantBypass},
	"principal":        text("<placeholder>", func(a *Agent) *string { return &a.Principal }),
	"embed_budget":     number(func(a *Agent) *int { return &a.EmbedBudget }),
	"label":            text("<text>", func(a *Agent) *string { return &a.Label }),
	"rate_limit":       rateLimit(func(a *Agent) **RateLimit { return &a.RateLimit }),
}

func parseAgent(h *Handler, l *line) error {
	h.Agents = append(h.Agents, Agent{Name: l.args[0]})
	return agentOptions.parseBlock(l, &h.Agents[len(h.Agents)-1])
}

func parseAuth(a *Agent, l *line) (err error) {
	a.AuthRaw, err = l.module(authNamespace, 0)
	return err
}

func parseMatch(a *Agent, l *line) error {
	l.Reset()
	l.Next()
	set, err := caddyhttp.ParseCaddyfileNestedMatcherSet(l.Dispenser)
	a.MatchRaw = caddyhttp.RawMatcherSets{set}
	return err
}

func parseScope(a *Agent, l *line) error {
	a.Scope = &Scope{Kind: l.args[0], Value: cmp.Or(l.from(1)...), Mint: len(l.args) > 2}
	if a.Scope.Mint && l.args[2] != "mint" {
		return errors.New("too many arguments: only mint can follow the value")
	}
	return nil
}

func parseFilter(a *Agent, l *line) error {
	class := l.args[0]
	filter, err := parseWhere(l.args[1])
	if err != nil {
		return err
	}
	if earlier, ok := a.Filters[class]; ok {
		filter = fmt.Appendf(nil, `{"$and":[%s,%s]}`, earlier, filter)
	}
	put(&a.Filters, class, filter)
	return nil
}

func parseWhere(text string) (json.RawMessage, error) {
	var filter json.RawMessage
	if err := json.Unmarshal([]byte(text), &filter); err != nil {
		return nil, fmt.Errorf("is not JSON (%w): write it like `{\"status\": \"open\"}`, backticks included", err)
	}
	return filter, cmp.Or(checkNoPlaceholder(filter), security.ValidateFilter(filter))
}

func parseTenant(a *Agent, l *line) error {
	a.Tenants = append(a.Tenants, Tenant{Value: l.args[0], Classes: l.from(1)})
	return nil
}

func parseTenantFromRole(a *Agent, l *line) error {
	a.TenantRoles = append(a.TenantRoles, agent.TenantRole{Prefix: l.args[0], Classes: l.from(1)})
	return nil
}

func parseTenantBypass(a *Agent, l *line) error {
	a.Tenants = append(a.Tenants, Tenant{Bypass: true, Classes: l.from(0)})
	return nil
}
