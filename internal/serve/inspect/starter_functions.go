package inspect

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/agent/tools"
	"github.com/parse-mcp/caddy-parse-mcp/internal/cloudcode"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/internal/option"
	"github.com/parse-mcp/caddy-parse-mcp/internal/template"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// This file writes a function block for each function of the Cloud Code. The source's text goes in
// one only as a checked name, through valueToken or through commentf.

const maxNameLength = 60

var (
	callerIDName = regexp.MustCompile(
		`(?i)^((current|my|acting)_?)?(user|owner|author|caller|requester|sender|(cre|upd)ated_?by)_?id$|^uid$`)
	rowIDName        = regexp.MustCompile(`^(\w+?)(Id|ID|_id)$`)
	sessionTokenName = regexp.MustCompile(`(?i)^(x-)?session[-_]?token$`)
	notInName        = regexp.MustCompile(`[^A-Za-z0-9_]+`)
)

// FunctionBlocks returns the lines of a block for each function, and a sentence for each reason why
// some may be missing. Every line can stand in a comment. The classes are those that a param may name.
func FunctionBlocks(cloud *cloudcode.Findings, classes []string) (blocks [][]string, gaps []string) {
	for _, gap := range cloud.Gaps {
		gaps = append(gaps, commentf("%s", gap))
	}
	if len(cloud.Functions) == 0 {
		gaps = append(gaps, "No call of Parse.Cloud.define was found in "+count(cloud.Files, "source file")+".")
	}
	written := each(cloud.Functions, func(function *cloudcode.Function) string { return function.Name })
	toolNames := &namer{prefix: "cloud_", taken: written, isValid: isFreeToolName}
	for _, function := range cloud.Functions {
		if !names.IsCloudFunction(function.Name) {
			gaps = append(gaps, commentf("%s defines %s, a name that no block can call.",
				function.Files[0], names.Quote(function.Name)))
			continue
		}
		blocks = append(blocks, functionBlock(function, toolNames.nameFor(function.Name), classes))
	}
	return blocks, gaps
}

func isFreeToolName(name string) bool {
	isNamed := func(tool *agent.Tool) bool { return tool.Name == name }
	return names.IsField(name) && len(name) <= maxNameLength && name != option.LeanProfile &&
		!slices.ContainsFunc(tools.Builtin(), isNamed)
}

// loads asks the rules for options themselves about a function with this one param.
func loads(param security.Param) bool {
	function := security.Method{Name: "sample", Permission: "write", Params: []security.Param{param}}
	return option.CheckDeclared(&security.Policy{Functions: []security.Method{function}}, false) == nil
}

func isParamName(name string) bool { return loads(security.Param{Name: name, Type: "string"}) }

func canBeSent(key string) bool {
	return key != "" && loads(security.Param{Name: "sample", Type: "string", SendAs: key})
}

// A namer keeps each name that is valid, and makes up one that differs from them all for the others.
type namer struct {
	prefix  string
	taken   []string
	isValid func(string) bool
}

func (n *namer) nameFor(written string) string {
	if n.isValid(written) {
		return written
	}
	stem := strings.Trim(notInName.ReplaceAllString(written, "_"), "_")
	if !n.isValid(stem) {
		stem = n.prefix + stem
	}
	// There is room for a number.
	stem = stem[:min(len(stem), maxNameLength-5)]
	name := stem
	for i := 2; slices.Contains(n.taken, name); i++ {
		name = stem + "_" + strconv.Itoa(i)
	}
	n.taken = append(n.taken, name)
	return name
}

// A block is the lines of a Caddyfile, which it indents.
type block struct {
	lines []string
	depth int
}

func (b *block) add(words ...string) {
	b.lines = append(b.lines, strings.Repeat("\t", b.depth)+joinWords(words))
}

func (b *block) note(format string, args ...any) { b.add("#", commentf(format, args...)) }

func (b *block) open(words ...string) {
	b.add(append(words, "{")...)
	b.depth++
}

func (b *block) close() {
	b.depth--
	b.add("}")
}

