package cloudcode

import (
	"github.com/tdewolff/parse/v2/js"
)

// A frame holds the variables of a module's top level, or of one call. The parser has already told
// apart variables of the same name, so blocks need no frames.
type frame struct {
	*reader
	module    *module
	outer     *frame
	variables map[*js.Var]value
	args      []value
	// result is the first value that is known to be returned.
	result value
}

// declaration returns the variable that a use refers to.
func declaration(variable *js.Var) *js.Var {
	for variable.Link != nil {
		variable = variable.Link
	}
	return variable
}

// owner returns the frame that has a variable, or nil.
func (f *frame) owner(variable *js.Var) *frame {
	for at := f; at != nil; at = at.outer {
		if _, has := at.variables[variable]; has {
			return at
		}
	}
	return nil
}

func (f *frame) lookUp(use *js.Var) value {
	variable := declaration(use)
	if owner := f.owner(variable); owner != nil {
		return owner.variables[variable]
	}
	if variable.Decl != js.NoDecl {
		return nil
	}
	name := string(variable.Data)
	if name == "arguments" {
		return &list{elements: f.args}
	}
	return f.global(name)
}

func (f *frame) assign(target js.IExpr, v value) {
	switch target := target.(type) {
	case *js.Var:
		variable := declaration(target)
		owner := f.owner(variable)
		if owner == nil {
			owner = f
		}
		owner.variables[variable] = v
	case *js.DotExpr:
		f.setMember(f.eval(target.X), dotName(target), v)
	case *js.IndexExpr:
		f.setMember(f.eval(target.X), f.eval(target.Y), v)
	default:
		f.lose(v)
	}
}

func (f *frame) setMember(of, key, v value) {
	known, isKnown := of.(*object)
	if !isKnown {
		f.lose(v)
		return
	}
	known.set(key, v)
}

// bind gives a value to a name or a destructuring pattern.
func (f *frame) bind(element js.BindingElement, v value) {
	if element.Default != nil {
		fallback := f.eval(element.Default)
		if param, isParam := v.(*Param); isParam {
			param.suggestDefault(fallback)
		}
		if v == nil && isFollowed(fallback) {
			v = fallback
		}
	}
	switch pattern := element.Binding.(type) {
	case *js.Var:
		f.variables[declaration(pattern)] = v
	case *js.BindingArray:
		f.bindElements(pattern.List, pattern.Rest, f.iterate(v))
	case *js.BindingObject:
		for _, item := range pattern.List {
			f.bind(item.Value, f.member(v, f.key(item.Key)))
		}
		if pattern.Rest != nil {
			f.variables[declaration(pattern.Rest)] = v
		}
	}
}

func (f *frame) bindElements(elements []js.BindingElement, rest js.IBinding, values []value) {
	for i, element := range elements {
		f.bind(element, at(values, i))
	}
	if rest == nil {
		return
	}
	others := new(list)
	others.add(values[min(len(elements), len(values)):]...)
	if len(values) == 0 {
		others.add(nil) // The arguments may be unknown.
	}
	f.bind(js.BindingElement{Binding: rest}, others)
}

// iterate returns the elements of a value that is used as an array.
func (f *frame) iterate(v value) []value {
	if param, isParam := v.(*Param); isParam {
		param.suggestType("array")
	}
	elements := elementsOf(v)
	if !f.spend(len(elements)) {
		return nil
	}
	return elements
}

// readBlock declares a block's functions first, as JavaScript does.
func (f *frame) readBlock(statements []js.IStmt) {
	for _, statement := range statements {
		var declared js.INode = statement
		if export, isExport := statement.(*js.ExportStmt); isExport {
			declared = export.Decl
		}
		if function, isFunction := declared.(*js.FuncDecl); isFunction && function.Name != nil {
			f.variables[declaration(function.Name)] = f.newClosure(&function.Params, &function.Body)
		}
	}
	for _, statement := range statements {
		js.Walk(f, statement)
	}
}

// Enter implements [js.IVisitor]. It leaves to [js.Walk] the statements that only hold others.
func (f *frame) Enter(node js.INode) js.IVisitor {
	if !f.spend(1) {
		return nil
	}
	switch node := node.(type) {
	case *js.BlockStmt:
		f.readBlock(node.List)
	case *js.IfStmt:
		f.eval(node.Cond)
		js.Walk(f, node.Body)
		js.Walk(f, node.Else)
	case *js.ForOfStmt:
		f.readLoop(node.Init, f.eval(node.Value), node.Body)
	case *js.ForInStmt:
		subject := f.eval(node.Value)
		f.lose(subject)
		f.readLoop(node.Init, listMembers(subject, pickKey), node.Body)
	case *js.ReturnStmt:
		f.result = either(f.result, f.eval(node.Value))
	case *js.ExportStmt:
		f.readExport(node)
	case js.IExpr:
		f.eval(node)
	default:
		return f
	}
	return nil
}

// Exit implements [js.IVisitor].
func (*frame) Exit(js.INode) {}

// readLoop reads the body once for each element, and once if there seems to be none.
func (f *frame) readLoop(target js.IExpr, over value, body *js.BlockStmt) {
	elements := f.iterate(over)
	for i := range max(len(elements), 1) {
		// Each turn has its own variables, which a handler that is made in it keeps.
		turn := &frame{reader: f.reader, module: f.module, outer: f, variables: map[*js.Var]value{}, args: f.args}
		if declared, isDeclaration := target.(*js.VarDecl); isDeclaration {
			turn.bind(declared.List[0], at(elements, i))
		} else {
			turn.assign(target, at(elements, i))
		}
		turn.readBlock(body.List)
		f.result = either(f.result, turn.result)
	}
}
