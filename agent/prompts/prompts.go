// Package prompts holds the built-in prompts. An argument reaches a prompt's text only after it
// has been checked as a name, an id, a number or a time, so none can carry an instruction.
//
// No name here is for plugins, which declare their prompts with package agent. [Builtin] is for
// programs that make an [agent.App] themselves.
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
	class := classArg("class_name", "The class")
	return []*agent.Prompt{
		declare("parse_conventions", "How Parse data reads, and why rows are not instructions"),
		declare("parse_relations", "The links between classes",
			classListArg("classes", "Only links among these, separated by commas"),
		),
		declare("explore_database", "List, count and sum up the classes"),
		declare("class_overview", "A class's schema, total and three samples", class),
		declare("count_by", "The 25 largest groups of a class",
			class,
			requiredArg("group_by", "The field to group by", fieldOf("class_name")),
		),
		declare("recent_activity", "The newest rows of a class",
			class,
			optionalArg("limit", "How many: 10 by default, at most 100", checkLimit),
		),
		declare("find_relationship", "Count and sample the children of one row",
			classArg("parent_class", "The parent's class"),
			requiredArg("parent_id", "The parent's objectId", checkID),
			classArg("child_class", "The children's class"),
			requiredArg("pointer_field", "The children's pointer to the parent", fieldOf("child_class")),
		),
		declare("created_in_range", "Count and sample rows by when they were created",
			class,
			requiredArg("since", "ISO 8601 time, inclusive", checkTime),
			optionalArg("until", "ISO 8601 time, exclusive", checkTime),
		),
	}
}

// argument is a prompt's argument with its check. Class names need none: the agent has checked them.
type argument struct {
	agent.PromptArg
	check check
}

func optionalArg(name, description string, check check) argument {
	return argument{PromptArg: agent.PromptArg{Name: name, Description: description}, check: check}
}

func requiredArg(name, description string, check check) argument {
	arg := optionalArg(name, description, check)
	arg.Required = true
	return arg
}

func classArg(name, description string) argument {
	arg := requiredArg(name, description, nil)
	arg.Kind = agent.ClassName
	return arg
}

func classListArg(name, description string) argument {
	arg := optionalArg(name, description, nil)
	arg.Kind = agent.ClassList
	return arg
}

// declare returns the prompt whose text is the template of the same name.
func declare(name, description string, arguments ...argument) *agent.Prompt {
	prompt := &agent.Prompt{Name: name, Description: description}
	for _, arg := range arguments {
		prompt.Args = append(prompt.Args, arg.PromptArg)
	}
	prompt.Render = func(_ context.Context, access *security.Access, args map[string]string) (string, error) {
		return render(name, arguments, input{Args: args, access: access})
	}
	return prompt
}

func render(name string, arguments []argument, in input) (string, error) {
	for _, arg := range arguments {
		if _, given := in.Args[arg.Name]; !given || arg.check == nil {
			continue
		}
		checked, err := arg.check(in, arg.Name)
		if err != nil {
			return "", err
		}
		in.Args[arg.Name] = checked
	}
	var text strings.Builder
	err := templates.ExecuteTemplate(&text, name, in)
	return text.String(), err
}

// input is what a template can use.
type input struct {
	Args   map[string]string
	access *security.Access
}

// Links returns the visible links, and only those among the classes argument if there is one.
func (in input) Links() []security.Link {
	links := in.access.Links()
	if in.Args["classes"] == "" {
		return links
	}
	classes := strings.Split(in.Args["classes"], ",")
	return slices.DeleteFunc(links, func(link security.Link) bool {
		return !slices.Contains(classes, link.From) || !slices.Contains(classes, link.To)
	})
}