func functionBlock(function *cloudcode.Function, name string, classes []string) []string {
	b := new(block)
	b.open("function", name)
	b.note("Defined in %s.", examples(function.Files))
	if function.NeedsMaster {
		b.note("Its validator wants the master key, so only an agent with scope master can call it.")
	}
	switch {
	case function.Unread:
		b.note("Its handler was not found, so add the parameters that it reads.")
	case function.MayTakeMore:
		b.note("It hands its parameters on, so it may take more than these.")
	}
	if name != function.Name {
		b.add("calls", function.Name)
	}
	b.add("permission", "write")
	written := each(function.Params, func(param *cloudcode.Param) string { return param.Name })
	paramNames := &namer{prefix: "arg_", taken: written, isValid: isParamName}
	for _, param := range function.Params {
		b.addParam(param, paramNames, classes)
	}
	sendsToken := false
	for _, header := range function.Headers {
		if sessionTokenName.MatchString(header) && !sendsToken {
			sendsToken = true
			b.add("header", header, template.SessionToken)
			continue
		}
		b.note("It reads the header %s.", names.Quote(header))
	}
	b.close()
	return b.lines
}

func (b *block) addParam(param *cloudcode.Param, paramNames *namer, classes []string) {
	switch {
	case !canBeSent(param.Name):
		b.note("It reads the parameter %s, which a block cannot send.", names.Quote(param.Name))
		return
	case callerIDName.MatchString(param.Name) && cmp.Or(param.Type, "string") == "string":
		b.note("This keeps it to the caller. If it means another user, use: param %s id:_User", param.Name)
		b.add("bind", param.Name, security.UserIDPlaceholder)
		return
	case names.SoundsSecret(param.Name):
		b.note("%s sounds like a secret, which a model should not hold.", param.Name)
	}
	name := paramNames.nameFor(param.Name)
	paramType := likelyType(param, classes)
	options := paramOptions(param, paramType)
	if name != param.Name {
		options = append(options, "send_as "+param.Name)
	}
	if paramType == "" {
		b.note("Nothing shows the type of %s.", name)
		paramType = "string"
	}
	if len(options) == 0 {
		b.add("param", name, paramType)
		return
	}
	b.open("param", name, paramType)
	for _, line := range options {
		b.add(line)
	}
	b.close()
}

// likelyType returns "" if neither the source nor the name shows one. It takes bookId for a row of Book.
func likelyType(param *cloudcode.Param, classes []string) string {
	match := rowIDName.FindStringSubmatch(param.Name)
	if match == nil || cmp.Or(param.Type, "string") != "string" {
		return param.Type
	}
	isNamed := func(class string) bool { return strings.EqualFold(class, strings.ReplaceAll(match[1], "_", "")) }
	i := slices.IndexFunc(classes, isNamed)
	if i < 0 || param.Default != nil || param.Values != nil {
		return "string"
	}
	return "id:" + classes[i]
}

// paramOptions leaves out values and a default that a Caddyfile cannot hold. Parse Server still applies them.
func paramOptions(param *cloudcode.Param, paramType string) []string {
	var options []string
	if param.Required {
		options = append(options, "required")
	}
	if names.SoundsSecret(param.Name) {
		return options
	}
	var values []string
	for _, value := range param.Values {
		values = append(values, valueToken(value, paramType))
	}
	canBeWritten := len(values) > 0 && !slices.Contains(values, "")
	if canBeWritten && loads(security.Param{Name: "sample", Type: paramType, Values: &values}) {
		options = append(options, "values "+joinWords(values))
	}
	fallback := valueToken(param.Default, paramType)
	if fallback != "" && (values == nil || slices.Contains(values, fallback)) {
		options = append(options, "default "+fallback)
	}
	return options
}

// valueToken returns "" for a value of another type, or with text that means something in a Caddyfile.
func valueToken(encoded json.RawMessage, paramType string) string {
	value := gjson.ParseBytes(encoded)
	if value.Type == gjson.Number && paramType == "number" || value.IsBool() && paramType == "boolean" {
		return value.Raw
	}
	isUnsafe := func(r rune) bool { return !unicode.IsPrint(r) || strings.ContainsRune("{}`\"\\<", r) }
	text := value.Str
	switch {
	case paramType != "string" || strings.ContainsFunc(text, isUnsafe) || text != strings.TrimSpace(text):
		return ""
	case strings.ContainsAny(text, " #"):
		return `"` + text + `"`
	}
	return text
}
