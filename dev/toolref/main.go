// Command toolref writes the reference of the built-in tools, from their declarations, to a file.
package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/agent/tools"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const heading = `# Tool reference

<!-- Written by "make docs" from the declarations in agent/tools. Edit those. -->

Each tool as it is declared, with the descriptions that a model gets. ` +
	`[Tools](tools.md) covers filters, results, limits and errors. ` +
	`A caller is offered a tool only if they have its tier and all that it needs, ` +
	`and their agent does not leave it out. ` +
	`The timeout is 30 s unless one is given.
`

var needs = map[agent.Needs]string{
	agent.NeedsSchema:     "`master_key` or `mongo_uri`",
	agent.NeedsMaster:     "`scope master`",
	agent.NeedsMongo:      "`mongo_uri`",
	agent.NeedsCredential: "a scope other than `user` and `role`",
	agent.NeedsTextSearch: "a class with `text_search`",
	agent.NeedsFiles:      "`files`",
	agent.NeedsJournal:    "`undo_window`",
	agent.NeedsSearch:     "a `searchable` class",
}

var effects = map[agent.Effect]string{
	agent.Reads:      "Changes nothing.",
	agent.Creates:    "Adds data, and again when repeated.",
	agent.Overwrites: "Changes or deletes data; repeating it does no more.",
	agent.Unknown:    "May change data, and again when repeated.",
}

func main() {
	page, err := reference(declaredTools())
	if len(os.Args) != 2 {
		err = errors.New("usage: toolref <file>")
	}
	if err == nil {
		err = os.WriteFile(os.Args[1], []byte(page), 0o600)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "toolref:", err)
		os.Exit(1)
	}
}

// declaredTools adds to the built-in tools those that a link brings.
func declaredTools() []*agent.Tool {
	linked := security.ClassPolicy{Link: "https://example.com/{objectId}", TextSearch: &security.TextSearch{}}
	policy := &security.Policy{Classes: map[string]security.ClassPolicy{"Any": linked}}
	return append(tools.Builtin(), tools.ForLinks(policy)...)
}

func reference(declared []*agent.Tool) (string, error) {
	var index, sections strings.Builder
	for _, tool := range declared {
		needed, err := needsOf(tool)
		if err != nil {
			return "", err
		}
		fmt.Fprintf(&index, "| [`%s`](#%[1]s) | %s | %s | %s |\n",
			tool.Name, tool.Category, cmp.Or(tool.Tier, agent.Readonly), needed)
		fmt.Fprintf(&sections, "\n## %s\n\n> %s\n\nIts title is \"%s\". %s",
			tool.Name, escape(tool.Description), tool.DisplayTitle(), effects[tool.Effect])
		if tool.Timeout != 0 {
			fmt.Fprintf(&sections, " Times out after %.0f s.", tool.Timeout.Seconds())
		}
		sections.WriteString("\n" + arguments(tool))
	}
	return heading + "\n| Tool | Category | Tier | Needs |\n|---|---|---|---|\n" + index.String() +
		sections.String(), nil
}

func needsOf(tool *agent.Tool) (string, error) {
	var needed []string
	if !slices.Contains(tools.Builtin(), tool) {
		needed = append(needed, "a `link` on a class that can be searched")
	}
	for need := agent.Needs(1); need <= tool.Needs; need <<= 1 {
		if tool.Needs&need == 0 {
			continue
		}
		if needs[need] == "" {
			return "", fmt.Errorf("%s has a need that dev/toolref has no words for: add it to needs", tool.Name)
		}
		needed = append(needed, needs[need])
	}
	for _, name := range tool.Switches {
		needed = append(needed, "`allow "+string(name)+"`")
	}
	return strings.Join(needed, "; "), nil
}

func arguments(tool *agent.Tool) string {
	if len(tool.Args) == 0 {
		return ""
	}
	table := "\n| Argument | Type | Required | Description |\n|---|---|---|---|\n"
	schema := gjson.ParseBytes(tool.InputSchema())
	for _, arg := range tool.Args {
		name := "`" + strings.Join(append([]string{arg.Name}, arg.Aliases...), "` or `") + "`"
		property := schema.Get("properties." + arg.Name)
		required := ""
		kind := property.Get("type").Str
		if member := property.Get("items.type"); member.Exists() {
			kind += " of " + member.Str + "s"
		}
		if len(arg.Enum) > 0 {
			kind = "`" + strings.Join(arg.Enum, "`, `") + "`"
		}
		if arg.Required {
			required = "yes"
		}
		table += fmt.Sprintf("| %s | %s | %s | %s |\n", name, kind, required, escape(arg.Description))
	}
	return table
}

var escape = strings.NewReplacer(`|`, `\|`, `<`, `\<`, `*`, `\*`, `$`, `\$`, `__`, `\_\_`, "\n", " ").Replace
