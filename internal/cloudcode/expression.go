package cloudcode

import (
	"slices"
	"strings"

	"github.com/tdewolff/parse/v2/js"
)

// eval returns what an expression is known to be, and records the uses that it makes of the request.
func (f *frame) eval(expr js.IExpr) value {
	if !f.spend(1) {
		return nil
	}
	switch expr := expr.(type) {
	case *js.Var:
		return f.lookUp(expr)
	case *js.LiteralExpr:
		return literal(expr)
	case *js.GroupExpr:
		return f.eval(expr.X)
	case *js.DotExpr:
		return f.member(f.eval(expr.X), dotName(expr))
	case *js.IndexExpr:
		return f.member(f.eval(expr.X), f.eval(expr.Y))
	case *js.CallExpr:
		return f.evalCall(expr)
	case *js.NewExpr:
		return f.evalNew(expr)
	case *js.UnaryExpr:
		return f.evalUnary(expr)
	case *js.BinaryExpr:
		return f.evalBinary(expr)
	case *js.CondExpr:
		f.eval(expr.Cond)
		return either(f.eval(expr.X), f.eval(expr.Y))
	case *js.YieldExpr:
		return f.eval(expr.X)
	case *js.CommaExpr:
		var last value
		for _, part := range expr.List {
			last = f.eval(part)
		}
		return last
	}
	return f.construct(expr)
}

// construct is eval for the expressions that make a new value or variable.
func (f *frame) construct(expr js.IExpr) value {
	switch expr := expr.(type) {
	case *js.TemplateExpr:
		return f.evalTemplate(expr)
	case *js.ArrayExpr:
		elements := new(list)
		for _, element := range expr.List {
			f.addElement(elements, element.Value, element.Spread)
		}
		return elements
	case *js.ObjectExpr:
		return f.evalObject(expr)
	case *js.ClassDecl:
		return f.evalClass(expr)
	case *js.ArrowFunc:
		return f.newClosure(&expr.Params, &expr.Body)
	case *js.MethodDecl:
		return f.newClosure(&expr.Params, &expr.Body)
	case *js.FuncDecl:
		if expr.Name != nil && f.variables[declaration(expr.Name)] != nil {
			return f.lookUp(expr.Name)
		}
		return f.newClosure(&expr.Params, &expr.Body)
	case *js.VarDecl:
		for _, element := range expr.List {
			f.bind(js.BindingElement{Binding: element.Binding}, f.eval(element.Default))
		}
	}
	return nil
}

func dotName(expr *js.DotExpr) string { return expr.Y.String() }

func (f *frame) key(name *js.PropertyName) value {
	switch {
	case name == nil:
		return nil
	case name.IsComputed():
		return f.eval(name.Computed)
	case name.Literal.TokenType == js.StringToken:
		return unquote(name.Literal.Data)
	}
	return string(name.Literal.Data)
}

// member returns what lies at a key of a value.
func (f *frame) member(of, key value) value {
	name, isKnown := key.(string)
	if !isKnown {
		f.lose(of)
		return nil
	}
	switch of := of.(type) {
	case symbol:
		return f.symbolMember(of, name)
	case *object:
		return of.members[name]
	case *Param:
		of.suggestType(typeWithMember(name))
		return nil
	}
	// Parse is a global, an import or an argument, under any name.
	if name == "Cloud" {
		return parseCloud
	}
	if owner, isGlobal := of.(global); isGlobal && !strings.Contains(string(owner), ".") {
		return owner + "." + global(name)
	}
	return nil
}

func (f *frame) symbolMember(of symbol, name string) value {
	switch {
	case of == parseCloud && name == "define":
		return define
	case of == request && name == "params":
		return requestParams
	case of == request && name == "headers":
		return requestHeaders
	case of == requestParams && name != "hasOwnProperty":
		return f.current.param(name)
	case of == requestHeaders && !slices.Contains(f.current.Headers, name) && len(f.current.Headers) < maxParams:
		f.current.Headers = append(f.current.Headers, name)
	}
	return nil
}

var (
	arrayMembers  = strings.Fields("map forEach filter reduce some every find findIndex flat flatMap join push sort")
	stringMembers = strings.Fields("trim trimStart trimEnd toLowerCase toUpperCase split replace replaceAll match " +
		"startsWith endsWith substring substr charAt padStart padEnd normalize localeCompare")
	// sharedMembers belong to several types, or to a Date or a Parse object, and so tell nothing.
	sharedMembers = strings.Fields("length slice concat includes indexOf lastIndexOf at toString valueOf toFixed " +
		"getTime toISOString toJSON get fetch")
)

