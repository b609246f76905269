package agent

import (
	"context"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// hostArguments are a host's own, which it passes on: n8n adds the first five to every call, and Gemini
// CLI adds the last to every schema. They are ignored wherever they are not declared.
var hostArguments = []string{"toolCallId", "tool", "sessionId", "action", "chatInput", "wait_for_previous"}

// A filler is a word that hosts and models send for an optional argument that has no value.
var (
	// textFillers count even in free text, where "None" may well be meant.
	textFillers = []string{"null", "undefined"}
	// fillers count, in any case, where a value is a name or is not text at all.
	fillers = []string{"null", "undefined", "none", "nil"}
)

// nameArguments are the strings and lists that hold names. So does any that ends in "_field".
var nameArguments = []string{
	"by", "category", "columns", "cursor", "field", "fields", "measures", "names", "object_id", "operation",
	"prefix", "timezone",
}

// isFiller reports whether a word can stand for no value in this argument.
func (arg Arg) isFiller(word string) bool {
	isWord := func(other string) bool { return strings.EqualFold(other, word) }
	switch {
	case arg.Name == "query", slices.ContainsFunc(arg.Enum, isWord):
		// Any word can be searched for.
		return false
	case arg.isFreeText():
		return slices.Contains(textFillers, word)
	}
	return slices.ContainsFunc(fillers, isWord)
}

func (arg Arg) isFreeText() bool {
	isText := arg.Type == String || arg.Type == Names || arg.Type == Entries
	return isText && len(arg.Enum) == 0 && !arg.holdsNames()
}

func (arg Arg) holdsNames() bool {
	if arg.isParam {
		return false
	}
	return arg.Type == SortKeys || arg.Type == Paths ||
		slices.Contains(nameArguments, arg.Name) || strings.HasSuffix(arg.Name, "_field")
}

// fillerWords returns the words of a value that is nothing but fillers, blanks and nulls.
func (arg Arg) fillerWords(value gjson.Result) (words []string, ok bool) {
	members := []gjson.Result{value}
	if list := fromText(value); list.IsArray() && arg.Type != String {
		members = list.Array()
	} else if value.IsArray() {
		members = value.Array()
	}
	for _, member := range members {
		word := strings.TrimSpace(member.Str)
		switch {
		case member.Type == gjson.Null, member.Type == gjson.String && word == "":
		case arg.isFiller(word):
			words = append(words, word)
		default:
			return nil, false
		}
	}
	return words, true
}

// nameCheck reports whether a filler, as a value of the argument, names something real.
type nameCheck func(arg Arg, class, word string) (bool, error)

// isLeftOut reports whether an optional argument was sent only to say that it has no value.
func (arg Arg) isLeftOut(value gjson.Result, class string, isName nameCheck) (bool, error) {
	words, ok := arg.fillerWords(value)
	if !ok || !arg.holdsNames() {
		return ok, nil
	}
	for _, word := range words {
		named, err := isName(arg, class, word)
		if err != nil || named {
			return false, err
		}
	}
	return true, nil
}

// nameCheck looks among the classes and fields that the caller sees.
func (c *Call) nameCheck(ctx context.Context) nameCheck {
	return func(arg Arg, class, word string) (bool, error) {
		switch arg.Name {
		case "category", "cursor", "object_id", "timezone":
			return false, nil
		}
		access, err := within(ctx, c.tool, c.Access)
		if err != nil {
			return false, err
		}
		if class != "" {
			return showsField(access, class, word), nil
		}
		return slices.ContainsFunc(access.Listed(), func(view *security.View) bool {
			return view.Class() == word || arg.Name == "prefix" && strings.HasPrefix(view.Class(), word)
		}), nil
	}
}

// showsField leaves it to the tool to refuse a class that the caller cannot read.
func showsField(access *security.Access, class, name string) bool {
	view, err := access.Readable(class)
	if err != nil {
		return false
	}
	return slices.ContainsFunc(view.Columns(), func(field security.Field) bool {
		return field.Name == name || field.Name == names.Camel(name)
	})
}

// isLeftOut is [Arg.isLeftOut] for a prompt.
func (arg PromptArg) isLeftOut(access *security.Access, value string) bool {
	if arg.Required {
		return false
	}
	if arg.Kind == PlainText {
		return slices.Contains(textFillers, value)
	}
	if !slices.Contains(fillers, strings.ToLower(value)) {
		return false
	}
	return !slices.ContainsFunc(access.Listed(), func(view *security.View) bool { return view.Class() == value })
}
