package api

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"strings"
	"testing"
)

func TestATypeMayMoveBehindAnAliasButNotChange(t *testing.T) {
	const (
		definition = "type Code string; type Error struct{ Code Code }; func (*Error) Error() string"
		aliases    = `import leaf "` + module + `/internal/leaf"; type Code = leaf.Code; type Error = leaf.Error; `
		function   = "func New(Code) *Error"
	)
	edit := func(old, replacement string) string { return strings.Replace(definition, old, replacement, 1) }
	for name, test := range map[string]struct{ leaf, public, want string }{
		"moved":           {definition, aliases + function, ""},
		"field removed":   {edit("Code Code", ""), aliases + function, "Error.Code: removed"},
		"field retyped":   {edit("Code Code", "Code int"), aliases + function, "Error.Code: changed"},
		"method removed":  {edit("Error() string", "Text() string"), aliases + function, "Error: removed"},
		"kind changed":    {edit("Code string", "Code int"), aliases + function, "Code: changed"},
		"function gone":   {definition, aliases, "New: removed"},
		"function edited": {definition, aliases + "func New(Code, int) *Error", "New: changed"},
	} {
		t.Run(name, func(t *testing.T) {
			const public, leaf = module + "/public", module + "/internal/leaf"
			released := api{public: compile(t, public, definition+";"+function, nil)}
			imports := api{leaf: compile(t, leaf, test.leaf, nil)}
			current := api{public: compile(t, public, test.public, imports)}
			got := strings.Join(incompatibleChanges(released, current), "\n")
			if (got == "") != (test.want == "") || !strings.Contains(got, test.want) {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}

// Import implements types.Importer.
func (a api) Import(importPath string) (*types.Package, error) { return a[importPath], nil }

func compile(t *testing.T, importPath, declarations string, imports api) *types.Package {
	t.Helper()
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, "", "package p;"+declarations, 0)
	check(t, err)
	config := types.Config{Importer: imports, IgnoreFuncBodies: true}
	pkg, err := config.Check(importPath, files, []*ast.File{file}, nil)
	check(t, err)
	return pkg
}
