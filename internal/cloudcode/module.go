package cloudcode

import (
	"cmp"
	"path"
	"strings"

	"github.com/tdewolff/parse/v2/js"
)

// A module is one source file.
type module struct {
	name string
	tree *js.AST
	// globals holds its imports, and the names that CommonJS provides.
	globals map[string]value
	// self is CommonJS's module. Its member "exports" serves for ES modules too.
	self    *object
	exports *object
	loaded  bool
}

func newModule(name string, tree *js.AST) *module {
	m := &module{name: name, tree: tree, self: newObject(), exports: newObject()}
	m.self.set("exports", m.exports)
	m.globals = map[string]value{"module": m.self, "exports": m.exports}
	return m
}

// mainFirst puts first the files that are likely to import the others. Where imports form a circle,
// what each file sees depends on where one starts.
func mainFirst(a, b string) int {
	rank := func(name string) int {
		stem := strings.TrimSuffix(path.Base(name), path.Ext(name))
		depth := strings.Count(name, "/")
		if stem == "main" || stem == "index" {
			return 2 * depth
		}
		return 2*depth + 1
	}
	return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a, b))
}

// An imported is looked up when it is used, since in a circle of imports it is exported later.
type imported struct {
	exports value
	name    string
}

// global returns an import, or one of CommonJS's names.
func (f *frame) global(name string) value {
	found, isProvided := f.module.globals[name]
	if !isProvided {
		return global(name)
	}
	if from, isImport := found.(imported); isImport {
		return f.exported(from.exports, from.name)
	}
	return found
}

// load reads a module's top level once, and returns what it exports.
func (r *reader) load(m *module) value {
	if !m.loaded {
		m.loaded = true
		top := &frame{reader: r, module: m, variables: map[*js.Var]value{}}
		for _, statement := range m.tree.List {
			if written, isImport := statement.(*js.ImportStmt); isImport {
				top.readImport(written)
			}
		}
		top.readBlock(m.tree.List)
	}
	return m.self.members["exports"]
}

// require returns what a file of the folder exports. A package, or a file elsewhere, is unknown.
func (f *frame) require(specifier value) value {
	written, _ := specifier.(string)
	if !strings.HasPrefix(written, ".") {
		return nil
	}
	target := path.Join(path.Dir(f.module.name), written)
	if target == ".." || strings.HasPrefix(target, "../") {
		f.reportGap("%s was not read: it is outside the folder.", target)
		return nil
	}
	for _, name := range candidates(target) {
		if found := f.modules[name]; found != nil {
			return f.load(found)
		}
	}
	return nil
}

// candidates returns the files that an import may mean.
func candidates(target string) []string {
	files := []string{target}
	for _, extension := range extensions {
		files = append(files, target+extension)
	}
	// TypeScript imports a file by the name that it will be compiled to.
	if stem, isCompiled := strings.CutSuffix(target, "js"); isCompiled {
		files = append(files, stem+"ts", stem+"tsx")
	}
	for _, extension := range extensions {
		files = append(files, path.Join(target, "index"+extension))
	}
	return files
}

func (f *frame) readImport(statement *js.ImportStmt) {
	exports := f.require(unquote(statement.Module))
	if statement.Default != nil {
		f.module.globals[string(statement.Default)] = imported{exports: exports, name: "default"}
	}
	for _, alias := range statement.List {
		f.module.globals[string(alias.Binding)] = imported{exports: exports, name: originalName(alias)}
	}
}

func originalName(alias js.Alias) string {
	if alias.Name != nil {
		return string(alias.Name)
	}
	return string(alias.Binding)
}

// exported returns one export of a module. The default of a CommonJS module is the whole of it.
func (f *frame) exported(exports value, name string) value {
	found := f.member(exports, name)
	if name == "*" || name == "default" && found == nil {
		return exports
	}
	return found
}

func (f *frame) readExport(statement *js.ExportStmt) {
	exports := f.module.exports
	switch {
	case statement.Module != nil:
		f.readReexport(statement)
	case statement.Default:
		exports.set("default", f.eval(statement.Decl))
	case statement.Decl != nil:
		f.eval(statement.Decl)
		for _, variable := range declaredBy(statement.Decl) {
			exports.set(string(variable.Data), f.lookUp(variable))
		}
	default:
		for _, alias := range statement.List {
			exports.set(string(alias.Binding), f.lookUpTopLevel(originalName(alias)))
		}
	}
}

func (f *frame) readReexport(statement *js.ExportStmt) {
	from := f.require(unquote(statement.Module))
	for _, alias := range statement.List {
		if string(alias.Binding) == "*" {
			f.module.exports.merge(from)
			continue
		}
		f.module.exports.set(string(alias.Binding), f.exported(from, originalName(alias)))
	}
}

func (f *frame) lookUpTopLevel(name string) value {
	for _, variable := range f.module.tree.Declared {
		if string(variable.Data) == name {
			return f.lookUp(variable)
		}
	}
	return f.global(name)
}

// declaredBy returns the names of an exported declaration, but for those that it destructures.
func declaredBy(declaration js.IExpr) []*js.Var {
	var variables []*js.Var
	switch declaration := declaration.(type) {
	case *js.FuncDecl:
		variables = append(variables, declaration.Name)
	case *js.ClassDecl:
		variables = append(variables, declaration.Name)
	case *js.VarDecl:
		for _, element := range declaration.List {
			if variable, isName := element.Binding.(*js.Var); isName {
				variables = append(variables, variable)
			}
		}
	}
	return variables
}
