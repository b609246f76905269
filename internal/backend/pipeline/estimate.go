package pipeline

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

const (
	// maxEffort and maxMeasures bound the work of estimating. Past them, an expression counts as boundless.
	maxEffort   = 2_000_000
	maxMeasures = 3000
	// comparisonsPerEffort is how many measures are compared in the time that a term is added.
	comparisonsPerEffort = 50
	// maxMeasuredPaths bounds the work of a guard. Further paths count as the whole field that holds them.
	maxMeasuredPaths = 32
	// A number whose bound has more than maxMagnitudeTerms counts as unknown.
	maxMagnitudeTerms = 50
	// stepsPerPathByte is the work of following a path through a value, which may hold lists.
	stepsPerPathByte = 0.1
)

// estimator bounds the expressions of one stage, as the caller wrote them. They have compiled already.
type estimator struct {
	*compiler
	// before is the scope of the stage, and fields are those of its input whose size constants decide.
	before   scope
	fields   map[string]size
	measures []measure
	paths    int
	roots    int
	// refusal is the first part that no bound can be given for.
	refusal error
}

// bindings are the variables that a stage's own expressions define.
type bindings map[string]binding

// binding is a value, or for the variable of a loop, the root of its measures.
type binding struct {
	size
	root string
}

func (b bindings) with(name string, value binding) bindings {
	inner := bindings{}
	maps.Copy(inner, b)
	inner[name] = value
	return inner
}

func (e *estimator) refuse(err error) cost {
	if e.refusal == nil {
		e.refusal = err
	}
	return cost{}
}

func (e *estimator) expression(in bindings, written gjson.Result) cost {
	if e.effort > maxEffort {
		return e.refuse(tooCostly("The pipeline's expressions are too many to bound their cost. Use fewer."))
	}
	if err := e.grow(costBytes); err != nil {
		return e.refuse(err)
	}
	c := e.unmetered(in, written)
	e.effort += 1 + len(c.bytes) + len(c.held) + len(c.work)
	return c.spending(fixed(1))
}

func (e *estimator) unmetered(in bindings, written gjson.Result) cost {
	if isReference(written) {
		return e.reference(in, written.Str)
	}
	if constant, ok := (scope{}).constantIn(written); ok {
		return cost{size: sizeOfConstant(constant)}
	}
	members := entries(written)
	switch {
	case written.IsArray():
		return listOf(e.expressions(in, written.Array()))
	case !written.IsObject() || isConstantScalar(written):
		return cost{size: sizeOfConstant(written)}
	case holdsOperators(written):
		return e.operator(in, members[0].key, members[0].value)
	}
	var parts []cost
	keyBytes := scalarBytes
	for _, member := range members {
		parts = append(parts, e.expression(in, member.value))
		keyBytes += len(member.key) + scalarBytes
	}
	all := combined(parts...)
	bytes := total(all.bytes, fixed(float64(keyBytes)))
	return all.giving(size{bytes: bytes, members: fixed(1), largest: bytes}).spending(fixed(float64(len(parts))))
}

func (e *estimator) expressions(in bindings, items []gjson.Result) []cost {
	costs := make([]cost, len(items))
	for i, item := range items {
		costs[i] = e.expression(in, item)
	}
	return costs
}

func listOf(items []cost) cost {
	all := combined(items...)
	bytes := total(all.bytes, fixed(scalarBytes))
	return all.giving(size{bytes: bytes, members: fixed(float64(len(items))), largest: anyOneOf(items...).bytes})
}

func sizeOfConstant(written gjson.Result) size {
	if written.Type == gjson.Number {
		number := scalarSize()
		number.magnitude = fixed(min(math.Abs(written.Num), boundless))
		return number
	}
	members, largest := 0.0, 0.0
	for _, item := range written.Array() {
		members++
		largest = max(largest, constantBytes(item))
	}
	return size{bytes: fixed(constantBytes(written)), members: fixed(members), largest: fixed(largest)}
}

func constantBytes(written gjson.Result) float64 {
	if written.Type != gjson.JSON {
		return float64(max(len(written.Str), scalarBytes))
	}
	bytes := float64(scalarBytes)
	for key, child := range written.ForEach {
		bytes += float64(len(key.Str)) + constantBytes(child)
	}
	return bytes
}

// reference estimates "$path" or "$$variable.path".
func (e *estimator) reference(in bindings, written string) cost {
	if !strings.HasPrefix(written, "$$") {
		written = current + "." + written[1:]
	}
	name, path, _ := strings.Cut(written[2:], ".")
	bound, isBound := in[name]
	switch {
	case isBound:
		return e.partOf(bound, path)
	case slices.Contains(systemVariables, name):
		return cost{size: scalarSize()}
	case name == "ROOT" || name == "CURRENT":
		return e.stored(current, e.before.doc, path)
	}
	return e.stored("$$"+name, e.before.variables[name], path)
}

