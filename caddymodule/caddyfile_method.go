package caddymodule

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

type method = security.Method

const paramUsage = "<name> <type> [<description>] {…}"

var functionOptions = grammar[method]{
	"calls":            text("<name>", func(m *method) *string { return &m.Calls }),
	"title":            text("<text>", func(m *method) *string { return &m.Title }),
	"description":      text("<text>", func(m *method) *string { return &m.Description }),
	"permission":       text("readonly|write|admin", func(m *method) *string { return &m.Permission }),
	"supports_dry_run": flag(func(m *method) *bool { return &m.SupportsDryRun }),
	"param":            params(func(m *method) *[]security.Param { return &m.Params }),
	"bind":             {"<key> <value>", perName, parseBind},
	"header":           {"<name> <value>", perName, parseHeader},
	"returns":          {"<class> [<path>]", freely, parseReturns},
	"result_fields":    list("<path>...", func(m *method) *[]string { return &m.ResultFields }),
	"error_key":        text("<key>", func(m *method) *string { return &m.ErrorKey }),
}

var methodOptions = func() grammar[method] {
	table := maps.Clone(functionOptions)
	table["function"] = text("<name>", func(m *method) *string { return &m.Function })
	table["instance"] = flag(func(m *method) *bool { return &m.Instance })
	return table
}()

var paramOptions = grammar[security.Param]{
	"required": flag(func(p *security.Param) *bool { return &p.Required }),
	"send_as":  text("<key>", func(p *security.Param) *string { return &p.SendAs }),
	"values":   {"<value>...", once, parseValues},
	"default":  {"<value>", once, parseDefault},
}

func parseMethod(c *class, l *line) error {
	c.Methods = append(c.Methods, method{Name: l.args[0]})
	return methodOptions.parseBlock(l, &c.Methods[len(c.Methods)-1])
}

func parseFunction(h *Handler, l *line) error {
	h.Functions = append(h.Functions, method{Name: l.args[0]})
	return functionOptions.parseBlock(l, &h.Functions[len(h.Functions)-1])
}

// params is the option that adds a param to a list.
func params[T any](field func(*T) *[]security.Param) syntax[T] {
	return syntax[T]{paramUsage, perName, func(target *T, l *line) error {
		param := security.Param{Name: l.args[0], Type: l.args[1], Description: l.arg(2)}
		err := paramOptions.parseBlock(l, &param)
		*field(target) = append(*field(target), param)
		return err
	}}
}

func parseValues(p *security.Param, l *line) error {
	p.Values = new(l.from(0))
	return nil
}

func parseDefault(p *security.Param, l *line) error {
	if !slices.Contains([]string{"number", "integer", "boolean", "object", "array"}, p.Type) {
		p.Default = l.args[0]
		return nil
	}
	if err := json.Unmarshal([]byte(l.args[0]), &p.Default); err != nil || p.Default == nil {
		return fmt.Errorf("is not JSON of the type %s", p.Type)
	}
	return nil
}

// parseBind takes JSON as it is, and anything else as a string. So is a number or a boolean in quotes.
func parseBind(m *method, l *line) error {
	text := l.args[1]
	isCompound := strings.HasPrefix(text, `{"`) || strings.HasPrefix(text, `["`) || strings.HasPrefix(text, `[{`)
	value := json.RawMessage(text)
	isValid := json.Valid(value)
	if isCompound && !isValid {
		return fmt.Errorf("is not JSON: write it like `%s`, backticks included", `{"key": "{param.name}"}`)
	}
	if !isValid || l.Token().Quoted() && !strings.ContainsAny(text, `{["`) {
		value = json.RawMessage(compactjson.String(text))
	}
	put(&m.Binds, l.args[0], value)
	return nil
}

func parseHeader(m *method, l *line) error {
	put(&m.Headers, l.args[0], l.args[1])
	return nil
}

func parseReturns(m *method, l *line) error {
	m.Returns = append(m.Returns, security.Returned{Class: l.args[0], Path: l.arg(1)})
	return nil
}