// typeWithMember guesses a parameter's type from a member that is read of it.
func typeWithMember(name string) string {
	switch {
	case slices.Contains(arrayMembers, name):
		return "array"
	case slices.Contains(stringMembers, name):
		return "string"
	case slices.Contains(sharedMembers, name):
		return ""
	}
	return "object"
}

// lose records that a value goes where it cannot be followed.
func (r *reader) lose(v value) {
	isRequest := func(v value) bool { return v == request || v == requestParams }
	if holds(v, isRequest) {
		r.current.MayTakeMore = true
	}
}

// holds reports whether a value passes a test, or has one inside it that does. It looks at only so many,
// the outermost first, since an object can be large or hold itself.
func holds(v value, test func(value) bool) bool {
	const maxValues = 100
	found := []value{v}
	for i := 0; i < len(found); i++ {
		if test(found[i]) {
			return true
		}
		room := maxValues - len(found)
		switch outer := found[i].(type) {
		case *list:
			found = append(found, outer.elements[:min(len(outer.elements), room)]...)
		case *object:
			for _, key := range outer.keys[:min(len(outer.keys), room)] {
				found = append(found, outer.members[key])
			}
		}
	}
	return false
}

// either returns the one of two possible values that is worth following. A constant that is only
// possible is not, since it would pass for a function's one name.
func either(a, b value) value {
	for _, possible := range []value{a, b} {
		switch possible.(type) {
		case symbol, *Param, *closure, wrapped, *object:
			return possible
		}
	}
	return nil
}

func (f *frame) evalUnary(expr *js.UnaryExpr) value {
	operand := f.eval(expr.X)
	if expr.Op == js.AwaitToken {
		return operand
	}
	if number, isNumber := operand.(float64); isNumber && expr.Op == js.NegToken {
		return -number
	}
	return nil
}

func (f *frame) evalBinary(expr *js.BinaryExpr) value {
	if expr.Op == js.EqToken {
		assigned := f.eval(expr.Y)
		f.assign(expr.X, assigned)
		return assigned
	}
	left := f.eval(expr.X)
	right := f.eval(expr.Y)
	switch expr.Op {
	case js.AddToken:
		return concatenate(left, right)
	case js.AddEqToken:
		f.assign(expr.X, concatenate(left, right))
	case js.AndToken:
		return either(right, nil)
	case js.OrToken, js.NullishToken:
		suggestTypeOf(left, typeOf(right))
		return either(left, right)
	case js.EqEqEqToken, js.NotEqEqToken, js.LtToken, js.LtEqToken, js.GtToken, js.GtEqToken:
		suggestTypeOf(left, typeOf(right))
	case js.MulToken, js.DivToken, js.ModToken:
		suggestTypeOf(left, "number")
		suggestTypeOf(right, "number")
	}
	return nil
}

func suggestTypeOf(v value, name string) {
	if param, isParam := v.(*Param); isParam {
		param.suggestType(name)
	}
}

func (f *frame) evalTemplate(expr *js.TemplateExpr) value {
	text := value("")
	if expr.Tag != nil {
		f.eval(expr.Tag)
		text = nil
	}
	// Each part starts with ` or }, and ends with ${.
	for _, part := range expr.List {
		text = concatenate(text, unescape(string(part.Value[1:len(part.Value)-2]), '`'))
		text = concatenate(text, f.eval(part.Expr))
	}
	return concatenate(text, unquote(expr.Tail))
}

func (f *frame) addElement(to *list, expr js.IExpr, isSpread bool) {
	element := f.eval(expr)
	if isSpread {
		to.add(f.iterate(element)...)
		return
	}
	to.add(element)
}

func (f *frame) evalObject(expr *js.ObjectExpr) value {
	made := newObject()
	for _, property := range expr.List {
		name := property.Name
		if method, isMethod := property.Value.(*js.MethodDecl); isMethod {
			name = &method.Name.PropertyName
		}
		member := f.eval(property.Value)
		if property.Spread {
			f.merge(made, member)
			continue
		}
		made.set(f.key(name), member)
	}
	return made
}

func (f *frame) merge(into *object, from value) {
	f.lose(from)
	into.merge(from)
	f.spend(len(into.keys))
}

// evalClass returns one object for a class and its instances, with the members of both.
func (f *frame) evalClass(expr *js.ClassDecl) value {
	class := newObject()
	if expr.Name != nil {
		f.variables[declaration(expr.Name)] = class
	}
	if expr.Extends != nil {
		f.merge(class, f.eval(expr.Extends))
	}
	for _, element := range expr.List {
		switch {
		case element.StaticBlock != nil:
			f.readBlock(element.StaticBlock.List)
		case element.Method != nil:
			class.set(f.key(&element.Method.Name.PropertyName), f.eval(element.Method))
		default:
			class.set(f.key(&element.Name.PropertyName), f.eval(element.Init))
		}
	}
	return class
}
