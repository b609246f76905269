package security

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/extjson"
)

// This file reads what a caller may write about a path and an operator's filter may not: MongoDB's
// operators and spellings, and values as results print them.

// callerOperators are those that [whereParser.callerConstraint] adds to fieldOperators.
var callerOperators = []string{"$not", "$size", "$elemMatch", "$type", "$mod"}

// anyConstraint parses one operator, for whoever wrote the filter.
func (p whereParser) anyConstraint(path Path, key string, operand, siblings gjson.Result) (Filter, error) {
	switch {
	case key == "$expr":
		return nil, errExpression()
	case p.byOperator && slices.Contains(callerOperators, key):
		return nil, Errorf(InvalidQuery, "Operator %s is not supported in a policy filter. %s", key, policyAdvice[key])
	case p.byOperator:
		return p.constraint(path, key, operand, siblings)
	}
	return p.callerConstraint(path, key, operand, siblings)
}

func (p whereParser) knownOperators() []string {
	if p.byOperator {
		return fieldOperators
	}
	return slices.Concat(fieldOperators, callerOperators)
}

var policyAdvice = map[string]string{
	"$not":       "Use $ne, $nin or $nor.",
	"$elemMatch": `Compare the array with a value, or use a dotted path like "items.sku".`,
	"$size":      `Test a position, like {"items.0": {"$exists": true}}.`,
	"$type":      "Use $exists, or compare with values.",
	"$mod":       "Use $in.",
}

func (p whereParser) callerConstraint(path Path, key string, operand, siblings gjson.Result) (Filter, error) {
	op, aliased := operatorAliases[key]
	if !aliased {
		op = Operator(key)
	}
	switch op {
	case "$not":
		return p.not(path, operand)
	case Size:
		return p.size(path, operand)
	case ElemMatch:
		return p.elemMatch(path, operand)
	case HasType:
		return p.hasType(path, operand)
	case Modulo:
		return p.modulo(path, operand)
	case Matches:
		return p.callerRegex(path, operand, member(siblings, "$options"))
	case Exists:
		return p.exists(path, asBoolean(operand))
	case Equal, NotEqual:
		return p.among(path, op, operand, []gjson.Result{operand})
	case Less, LessOrEqual, Greater, GreaterOrEqual:
		if built, ok := extjson.Constructed(operand.Str); ok && !extjson.IsExact(operand) {
			operand = built
		}
		return p.asPrinted(path, op, operand)
	case In, NotIn, ContainsAll, ContainedBy:
		return p.callerList(path, op, operand)
	}
	if p.within != nil && slices.Contains(fieldOperators, key) {
		return nil, Errorf(InvalidQuery, "%s cannot be used inside $elemMatch. Put it on %s itself.",
			key, p.within.Name)
	}
	filter, err := p.constraint(path, key, operand, siblings)
	return withSelectedRows(filter), err
}

// asPrinted parses an operator of Parse's own, and gives each of its values every reading.
func (p whereParser) asPrinted(path Path, op Operator, operand gjson.Result) (Filter, error) {
	filter, err := p.constraint(path, string(op), operand, gjson.Result{})
	if err != nil || !path.isLoose() {
		return filter, err
	}
	return ReplaceConditions(filter, p.withReadings), nil
}

// withSelectedRows makes a $select of ids find pointers too, inside an Object or Array.
func withSelectedRows(filter Filter) Filter {
	ids, ok := filter.(SubQuery)
	if !ok || !ids.Path.Nested() || ids.Key == nil || ids.Key.String() != objectIDField {
		return filter
	}
	rows := ids
	rows.Key = nil
	if ids.Negated {
		return All{ids, rows}
	}
	return Any{ids, rows}
}

func asBoolean(operand gjson.Result) gjson.Result {
	switch operand.String() {
	case "1", "true":
		return gjson.Parse("true")
	case "0", "false":
		return gjson.Parse("false")
	}
	return operand
}

func (p whereParser) callerList(path Path, op Operator, operand gjson.Result) (Filter, error) {
	items := operand.Array()
	switch {
	case !operand.IsArray() || len(items) > maxListValues:
		// That refuses it.
		return p.list(path, op, operand)
	case op == ContainsAll:
		return p.all(path, items)
	case op == ContainedBy && path.isLoose() && slices.ContainsFunc(items, needsRespelling(path)):
		return p.containedBy(path, items)
	case op == ContainedBy:
		return p.asPrinted(path, op, operand)
	}
	return p.among(path, op, operand, items)
}

func needsRespelling(path Path) func(gjson.Result) bool {
	return func(item gjson.Result) bool {
		_, isConstructed := extjson.Constructed(item.Str)
		return isConstructed || extjson.IsExact(item) || isWhole(path, item)
	}
}

// all is $all as one condition for each member, so that each can have several readings.
func (p whereParser) all(path Path, items []gjson.Result) (Filter, error) {
	if len(items) == 0 {
		// As in MongoDB.
		return Any{}, nil
	}
	var parts []Filter
	for _, item := range items {
		if err := p.spendCondition(); err != nil {
			return nil, err
		}
		part, err := p.constraints(path, item)
		if err != nil {
			return nil, err
		}
		parts = append(parts, part)
	}
	return And(parts...), nil
}

func (p whereParser) containedBy(path Path, items []gjson.Result) (Filter, error) {
	condition := Condition{Path: path, Op: ContainedBy}
	for _, item := range items {
		values, err := p.wholeValues(partOf(path), item, 0)
		if err != nil {
			return nil, err
		}
		condition.Values = append(condition.Values, values...)
	}
	return condition, nil
}

