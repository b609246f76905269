package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/agent/tools"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

var needs = map[agent.Needs]string{
	agent.NeedsSchema:     "schema",
	agent.NeedsMaster:     "`scope master`",
	agent.NeedsMongo:      "`mongo_uri`",
	agent.NeedsCredential: "credential",
	agent.NeedsTextSearch: "`text_search`",
	agent.NeedsFiles:      "`files`",
	agent.NeedsJournal:    "`undo_window`",
	agent.NeedsSearch:     "`searchable`",
}

// defaultTimeout is the one that the page's head gives, in seconds.
const defaultTimeout = 30

// declaredTools adds to the built-in tools those that a link brings.
func declaredTools() []*agent.Tool {
	linked := security.ClassPolicy{Link: "https://example.com/{objectId}", TextSearch: &security.TextSearch{}}
	policy := &security.Policy{Classes: map[string]security.ClassPolicy{"Any": linked}}
	return append(tools.Builtin(), tools.ForLinks(policy)...)
}

func toolReference(declared []*agent.Tool) (string, error) {
	var page strings.Builder
	for _, tool := range declared {
		needed, err := needsOf(tool)
		if err != nil {
			return "", err
		}
		fmt.Fprintf(&page, "\n## %s\n\n> %s\n", tool.Name, escape(tool.Description))
		if facts := factsOf(tool, needed); facts != "" {
			fmt.Fprintf(&page, "\n%s\n", facts)
		}
		page.WriteString(arguments(tool))
	}
	return page.String(), nil
}

// factsOf returns how a tool differs from the defaults.
func factsOf(tool *agent.Tool, needed []string) string {
	var facts []string
	if tier := cmp.Or(tool.Tier, agent.Readonly); tier != agent.Readonly {
		facts = append(facts, fmt.Sprintf("Tier: %s.", tier))
	}
	if len(needed) > 0 {
		facts = append(facts, "Needs: "+strings.Join(needed, ", ")+".")
	}
	if seconds := tool.Timeout.Seconds(); seconds != 0 && seconds != defaultTimeout {
		facts = append(facts, fmt.Sprintf("Timeout: %.0fs.", seconds))
	}
	return strings.Join(facts, " ")
}

func needsOf(tool *agent.Tool) ([]string, error) {
	var needed []string
	if !slices.Contains(tools.Builtin(), tool) {
		needed = append(needed, "`link`")
	}
	for need := agent.Needs(1); need <= tool.Needs; need <<= 1 {
		if tool.Needs&need == 0 {
			continue
		}
		if needs[need] == "" {
			return nil, fmt.Errorf("%s has a need that dev/reference has no words for: add it to needs", tool.Name)
		}
		needed = append(needed, needs[need])
	}
	allow := "allow"
	for _, name := range tool.Switches {
		allow += " " + string(name)
	}
	if len(tool.Switches) > 0 {
		needed = append(needed, "`"+allow+"`")
	}
	return needed, nil
}

// arguments lists a tool's arguments. Those with no description share the first line.
func arguments(tool *agent.Tool) string {
	var bare, lines []string
	schema := gjson.ParseBytes(tool.InputSchema())
	for _, arg := range tool.Args {
		written := signature(arg, schema.Get("properties."+arg.Name))
		if arg.Description == "" {
			bare = append(bare, written)
			continue
		}
		lines = append(lines, written+": "+escape(arg.Description))
	}
	if len(bare) > 0 {
		lines = slices.Insert(lines, 0, strings.Join(bare, ", "))
	}
	if len(lines) == 0 {
		return ""
	}
	return "\n- " + strings.Join(lines, "\n- ") + "\n"
}

// signature writes an argument as name:type, in bold if it is required. A plain string shows no type.
func signature(arg agent.Arg, property gjson.Result) string {
	kind := property.Get("type").Str
	if member := property.Get("items.type"); member.Exists() {
		kind = member.Str + "[]"
	}
	if len(arg.Enum) > 0 {
		kind = strings.Join(arg.Enum, "|")
	}
	written := strings.Join(append([]string{arg.Name}, arg.Aliases...), "/")
	if kind != "string" {
		written += ":" + kind
	}
	if arg.Required {
		return "**`" + written + "`**"
	}
	return "`" + written + "`"
}

var escape = strings.NewReplacer(`<`, `\<`, `*`, `\*`, `$`, `\$`, `__`, `\_\_`, "\n", " ").Replace
