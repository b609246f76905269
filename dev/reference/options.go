package main

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

const handlerStruct = "caddymodule.Handler"

// A block is one section of the page: the Caddyfile grammars that fill a struct.
type block struct {
	title    string
	fills    string
	grammars []string
}

var blocks = []block{
	{"Handler", handlerStruct, []string{"handlerOptions"}},
	{"agent", "caddymodule.Agent", []string{"agentOptions"}},
	{"auth parse_login", "caddymodule.loginAuth", []string{"loginOptions"}},
	{"auth jwt", "caddymodule.jwtAuth", []string{"jwtOptions"}},
	{"class", "security.ClassPolicy", []string{"classOptions"}},
	{"field", "security.FieldDoc", []string{"fieldOptions"}},
	{"function and method", "security.Method", []string{"functionOptions", "methodOptions"}},
	{"param", "security.Param", []string{"paramOptions"}},
	{"query", "security.NamedQuery", []string{"queryOptions"}},
	{"text_search", "security.TextSearch", []string{"textSearchOptions"}},
	{"embed", "security.Embed", []string{"embedOptions"}},
	{"searchable", "security.Searchable", []string{"searchableOptions"}},
	{"embedder", "embedders.Config", []string{"httpEmbedderOptions"}},
	{"reranker", "rerankers.Config", []string{"httpRerankerOptions"}},
	{"files", "agent.Files", []string{"filesOptions"}},
	{"store", "caddymodule.Store", []string{"storeOptions"}},
}

// jsonNames holds the options whose JSON name is neither their own nor that with an s.
var jsonNames = map[string]string{
	"canary":           "canaries",
	"class":            "classes",
	"except_classes":   "classes",
	"except_methods":   "methods",
	"except_tools":     "tools",
	"field":            "field_docs",
	"query":            "queries",
	"tenant_bypass":    "tenants",
	"tenant_from_role": "tenant_roles",
	"unhidden":         "hidden",
}

func optionReference(root string) (string, error) {
	s, err := readSource(root)
	if err != nil {
		return "", err
	}
	return s.optionReference(blocks)
}

func (s *source) optionReference(blocks []block) (string, error) {
	sections, err := s.sections(blocks)
	if err != nil {
		return "", err
	}
	var page strings.Builder
	printed := map[string]bool{}
	for i, section := range sections {
		fmt.Fprintf(&page, "\n## %s\n\n", blocks[i].title)
		for _, it := range section {
			effect, err := effectOf(it.field)
			if err != nil {
				return "", err
			}
			if printed[it.id()] {
				effect = "as above."
			}
			printed[it.id()] = true
			fmt.Fprintf(&page, "- %s: %s%s\n", it.heading(), effect, s.jsonNote(it, blocks))
		}
	}
	return page.String(), nil
}

// An item is a field, and the options that fill it. One that has none is filled by its block's arguments.
type item struct {
	field
	options []entry
}

func (it item) heading() string {
	if len(it.options) == 0 {
		return "`\"" + it.json + "\"`"
	}
	var forms []string
	for _, option := range it.options {
		forms = append(forms, "`"+strings.TrimSpace(option.name+" "+option.usage)+"`")
	}
	return strings.Join(forms, ", ")
}

// sections returns the items of each block.
func (s *source) sections(blocks []block) ([][]item, error) {
	grammars, err := s.grammars()
	if err != nil {
		return nil, err
	}
	sections := make([][]item, len(blocks))
	borrowed := map[string]bool{}
	for i, b := range blocks {
		var options []entry
		for _, name := range b.grammars {
			options = append(options, grammars[name]...)
			delete(grammars, name)
		}
		sections[i], err = s.items(b, options, borrowed)
		if err != nil {
			return nil, err
		}
	}
	if len(grammars) > 0 {
		return nil, fmt.Errorf("no section has the grammars %v: add them to blocks", slices.Sorted(maps.Keys(grammars)))
	}
	for i := range sections {
		sections[i] = slices.DeleteFunc(sections[i], func(it item) bool {
			return len(it.options) == 0 && borrowed[it.id()]
		})
	}
	return sections, nil
}

// items pairs a block's options with its fields. An option that fills a field of the handler instead, as
// chunker does, borrows that field.
func (s *source) items(b block, options []entry, borrowed map[string]bool) ([]item, error) {
	own := s.fields(b.fills)
	items := make([]item, len(own))
	for i, f := range own {
		items[i].field = f
	}
	handler := s.fields(handlerStruct)
	for _, option := range options {
		if i := fieldFor(option.name, own); i >= 0 {
			items[i].options = append(items[i].options, option)
			continue
		}
		i := fieldFor(option.name, handler)
		if i < 0 {
			return nil, fmt.Errorf("%s has no field for the option %s: add it to jsonNames", b.fills, option.name)
		}
		borrowed[handler[i].id()] = true
		items = append(items, item{handler[i], []entry{option}})
	}
	return items, nil
}

// fieldFor returns the position of the field that an option fills, or -1.
func fieldFor(option string, fields []field) int {
	for _, name := range []string{option, cmp.Or(jsonNames[option], option+"s")} {
		if i := slices.IndexFunc(fields, func(f field) bool { return f.json == name }); i >= 0 {
			return i
		}
	}
	return -1
}

// jsonNote gives an item's JSON name where that differs, and its members where no section lists them.
func (s *source) jsonNote(it item, blocks []block) string {
	var members []string
	if !slices.ContainsFunc(blocks, func(b block) bool { return b.fills == it.holds }) {
		for _, member := range s.fields(it.holds) {
			members = append(members, member.json)
		}
	}
	switch {
	case len(members) > 0:
		return fmt.Sprintf(" JSON: `%s{%s}`.", it.json, strings.Join(members, ","))
	case len(it.options) > 0 && it.options[0].name != it.json:
		return fmt.Sprintf(" JSON: `%s`.", it.json)
	}
	return ""
}

var (
	// marked matches a doc link, or a word in quotes.
	marked = regexp.MustCompile(`\[([A-Z]\w+)\]|"(\w+)"`)
	// code matches what a comment cannot mark: placeholders, URLs, patterns, and names in snake or camel case.
	code = regexp.MustCompile(`\{[^ ]+\}|[\w+]+://([^ ]*[^ ,.])?|\w+:<\w+>|\*|\w*_\w+|\b[a-z]+[A-Z]\w*`)
)

// effectOf returns the first paragraph of a field's comment, without the field's name.
func effectOf(f field) (string, error) {
	paragraph, _, _ := strings.Cut(f.comment, "\n\n")
	words := strings.Fields(paragraph)
	if len(words) < 3 || words[0] != f.name {
		return "", fmt.Errorf("%s needs a comment of its own that starts with its name", f.id())
	}
	words = words[1:]
	if words[0] == "is" || words[0] == "are" {
		words = words[1:]
	}
	text := code.ReplaceAllString(strings.Join(words, " "), "`$0`")
	text = strings.NewReplacer("\"`", "`", "`\"", "`").Replace(text)
	return marked.ReplaceAllString(text, "`$1$2`"), nil
}
