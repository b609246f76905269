package cloudcode

import (
	"maps"
	"slices"
	"strings"

	"github.com/tdewolff/parse/v2/js"
)

// The steps that a reader may take grow with the source, so no source can keep it for long.
const (
	baseSteps    = 200_000
	stepsPerByte = 20
)

// A reader goes through the syntax trees once, in order. It takes both sides of each branch, and
// knows of each variable only what the source spells out.
type reader struct {
	modules   map[string]*module
	functions map[string]*Function
	gaps      []string

	// definitions await the end of loading, since a handler may use what is declared after it.
	definitions []definition
	// closures may not have been entered yet.
	closures []*closure
	// loading is set while the top levels are read. Every call is followed then.
	loading bool
	// current is the function whose handler is being read, or else one that nobody keeps.
	current *Function

	steps int
	// calls holds the body of each function that is being read.
	calls []*js.BlockStmt
}

// A definition is a call of Parse.Cloud.define.
type definition struct {
	function           *Function
	handler, validator value
}

func newReader() *reader {
	return &reader{
		modules:   map[string]*module{},
		functions: map[string]*Function{},
		current:   new(Function),
		steps:     baseSteps,
	}
}

func (r *reader) readAll() {
	r.loading = true
	for _, name := range slices.SortedFunc(maps.Keys(r.modules), mainFirst) {
		r.load(r.modules[name])
	}
	r.loading = false
	r.readDefinitions()
	// Functions are also defined in code that something outside the folder calls.
	r.enterClosures(0)
	r.readDefinitions()
	if r.steps < 0 {
		r.reportGap("The code is too tangled to follow to its end, so functions and parameters may be missing.")
	}
}

// spend reports false once the steps have run out.
func (r *reader) spend(steps int) bool {
	r.steps -= steps
	return r.steps >= 0
}

// enterClosures reads each function that nothing was seen to call, from a position in closures on.
func (r *reader) enterClosures(from int) {
	for i := from; i < len(r.closures); i++ {
		if !r.closures[i].entered {
			r.enter(r.closures[i], nil)
		}
	}
	r.closures = r.closures[:from]
}

func (f *frame) define(call *js.CallExpr, args []value) {
	name, isKnown := at(args, 0).(string)
	if !isKnown {
		f.reportGap("%s defines a function whose name is worked out as it runs%s.", f.module.name, nameHint(call))
		return
	}
	function := &Function{Name: name}
	if earlier := f.functions[name]; earlier != nil {
		function.Files = earlier.Files
	}
	if !slices.Contains(function.Files, f.module.name) {
		function.Files = append(function.Files, f.module.name)
	}
	f.functions[name] = function
	f.definitions = append(f.definitions, definition{function: function, handler: at(args, 1), validator: at(args, 2)})
}

// nameHint helps to find a call, since esbuild's lines are not the source's.
func nameHint(call *js.CallExpr) string {
	const maxHintBytes = 60
	if len(call.Args.List) == 0 {
		return ""
	}
	var text strings.Builder
	call.Args.List[0].Value.JS(&text)
	if text.Len() > maxHintBytes {
		return ""
	}
	return ", from " + text.String()
}

func (r *reader) readDefinitions() {
	for len(r.definitions) > 0 {
		next := r.definitions[0]
		r.definitions = r.definitions[1:]
		r.readDefinition(next)
	}
	r.current = new(Function)
}

func (r *reader) readDefinition(d definition) {
	r.current = d.function
	callbacks := len(r.closures)
	if rules, isObject := d.validator.(*object); isObject {
		d.function.readValidator(rules)
	}
	d.function.Unread = !isFunction(d.handler)
	for _, function := range []value{d.handler, d.validator} {
		if isFunction(function) {
			r.call(function, []value{request})
		}
	}
	r.enterClosures(callbacks)
}

// validatorTypes are those that Parse Server's validator can match.
var validatorTypes = map[global]string{
	"String": "string", "Number": "number", "Boolean": "boolean", "Array": "array", "Object": "object",
}

// readValidator follows builtInTriggerValidator in Parse Server's triggers.js.
func (f *Function) readValidator(rules *object) {
	f.NeedsMaster = rules.members["requireMaster"] == true
	f.MayTakeMore = rules.hasMore
	fields, exist := rules.members["fields"]
	switch fields := fields.(type) {
	case *list:
		for _, name := range fields.elements {
			f.require(name)
		}
	case *object:
		f.MayTakeMore = f.MayTakeMore || fields.hasMore
		for _, name := range fields.keys {
			f.readField(name, fields.members[name])
		}
	default:
		f.MayTakeMore = f.MayTakeMore || exist
	}
}

func (f *Function) require(name value) {
	known, isKnown := name.(string)
	if !isKnown {
		f.MayTakeMore = true
		return
	}
	f.param(known).Required = true
}

func (f *Function) readField(name string, written value) {
	if _, isName := written.(string); isName {
		f.require(written)
		return
	}
	param := f.param(name)
	rules, isObject := written.(*object)
	if !isObject {
		// Parse Server ignores {count: Number}, which still says what was meant.
		rules = &object{members: map[string]value{"type": written}}
	}
	typeName, _ := rules.members["type"].(global)
	param.suggestType(validatorTypes[typeName])
	param.suggestDefault(rules.members["default"])
	param.Required = rules.members["required"] == true && rules.members["default"] == nil
	param.allowOnly(rules.members["options"])
}

func (p *Param) suggestDefault(fallback value) {
	p.suggestType(typeOf(fallback))
	if p.Default == nil && !p.Required {
		p.Default = scalarJSON(fallback)
	}
}

// allowOnly takes a list or one value. It ignores a list of which a part is unknown.
func (p *Param) allowOnly(options value) {
	choices := []value{options}
	if several, isList := options.(*list); isList {
		choices = several.elements
	}
	p.Values = nil
	for _, choice := range choices {
		encoded := scalarJSON(choice)
		if encoded == nil {
			p.Values = nil
			return
		}
		p.Values = append(p.Values, encoded)
	}
	p.suggestType(typeOf(at(choices, 0)))
}