// choices sorts the values of $eq, $ne, $in or $nin by what compares them.
type choices struct {
	// scalars is the JSON of the values that Parse's own operators take.
	scalars []string
	wholes  []Value
	// patterns are those that stand in for a value.
	patterns []Filter
	// changed is set once scalars differs from what the caller wrote.
	changed bool
}

// among parses $eq, $ne, $in or $nin, whose operand holds the items.
func (p whereParser) among(path Path, op Operator, operand gjson.Result, items []gjson.Result) (Filter, error) {
	var found choices
	for _, item := range items {
		if err := p.choose(path, item, op.TakesList(), &found); err != nil {
			return nil, err
		}
	}
	if !found.changed {
		return p.asPrinted(path, op, operand)
	}
	branches := found.patterns
	if found.wholes != nil {
		branches = append(branches, Condition{path, In, found.wholes})
	}
	if found.scalars != nil {
		scalars, err := p.amongScalars(path, found.scalars)
		if err != nil {
			return nil, err
		}
		branches = append(branches, scalars)
	}
	if op == NotEqual || op == NotIn {
		return nor(branches), nil
	}
	return or(branches), nil
}

func (p whereParser) amongScalars(path Path, scalars []string) (Filter, error) {
	if len(scalars) == 1 {
		return p.asPrinted(path, Equal, gjson.Parse(scalars[0]))
	}
	return p.asPrinted(path, In, gjson.Parse("["+strings.Join(scalars, ",")+"]"))
}

// choose adds the readings of one item.
func (p whereParser) choose(path Path, item gjson.Result, inList bool, found *choices) error {
	switch {
	case extjson.IsExact(item) && path.Field.Type == TypeRelation:
		found.scalars = append(found.scalars, item.Raw)
		return nil
	case isWhole(path, item), extjson.IsExact(item):
		values, err := p.wholeValues(path, item, 0)
		found.wholes = append(found.wholes, values...)
		found.changed = true
		return err
	case inList && member(item, "$regex").Exists() && hasOnlyKeys(item, "$regex", "$options"):
		pattern, err := p.callerRegex(path, member(item, "$regex"), member(item, "$options"))
		if err != nil {
			return err
		}
		found.patterns = append(found.patterns, pattern)
		found.changed = true
		return p.spendCondition()
	}
	other, hasOther := spelledOut(path, item.Str)
	if hasOther {
		found.scalars = append(found.scalars, other.Raw)
		found.changed = true
	}
	holdsText := mayHoldText(path) && path.String() != objectIDField
	if !hasOther || holdsText {
		found.scalars = append(found.scalars, item.Raw)
	}
	slashed, isSlashed := extjson.Slashed(item.Str)
	if !isSlashed || !slashed.Sure || !holdsText {
		return nil
	}
	// Text that only looks like a pattern is still text.
	if pattern, err := p.pattern(path, slashed.Source, slashed.Options); err == nil {
		found.patterns = append(found.patterns, pattern)
		found.changed = true
	}
	return p.spendCondition()
}

// spelledOut returns what text may stand for besides itself: what a constructor of MongoDB's shell
// builds, or the null that the grouping tools print as "null".
func spelledOut(path Path, text string) (gjson.Result, bool) {
	if SpellsNull(text) {
		return gjson.Parse(text), path.Field.Type != TypeRelation && path.String() != objectIDField
	}
	built, ok := extjson.Constructed(text)
	if ok && path.Field.Type == TypeString {
		return built, built.Type == gjson.String
	}
	return built, ok
}

func (p whereParser) not(path Path, operand gjson.Result) (Filter, error) {
	slashed, isSlashed := extjson.Slashed(operand.Str)
	if !isSlashed && !holdsOperators(operand) {
		return nil, Errorf(InvalidQuery, `$not on %s takes operators, like {"$not": {"$gt": 5}}. For a value, use $ne.`,
			path)
	}
	p.depth++
	if p.depth > maxFilterDepth {
		return nil, errTooDeep()
	}
	if isSlashed {
		return denial(p.pattern(path, slashed.Source, slashed.Options))
	}
	return denial(p.constraints(path, operand))
}

// denial negates a filter that has just been parsed.
func denial(filter Filter, err error) (Filter, error) {
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(leaves(filter), needsTopLevel) {
		return nil, Errorf(InvalidQuery, "$text and $nearSphere cannot be used inside $not.")
	}
	return Not(filter), nil
}

// callerRegex is [whereParser.regex] that also reads JavaScript's /late/i. In /api/ the slashes count.
func (p whereParser) callerRegex(path Path, pattern, options gjson.Result) (Filter, error) {
	if pattern.Type != gjson.String || options.Exists() && options.Type != gjson.String {
		return p.regex(path, pattern, options)
	}
	// MongoDB always reads a pattern as Unicode, and a test has no use for g.
	letters := strings.NewReplacer("u", "", "g", "").Replace(options.Str)
	slashed, isSlashed := extjson.Slashed(pattern.Str)
	if isSlashed && slashed.IsLiteral {
		return p.pattern(path, slashed.Source, letters+slashed.Options)
	}
	return p.pattern(path, pattern.Str, letters)
}

func (p whereParser) pattern(path Path, source, options string) (Filter, error) {
	letters := []byte(options)
	slices.Sort(letters)
	return p.regex(path, gjson.Result{Type: gjson.String, Str: source},
		gjson.Result{Type: gjson.String, Str: string(slices.Compact(letters))})
}
