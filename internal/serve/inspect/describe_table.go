package inspect

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/mitchellh/go-wordwrap"

	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/admit"
)

const wrapAt = 84

// table has two columns, of which the second is wrapped. It leaves out rows with no value.
type table struct{ *tabwriter.Writer }

func (t table) row(label string, values ...string) {
	for line := range strings.Lines(wordwrap.WrapString(strings.Join(values, ", "), wrapAt)) {
		_, _ = fmt.Fprintf(t, "%s\t%s\n", label, strings.TrimSpace(line)) // Flush reports a failure.
		label = ""
	}
}

func (t table) heading(text string) { _, _ = fmt.Fprintf(t, "\n%s\n", text) }

// WriteTable writes the Description for a person to read.
func (d *Description) WriteTable(w io.Writer) error {
	const labelWidth = 22
	t := table{tabwriter.NewWriter(w, labelWidth, 0, 2, ' ', 0)}
	t.row("Agent", d.Agent)
	t.row("Rights of", d.rights())
	t.row("Roles", d.Roles...)
	t.row("Tenants", d.Tenants...)
	t.row("Tier", string(d.Permissions))
	t.row("Tools", d.Tools...)
	t.row("Prompt version", d.PromptVersion)
	for _, class := range d.Classes {
		class.write(t)
	}
	for _, function := range d.Functions {
		function.write(t)
	}
	for _, query := range d.Queries {
		query.write(t)
	}
	if len(d.Closed) > 0 {
		t.heading("Closed classes")
	}
	for _, class := range d.Closed {
		t.row("  "+class.Name, class.Reason)
	}
	return t.Flush()
}

func (d *Description) rights() string {
	switch {
	case d.UserID != "":
		return "the user " + d.UserID
	case isSignedIn(d.scope):
		return "any user who has signed up. For one user, with their roles, add --user"
	case d.scope.Kind == admit.ScopeMaster:
		return "the master key: no ACL, class-level permission or protected field applies"
	case d.scope.Kind == admit.ScopeRole:
		return "a member of the role who owns nothing"
	}
	return "a client that is not signed in"
}

// writeOperations gives one row to the operations that share their conditions.
func (c *OpenClass) writeOperations(t table) {
	var rules []string
	operations := map[string][]string{}
	for _, op := range allOperations {
		conditions, allowed := c.Operations[op]
		if !allowed {
			continue
		}
		rule := "any row"
		if len(conditions) > 0 {
			rule = "rows where " + strings.Join(conditions, " and ")
		}
		if !slices.Contains(rules, rule) {
			rules = append(rules, rule)
		}
		operations[rule] = append(operations[rule], string(op))
	}
	for _, rule := range rules {
		t.row("  "+strings.Join(operations[rule], ", "), rule)
	}
}

func (c *OpenClass) route() string {
	switch {
	case len(c.Fields) == 0:
		return ""
	case c.Direct:
		return "MongoDB, with no trigger"
	case c.Totals == FromMongoDB:
		return "Parse Server, and MongoDB for totals, pipelines and search"
	}
	return "Parse Server"
}

func (c *OpenClass) write(t table) {
	t.heading(c.Name)
	c.writeOperations(t)
	t.row("  unless lifted", string(c.CanonicalFilter))
	t.row("  fields", c.Fields...)
	t.row("  on some rows only", c.SomeRows...)
	t.row("  Parse may withhold", c.Protected...)
	t.row("  withheld", c.Withheld...)
	t.row("  writable", c.Writable...)
	t.row("  methods", c.Methods...)
	t.row("  result", each(c.Uncovered, func(method string) string { return method + ": " + uncovered })...)
	t.row("  read from", c.route())
	t.row("  triggers", c.Triggers)
	if c.Unlisted {
		t.row("  listed", "no: only a caller who knows its name can use it")
	}
}
