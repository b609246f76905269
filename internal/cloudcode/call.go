package cloudcode

import (
	"slices"
	"strings"

	"github.com/tdewolff/parse/v2/js"
)

const (
	maxCallDepth = 16
	// maxRecursion lets a wrapper wrap its own result.
	maxRecursion = 2
)

func (f *frame) newClosure(params *js.Params, body *js.BlockStmt) *closure {
	made := &closure{params: params, body: body, outer: f}
	f.closures = append(f.closures, made)
	return made
}

func isFunction(v value) bool {
	switch v.(type) {
	case *closure, wrapped:
		return true
	}
	return false
}

// isFollowed reports whether a function that is given a value may show something by what it does with it.
func isFollowed(v value) bool {
	return holds(v, func(v value) bool {
		_, isSymbol := v.(symbol)
		return isSymbol || isFunction(v)
	})
}

func (f *frame) evalArgs(written *js.Args) []value {
	args := new(list)
	if written != nil {
		for _, arg := range written.List {
			f.addElement(args, arg.Value, arg.Rest)
		}
	}
	return args.elements
}

func (f *frame) evalNew(expr *js.NewExpr) value {
	class := f.eval(expr.X)
	for _, arg := range f.evalArgs(expr.Args) {
		f.lose(arg)
	}
	if _, isKnown := class.(*object); isKnown {
		return class
	}
	return nil
}

func (f *frame) evalCall(call *js.CallExpr) value {
	if keyword, isKeyword := call.X.(*js.LiteralExpr); isKeyword && keyword.TokenType == js.ImportToken {
		return f.require(at(f.evalArgs(&call.Args), 0))
	}
	method, isMethod := call.X.(*js.DotExpr)
	if !isMethod {
		return f.callValue(call, f.eval(call.X), f.evalArgs(&call.Args))
	}
	receiver := f.eval(method.X)
	name := dotName(method)
	args := f.evalArgs(&call.Args)
	if elements, isList := receiver.(*list); isList {
		return f.callListMethod(elements, name, args)
	}
	isCallable := isFunction(receiver) || receiver == define
	switch {
	case isCallable && name == "bind" && len(args) <= 1:
		return receiver
	case isCallable && name == "call" && len(args) > 0:
		return f.callValue(call, receiver, args[1:])
	case isCallable && name == "apply":
		return f.callValue(call, receiver, f.iterate(at(args, 1)))
	}
	return f.callValue(call, f.member(receiver, name), args)
}

func (f *frame) callValue(call *js.CallExpr, callee value, args []value) value {
	if name, isGlobal := callee.(global); isGlobal {
		return f.callGlobal(name, args)
	}
	if callee == define {
		f.define(call, args)
		return nil
	}
	return f.call(callee, args)
}

func (f *frame) callListMethod(receiver *list, name string, args []value) value {
	switch name {
	case "push", "unshift":
		receiver.add(args...)
		return nil
	case "forEach", "map":
		results := new(list)
		for _, element := range f.iterate(receiver) {
			results.add(f.callAnyway(at(args, 0), []value{element}))
		}
		return results
	}
	return f.call(nil, args)
}

func (f *frame) callGlobal(name global, args []value) value {
	first := at(args, 0)
	switch name {
	case "require":
		return f.require(first)
	case "Object.freeze":
		return first
	case "Object.keys":
		return f.listMembers(first, pickKey)
	case "Object.values":
		return f.listMembers(first, pickValue)
	case "Object.entries":
		return f.listMembers(first, pickEntry)
	case "Object.assign":
		if into, isKnown := first.(*object); isKnown {
			for _, from := range args[1:] {
				f.merge(into, from)
			}
			return into
		}
	case "Array.isArray":
		suggestTypeOf(first, "array")
	case "Number", "parseInt", "parseFloat":
		suggestTypeOf(first, "number")
	}
	if strings.HasPrefix(string(name), "console.") {
		return nil
	}
	return f.call(nil, args)
}

func (f *frame) listMembers(of value, pick func(string, value) value) value {
	f.lose(of)
	members := listMembers(of, pick)
	f.spend(len(elementsOf(members)))
	return members
}

// call follows a call if it may show something, and returns its result.
func (r *reader) call(callee value, args []value) value {
	if isFunction(callee) && !r.loading && !slices.ContainsFunc(args, isFollowed) {
		return nil
	}
	return r.callAnyway(callee, args)
}

func (r *reader) callAnyway(callee value, args []value) value {
	if function, isKnown := callee.(*closure); isKnown && r.mayEnter(function) {
		return r.enter(function, args)
	}
	var result value
	for _, arg := range args {
		r.lose(arg)
		switch arg := arg.(type) {
		case *closure:
			result = wrapped{inner: arg}
		case wrapped:
			result = arg
		}
	}
	if wrapper, isWrapped := callee.(wrapped); isWrapped {
		return r.callAnyway(wrapper.inner, args)
	}
	return result
}

func (r *reader) mayEnter(function *closure) bool {
	open := 0
	for _, body := range r.calls {
		if body == function.body {
			open++
		}
	}
	return open < maxRecursion && len(r.calls) < maxCallDepth
}

// enter reads a function's body with these arguments.
func (r *reader) enter(function *closure, args []value) value {
	function.entered = true
	if !r.spend(1 + len(function.body.List)) {
		return nil
	}
	outer := function.outer
	inner := &frame{reader: r, module: outer.module, outer: outer, variables: map[*js.Var]value{}, args: args}
	r.calls = append(r.calls, function.body)
	inner.bindElements(function.params.List, function.params.Rest, args)
	inner.readBlock(function.body.List)
	r.calls = r.calls[:len(r.calls)-1]
	return inner.result
}
