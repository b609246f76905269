package caddymodule

import (
	"cmp"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

type method = security.Method

var methodOptions = options[method]{
	"function":         text("<name>", func(m *method) *string { return &m.Function }),
	"permission":       text("readonly|write|admin", func(m *method) *string { return &m.Permission }),
	"description":      text("<text>", func(m *method) *string { return &m.Description }),
	"instance":         {"", once, func(m *method, _ *line) error { m.Instance = true; return nil }},
	"supports_dry_run": {"", once, func(m *method, _ *line) error { m.SupportsDryRun = true; return nil }},
	"param":            {"<name> <type> [<description>]", perName, parseParam},
}

func parseMethod(c *class, l *line) error {
	c.Methods = append(c.Methods, method{Name: l.args[0]})
	return methodOptions.parseBlock(l, &c.Methods[len(c.Methods)-1])
}

func parseParam(m *method, l *line) error {
	m.Params = append(m.Params, security.Param{Name: l.args[0], Type: l.args[1], Description: cmp.Or(l.from(2)...)})
	return nil
}

func (a *Agent) checkMethods(h *Handler) error {
	return cmp.Or(
		inOption("methods", h.ValidateMethodNames(a.Methods.Only)),
		inOption("except_methods", h.ValidateMethodNames(a.Methods.Except)),
		checkNameFilter("methods", a.Methods),
	)
}
