package caddymodule

import (
	"encoding/json"
	"errors"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// class is what a class block fills: the policy, and the modules that the handler keeps by class.
type class struct {
	security.ClassPolicy
	chunker json.RawMessage
}

var classOptions = validatedAtEachLine(grammar[class]{
	"description":      text("<text>", func(c *class) *string { return &c.Description }),
	"usage":            text("<text>", func(c *class) *string { return &c.Usage }),
	"link":             text("<template>", func(c *class) *string { return &c.Link }),
	"field":            {"<name> <description> {…}", perName, parseField},
	"hidden":           {"[except_master]", once, parseHidden},
	"unhidden":         {"", once, func(c *class, _ *line) error { return setHiding(c, security.HideNever) }},
	"visible":          flag(func(c *class) *bool { return &c.Visible }),
	"fields":           list("<name>...", func(c *class) *[]string { return &c.Fields }),
	"large_fields":     list("<name>...", func(c *class) *[]string { return &c.LargeFields }),
	"file_fields":      list("<name>...", func(c *class) *[]string { return &c.FileFields }),
	"join_fields":      list("<name>...", func(c *class) *[]string { return &c.JoinFields }),
	"writable_fields":  list("<name>...", func(c *class) *[]string { return &c.WritableFields }),
	"create_acl":       {"owner|class_default|<json>", once, parseCreateACL},
	"method":           {"<name> {…}", perName, parseMethod},
	"canonical_filter": {"<json>", once, parseCanonicalFilter},
	"embed":            {"<field>... {…}", freely, parseEmbed},
	"searchable":       {"[<vector>] {…}", once, parseSearchable},
	"text_search":      {"<field>... {…}", once, parseTextSearch},
	"tenant_scope":     text("<field>", func(c *class) *string { return &c.TenantScope }),
	"allow_collscan":   flag(func(c *class) *bool { return &c.AllowCollscan }),
	"reads":            reads(func(c *class) *security.Route { return &c.Reads }),
})

var fieldOptions = grammar[security.FieldDoc]{
	"value": {"<value> <description>", perName, parseValue},
}

// validatedAtEachLine reports a mistake on the line that makes it. What depends on the class's
// name has to wait for the whole block.
func validatedAtEachLine(table grammar[class]) grammar[class] {
	for name, opt := range table {
		table[name] = syntax[class]{opt.usage, opt.repeat, func(c *class, l *line) error {
			if err := opt.parse(c, l); err != nil {
				return err
			}
			return l.where.wrap(c.Validate("AnyClass"))
		}}
	}
	return table
}

func parseClass(h *Handler, l *line) error {
	var c class
	err := classOptions.parseBlock(l, &c)
	put(&h.Classes, l.args[0], c.ClassPolicy)
	if c.chunker != nil {
		put(&h.ChunkersRaw, l.args[0], c.chunker)
	}
	return err
}

func parseField(c *class, l *line) error {
	doc := security.FieldDoc{Description: l.args[1]}
	err := fieldOptions.parseBlock(l, &doc)
	put(&c.FieldDocs, l.args[0], doc)
	return err
}

func parseValue(doc *security.FieldDoc, l *line) error {
	doc.Values = append(doc.Values, security.AllowedValue{Value: l.args[0], Description: l.args[1]})
	return nil
}

func parseHidden(c *class, l *line) error {
	switch {
	case len(l.args) == 0:
		return setHiding(c, security.HideAlways)
	case l.args[0] == string(security.HideExceptMaster):
		return setHiding(c, security.HideExceptMaster)
	}
	return errors.New("write hidden, or hidden except_master")
}

func setHiding(c *class, hiding security.Hiding) error {
	if c.Hidden != "" {
		return errors.New("hidden and unhidden contradict each other: keep one")
	}
	c.Hidden = hiding
	return nil
}

// parseCreateACL takes JSON, or a bare word that stands for a JSON string.
func parseCreateACL(c *class, l *line) (err error) {
	c.CreateACL = json.RawMessage(l.args[0])
	if !json.Valid(c.CreateACL) {
		c.CreateACL, err = json.Marshal(l.args[0])
	}
	return err
}

func parseCanonicalFilter(c *class, l *line) (err error) {
	c.CanonicalFilter, err = parseWhere(l.args[0], checkNoPlaceholder)
	return err
}
