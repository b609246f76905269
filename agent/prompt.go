package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	maxPromptArgument = 4096
	maxPromptBytes    = 64 << 10
)

// ErrUnknownPrompt is the cause of the error for a name that is no prompt.
var ErrUnknownPrompt = errors.New("unknown prompt")

// Prompt is a request that a person can pick from a menu, with blanks to fill in.
type Prompt struct {
	Name        string
	Description string
	Args        []PromptArg
	// Render returns the text. An argument that was left out is absent from args.
	Render func(ctx context.Context, access *security.Access, args map[string]string) (string, error)
}

// PromptArg declares a blank of a prompt.
type PromptArg struct {
	Name        string
	Description string
	Required    bool
	Kind        PromptArgKind
}

// PromptArgKind says how an argument is checked and completed.
type PromptArgKind int

// The kinds of prompt argument.
const (
	// PlainText is checked by the prompt itself.
	PlainText PromptArgKind = iota
	// ClassName is a class that the caller can read.
	ClassName
	// ClassList is such classes, separated by commas.
	ClassList
)

func validatePrompts(prompts []*Prompt) error {
	seen := map[string]bool{}
	for _, prompt := range prompts {
		if !names.IsField(prompt.Name) || prompt.Render == nil || seen[prompt.Name] {
			return fmt.Errorf("prompt %q needs a plain name of its own and a Render", prompt.Name)
		}
		seen[prompt.Name] = true
	}
	return nil
}

// Prompts returns the prompts, in a fixed order. A caller who has only functions and named queries
// has none: prompts show the schema, and ask for other tools.
func (a *Agent) Prompts() []*Prompt {
	if a.hasOnlyDeclared() {
		return nil
	}
	return slices.Clone(a.app.config.Prompts)
}

// RenderPrompt returns a prompt's text. It counts as a call, and class policy applies to it.
// The error is always a [*security.Error].
func (a *Agent) RenderPrompt(ctx context.Context, name string, args map[string]string) (string, error) {
	text, err := a.renderPrompt(ctx, name, args)
	if err != nil {
		return "", a.app.report(ctx, err)
	}
	return text, nil
}

func (a *Agent) renderPrompt(ctx context.Context, name string, args map[string]string) (text string, err error) {
	defer recoverInto(&err)
	if err := a.spendCall(ctx); err != nil {
		return "", err
	}
	prompt, err := a.prompt(name)
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, defaultToolTimeout)
	defer cancel()
	access, err := a.access(ctx)
	if err != nil {
		return "", err
	}
	checked, err := prompt.readArguments(access, args)
	if err != nil {
		return "", err
	}
	text, err = prompt.Render(ctx, access, checked)
	if len(text) > maxPromptBytes {
		return "", security.Errorf(security.InvalidArgument,
			"The prompt is longer than %d KiB. Narrow it with its arguments.", maxPromptBytes>>10)
	}
	return text, err
}

func (a *Agent) prompt(name string) (*Prompt, error) {
	var known []string
	for _, prompt := range a.Prompts() {
		if prompt.Name == name {
			return prompt, nil
		}
		known = append(known, prompt.Name)
	}
	message := "There is no prompt " + names.Quote(name) + "." + names.DidYouMean(name, known)
	return nil, &security.Error{Code: security.InvalidArgument, Message: message, Cause: ErrUnknownPrompt}
}

func (p *Prompt) readArguments(access *security.Access, args map[string]string) (map[string]string, error) {
	checked := map[string]string{}
	var known []string
	for _, arg := range p.Args {
		known = append(known, arg.Name)
	}
	for name := range args {
		if !slices.Contains(known, name) && !slices.Contains(hostArguments, name) {
			return nil, security.Errorf(security.InvalidArgument, "Prompt %s has no argument %s.%s",
				p.Name, names.Quote(name), names.DidYouMean(name, known))
		}
	}
	for _, arg := range p.Args {
		value, err := arg.read(access, strings.TrimSpace(args[arg.Name]))
		if err != nil {
			return nil, err
		}
		if value != "" {
			checked[arg.Name] = value
		}
	}
	return checked, nil
}

func (arg PromptArg) read(access *security.Access, value string) (string, error) {
	switch {
	case arg.isLeftOut(access, value):
		return "", nil
	case value == "" && arg.Required:
		return "", security.Errorf(security.InvalidArgument, "Argument %s is required.", arg.Name)
	case len(value) > maxPromptArgument:
		return "", security.Errorf(security.InvalidArgument, "Argument %s is longer than %d bytes.",
			arg.Name, maxPromptArgument)
	case value == "" || arg.Kind == PlainText:
		return value, nil
	}
	classes := []string{value}
	if arg.Kind == ClassList {
		classes = strings.Split(strings.Trim(value, ", "), ",")
	}
	for i, class := range classes {
		view, err := access.Readable(strings.TrimSpace(class))
		if err != nil {
			return "", err
		}
		classes[i] = view.Class()
	}
	return strings.Join(classes, ","), nil
}