func (e *estimator) partOf(whole binding, path string) cost {
	if path == "" {
		return cost{size: whole.size}
	}
	part := sizeWithin(whole.bytes)
	// A position or a printed key can be a second name for a part, so those count as the whole.
	key, _, _ := strings.Cut(path, ".")
	if whole.root != "" && !isAlias(key) {
		part = sizeWithin(e.unknown(measure{bytesOf, whole.root, "." + key}))
	}
	return cost{size: part, work: total(whole.bytes.scaled(stepsPerPathByte), fixed(stepsPerComparison))}
}

func isAlias(key string) bool {
	return names.IsPosition(key) || key == lengthKey || printedPointerKeys[key] != ""
}

// stored estimates a path of the row, or of a variable that a join has defined.
func (e *estimator) stored(root string, start *shape, path string) cost {
	r, err := start.follow(path, false)
	if err != nil {
		// There is no path, or the stage reads it in a document inside the row.
		return cost{size: e.measured(root, "")}
	}
	field, isFixed := e.fields[r.segments[0]]
	if !isFixed || root != current {
		isFixed = false
		field = e.measured(root, "."+r.segments[0])
	}
	if len(r.segments) == 1 {
		return cost{size: field}
	}
	part := e.partOf(binding{size: field}, path)
	if isFixed || slices.ContainsFunc(r.segments[max(r.known, 1):], isAlias) {
		return part
	}
	inner := "." + r.String()
	if !slices.Contains(e.measures, measure{bytesOf, root, inner}) {
		e.paths++
		if e.paths > maxMeasuredPaths {
			return part
		}
	}
	return part.giving(e.measured(root, inner))
}

// newVariable returns the variable of a loop.
func (e *estimator) newVariable() binding {
	e.roots++
	root := "loop" + strconv.Itoa(e.roots)
	return binding{size: sizeWithin(e.unknown(measure{kind: bytesOf, root: root})), root: root}
}

// loop is the input of $map, $filter or $reduce, with the variable for its members.
type loop struct {
	input  cost
	member string
	inner  bindings
}

func (e *estimator) loopOver(in bindings, given map[string]gjson.Result) loop {
	input := e.expression(in, given["input"])
	member := e.newVariable()
	member.magnitude = input.memberMagnitude
	name := "this"
	if given["as"].Exists() {
		name = given["as"].Str
	}
	return loop{input: input, member: member.root, inner: in.with(name, member)}
}

// repeating returns the cost of a loop's input and of all its turns.
func (e *estimator) repeating(l loop, turn cost) cost {
	all := l.input.spending(e.summed(turn.work, l.member, l.input.size))
	all.held = total(all.held, e.replaced(turn.held, l.member, l.input.largest))
	return all
}

func (e *estimator) mapping(in bindings, argument gjson.Result) cost {
	given := argument.Map()
	l := e.loopOver(in, given)
	turn := e.expression(l.inner, given["in"])
	return e.repeating(l, turn).building(size{
		bytes:   e.summed(turn.bytes, l.member, l.input.size),
		members: l.input.members,
		largest: e.replaced(turn.bytes, l.member, l.input.largest),
	})
}

func (e *estimator) filtering(in bindings, argument gjson.Result) cost {
	given := argument.Map()
	l := e.loopOver(in, given)
	all := e.repeating(l, e.expression(l.inner, given["cond"]))
	return combined(all, e.expression(in, given["limit"])).building(l.input.size)
}

// reducing bounds the running value by what all the turns add to it. A turn that uses it twice doubles it.
func (e *estimator) reducing(in bindings, argument gjson.Result) cost {
	given := argument.Map()
	l := e.loopOver(in, given)
	initial := e.expression(in, given["initialValue"])
	value := e.newVariable()
	turn := e.expression(l.inner.with("value", value), given["in"])

	kept, added := amount{}, amount{}
	for t, coefficient := range turn.bytes {
		if strings.ContainsFunc(string(t), e.isOf(value.root)) {
			kept[t] = coefficient
		} else {
			added[t] = coefficient
		}
	}
	growth := e.multiple(kept)
	bytes := total(initial.bytes, e.summed(added, l.member, l.input.size))
	switch {
	case growth == 0:
		bytes = greatest(initial.bytes, e.replaced(added, l.member, l.input.largest))
	case growth > 1 && growth < boundless && l.input.members.isFixed():
		bytes = bytes.scaled(min(math.Pow(growth, max(l.input.members.least(), 1)), boundless))
	case growth > 1:
		return e.refuse(tooCostly("A $reduce may multiply the size of $$value at each member, and so pass %d MiB. "+
			"Put $$value in its result only once.", maxRowBytes>>20))
	}
	turn.work = e.replaced(turn.work, value.root, bytes)
	turn.held = e.replaced(turn.held, value.root, bytes)
	return combined(e.repeating(l, turn), initial).building(sizeWithin(bytes))
}

func (e *estimator) letting(in bindings, argument gjson.Result) cost {
	given := argument.Map()
	inner := bindings{}
	maps.Copy(inner, in)
	var parts []cost
	for _, definition := range entries(given["vars"]) {
		value := e.expression(in, definition.value)
		inner[definition.key] = binding{size: value.size}
		parts = append(parts, value)
	}
	result := e.expression(inner, given["in"])
	return combined(append(parts, result)...).giving(result.size)
}
