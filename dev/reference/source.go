package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
)

// configPackages are the folders whose structs hold options. They are parsed, not compiled, so that
// writing the reference does not have to build Caddy.
var configPackages = []string{"caddymodule", "agent", "security", "retrieval/embedders", "retrieval/rerankers"}

// source holds the top-level declarations of those packages, each under "package.Name".
type source struct {
	structs map[string]*ast.StructType
	values  map[string]ast.Expr
	funcs   map[string]*ast.FuncDecl
}

// A field is one member of a struct's JSON.
type field struct {
	owner   string // the struct that declares it
	name    string
	json    string
	comment string
	holds   string // the named type within any pointer, list or map
}

func (f field) id() string { return f.owner + "." + f.name }

func readSource(root string) (*source, error) {
	s := &source{map[string]*ast.StructType{}, map[string]ast.Expr{}, map[string]*ast.FuncDecl{}}
	for _, dir := range configPackages {
		names, err := filepath.Glob(filepath.Join(root, dir, "*.go"))
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			if strings.HasSuffix(name, "_test.go") {
				continue
			}
			file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ParseComments)
			if err != nil {
				return nil, err
			}
			s.add(path.Base(dir)+".", file)
		}
	}
	return s, nil
}

func (s *source) add(prefix string, file *ast.File) {
	ast.Inspect(file, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.FuncDecl:
			if node.Recv == nil {
				s.funcs[prefix+node.Name.Name] = node
			}
			return false
		case *ast.TypeSpec:
			if declared, isStruct := node.Type.(*ast.StructType); isStruct {
				s.structs[prefix+node.Name.Name] = declared
			}
			return false
		case *ast.ValueSpec:
			for i, value := range node.Values {
				s.values[prefix+node.Names[i].Name] = value
			}
			return false
		}
		return true
	})
}

// fields returns the JSON members of a struct in their order, with those of embedded structs.
func (s *source) fields(owner string) []field {
	declared := s.structs[owner]
	if declared == nil {
		return nil
	}
	pkg, _, _ := strings.Cut(owner, ".")
	var fields []field
	for _, f := range declared.Fields.List {
		holds := namedType(pkg, f.Type)
		if len(f.Names) == 0 {
			fields = append(fields, s.fields(holds)...)
			continue
		}
		if name := jsonName(f); name != "" && name != "-" {
			fields = append(fields, field{owner, f.Names[0].Name, name, f.Doc.Text(), holds})
		}
	}
	return fields
}

func jsonName(f *ast.Field) string {
	if f.Tag == nil {
		return ""
	}
	tag := reflect.StructTag(strings.Trim(f.Tag.Value, "`"))
	name, _, _ := strings.Cut(tag.Get("json"), ",")
	return name
}

func namedType(pkg string, expr ast.Expr) string {
	switch expr := expr.(type) {
	case *ast.StarExpr:
		return namedType(pkg, expr.X)
	case *ast.ArrayType:
		return namedType(pkg, expr.Elt)
	case *ast.MapType:
		return namedType(pkg, expr.Value)
	case *ast.Ident:
		return pkg + "." + expr.Name
	}
	return types.ExprString(expr)
}

// An entry is one option of a Caddyfile grammar.
type entry struct {
	name  string
	usage string
}

// grammars returns the options of each of caddymodule's grammars, by the name of its variable.
func (s *source) grammars() (map[string][]entry, error) {
	grammars := map[string][]entry{}
	for id, value := range s.values {
		variable, inModule := strings.CutPrefix(id, "caddymodule.")
		if !inModule {
			continue
		}
		for _, pair := range grammarPairs(value) {
			name, _ := s.text(pair.Key)
			usage, found := s.usage(name, pair.Value)
			if !found {
				return nil, fmt.Errorf("the usage of %s is no plain string: add it to computedUsages", name)
			}
			grammars[variable] = append(grammars[variable], entry{name, usage})
		}
	}
	return grammars, nil
}

// grammarPairs finds the members of grammar literals, and what is then set as table["name"] = syntax.
func grammarPairs(value ast.Expr) []*ast.KeyValueExpr {
	var pairs []*ast.KeyValueExpr
	isGrammar := false
	for node := range ast.Preorder(value) {
		switch node := node.(type) {
		case *ast.IndexExpr:
			isGrammar = isGrammar || isInstanceOf(node, "grammar")
		case *ast.CompositeLit:
			if !isInstanceOf(node.Type, "grammar") {
				continue
			}
			for _, member := range node.Elts {
				pairs = append(pairs, member.(*ast.KeyValueExpr))
			}
		case *ast.AssignStmt:
			if isInstanceOf(node.Lhs[0], "table") {
				pairs = append(pairs, &ast.KeyValueExpr{Key: node.Lhs[0].(*ast.IndexExpr).Index, Value: node.Rhs[0]})
			}
		}
	}
	if !isGrammar {
		return nil
	}
	return pairs
}

// isInstanceOf reports whether expr is name[...].
func isInstanceOf(expr ast.Expr, name string) bool {
	indexed, isIndexed := expr.(*ast.IndexExpr)
	return isIndexed && types.ExprString(indexed.X) == name
}

// computedUsages are those that the grammars put together as they run. A test in caddymodule holds
// the page to the real ones.
var computedUsages = map[string]string{
	"reads": "auto|direct|rest",
	"scope": "master|public|session|user|role|impersonate [<value>] [mint]",
}

// usage returns what follows an option's name. The syntax is a literal, or the call of a helper that
// either fixes the usage or takes it as its first argument.
func (s *source) usage(name string, syntax ast.Expr) (string, bool) {
	if usage, isComputed := computedUsages[name]; isComputed {
		return usage, true
	}
	switch syntax := syntax.(type) {
	case *ast.CompositeLit:
		return s.text(syntax.Elts[0])
	case *ast.CallExpr:
		if usage, isFixed := s.fixedUsage(s.funcs["caddymodule."+types.ExprString(syntax.Fun)]); isFixed {
			return usage, true
		}
		return s.text(syntax.Args[0])
	}
	return "", false
}

func (s *source) fixedUsage(helper *ast.FuncDecl) (string, bool) {
	if helper == nil {
		return "", false
	}
	for node := range ast.Preorder(helper) {
		if literal, isLiteral := node.(*ast.CompositeLit); isLiteral && isInstanceOf(literal.Type, "syntax") {
			return s.text(literal.Elts[0])
		}
	}
	return "", false
}

// text returns the value of a string literal, or of one of caddymodule's constants.
func (s *source) text(expr ast.Expr) (string, bool) {
	switch expr := expr.(type) {
	case *ast.BasicLit:
		text, err := strconv.Unquote(expr.Value)
		return text, err == nil
	case *ast.Ident:
		return s.text(s.values["caddymodule."+expr.Name])
	}
	return "", false
}
