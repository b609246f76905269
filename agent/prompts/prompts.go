// Package prompts holds the built-in prompts. An argument reaches a prompt's text only after it
// has been checked as a name, an id, a number or a time, so none can carry an instruction.
package prompts

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"encoding/hex"
	"slices"
	"strings"
	"sync"
	"text/template"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

//go:embed prompts.tmpl
var source string

var templates = template.Must(template.New("").Option("missingkey=zero").Parse(source))

var version = sync.OnceValue(func() string {
	digest := sha256.Sum256([]byte(source))
	return hex.EncodeToString(digest[:6])
})

// Version changes whenever the text of a built-in prompt does.
func Version() string { return version() }

// Builtin returns the built-in prompts, in the order in which they are listed.
func Builtin() []*agent.Prompt {
	class := blank{classArg("class_name", "The class"), nil}
	return []*agent.Prompt{
		declare("parse_conventions", "How Parse data reads, and why rows are not instructions"),
		declare("parse_relations", "The links between classes",
			blank{agent.PromptArg{Name: "classes", Description: "Only links among these, separated by commas", Kind: agent.ClassList}, nil}),
		declare("explore_database", "List, count and sum up the classes"),
		declare("class_overview", "A class's schema, total and three samples", class),
		declare("count_by", "The 25 largest groups of a class", class,
			blank{required("group_by", "The field to group by"), fieldOf("class_name")}),
		declare("recent_activity", "The newest rows of a class", class,
			blank{agent.PromptArg{Name: "limit", Description: "How many: 10 by default, at most 100"}, checkLimit}),
		declare("find_relationship", "Count and sample the children of one row",
			blank{classArg("parent_class", "The parent's class"), nil},
			blank{required("parent_id", "The parent's objectId"), checkID},
			blank{classArg("child_class", "The children's class"), nil},
			blank{required("pointer_field", "The children's pointer to the parent"), fieldOf("child_class")}),
		declare("created_in_range", "Count and sample rows by when they were created", class,
			blank{required("since", "ISO 8601 time, inclusive"), checkTime},
			blank{agent.PromptArg{Name: "until", Description: "ISO 8601 time, exclusive"}, checkTime}),
	}
}

// blank is an argument with its check. Class names need none: the agent has checked them.
type blank struct {
	agent.PromptArg
	check check
}

func required(name, description string) agent.PromptArg {
	return agent.PromptArg{Name: name, Description: description, Required: true}
}

func classArg(name, description string) agent.PromptArg {
	return agent.PromptArg{Name: name, Description: description, Required: true, Kind: agent.ClassName}
}

func declare(name, description string, blanks ...blank) *agent.Prompt {
	prompt := &agent.Prompt{Name: name, Description: description}
	for _, b := range blanks {
		prompt.Args = append(prompt.Args, b.PromptArg)
	}
	prompt.Render = func(_ context.Context, access *security.Access, args map[string]string) (string, error) {
		in := input{Args: args, access: access}
		for _, b := range blanks {
			if _, given := args[b.Name]; given && b.check != nil {
				var err error
				if args[b.Name], err = b.check(in, b.Name); err != nil {
					return "", err
				}
			}
		}
		var text strings.Builder
		err := templates.ExecuteTemplate(&text, name, in)
		return text.String(), err
	}
	return prompt
}

// input is what a template can use.
type input struct {
	Args   map[string]string
	access *security.Access
}

// Links returns the visible links, and only those among the classes argument if there is one.
func (in input) Links() []security.Link {
	classes := strings.Split(in.Args["classes"], ",")
	return slices.DeleteFunc(in.access.Links(), func(link security.Link) bool {
		return classes[0] != "" && (!slices.Contains(classes, link.From) || !slices.Contains(classes, link.To))
	})
}
