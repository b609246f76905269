package caddymodule

import (
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

type method = security.Method

var methodOptions = grammar[method]{
	"function":         text("<name>", func(m *method) *string { return &m.Function }),
	"permission":       text("readonly|write|admin", func(m *method) *string { return &m.Permission }),
	"description":      text("<text>", func(m *method) *string { return &m.Description }),
	"instance":         flag(func(m *method) *bool { return &m.Instance }),
	"supports_dry_run": flag(func(m *method) *bool { return &m.SupportsDryRun }),
	"param":            {"<name> <type> [<description>]", perName, parseParam},
}

func parseMethod(c *class, l *line) error {
	c.Methods = append(c.Methods, method{Name: l.args[0]})
	return methodOptions.parseBlock(l, &c.Methods[len(c.Methods)-1])
}

func parseParam(m *method, l *line) error {
	m.Params = append(m.Params, security.Param{Name: l.args[0], Type: l.args[1], Description: l.arg(2)})
	return nil
}
