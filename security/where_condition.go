package security

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

const maxListValues = 10_000

var fieldOperators = []string{
	"$eq", "$ne", "$lt", "$lte", "$gt", "$gte", "$in", "$nin", "$exists", "$all", "$containedBy", "$regex",
	"$text", "$inQuery", "$notInQuery", "$select", "$dontSelect", "$nearSphere", "$within", "$geoWithin", "$geoIntersects",
}

var operatorAliases = map[string]Operator{"$containedIn": In, "$containsAll": ContainsAll}

// constraints parses what a filter says about one path: a bare value, or an object of operators.
func (p whereParser) constraints(path Path, value gjson.Result) (Filter, error) {
	if !holdsOperators(value) {
		return p.comparison(path, Equal, value)
	}
	var parts []Filter
	for key, operand := range value.ForEach {
		part, err := p.constraint(path, key.Str, operand, value)
		if err != nil {
			return nil, err
		}
		parts = append(parts, part)
	}
	return And(parts...), nil
}

func holdsOperators(value gjson.Result) bool {
	if !value.IsObject() {
		return false
	}
	for key := range value.ForEach {
		if strings.HasPrefix(key.Str, "$") && key.Str != "$date" && key.Str != "$relativeTime" {
			return true
		}
	}
	return false
}

func (p whereParser) constraint(path Path, key string, operand, siblings gjson.Result) (Filter, error) {
	op, aliased := operatorAliases[key]
	if !aliased {
		op = Operator(key)
	}
	switch op {
	case Equal, NotEqual, Less, LessOrEqual, Greater, GreaterOrEqual:
		return p.comparison(path, op, operand)
	case In, NotIn, ContainsAll, ContainedBy:
		return p.list(path, op, operand)
	case Exists:
		return p.exists(path, operand)
	case Matches:
		return p.regex(path, operand, member(siblings, "$options"))
	case "$options":
		return nil, requireSibling(key, siblings, "$regex")
	}
	if _, isDistance := distanceUnits[key]; isDistance {
		return nil, requireSibling(key, siblings, "$nearSphere")
	}
	if !slices.Contains(fieldOperators, key) {
		return nil, unknownOperator(key, fieldOperators)
	}
	if p.byOperator {
		return nil, errNotInPolicy(key)
	}
	switch key {
	case "$text":
		return p.text(path, operand)
	case "$inQuery", "$notInQuery":
		return p.inQuery(path, key, operand)
	case "$select", "$dontSelect":
		return p.selectKey(path, key, operand)
	}
	return p.geo(path, key, operand, siblings)
}

func errNotInPolicy(operator string) error {
	return Errorf(InvalidQuery, "%s cannot be used in a policy filter, which must be checkable on a single row.", operator)
}

func requireSibling(key string, siblings gjson.Result, needed string) error {
	if member(siblings, needed).Exists() {
		return nil
	}
	return Errorf(InvalidQuery, "%s goes beside %s.", key, needed)
}

func (p whereParser) comparison(path Path, op Operator, operand gjson.Result) (Filter, error) {
	value, err := p.value(path, operand)
	if err != nil {
		return nil, err
	}
	if op == Equal || op == NotEqual {
		return p.equality(path, op, operand, value)
	}
	if !isOrdered(value) {
		return nil, Errorf(InvalidQuery, "%s on %s takes a number, a string or a date, on a field of that type.", op, path)
	}
	condition := Condition{path, op, []Value{value}}
	// Inside an Object or Array the schema cannot tell a date from its text, and we print both alike.
	if date, ok := p.dateTwin(path, operand); ok {
		return Any{condition, Condition{path, op, []Value{date}}}, nil
	}
	return condition, nil
}

func (p whereParser) equality(path Path, op Operator, operand gjson.Result, value Value) (Filter, error) {
	if err := checkCanEqual(path, operand); err != nil {
		return nil, err
	}
	values := withDateTwins(path, []Value{value})
	if len(values) > 1 {
		op = map[Operator]Operator{Equal: In, NotEqual: NotIn}[op]
	}
	return p.checked(Condition{path, op, values})
}

// checkCanEqual refuses what the columns that every row has can never hold.
func checkCanEqual(path Path, operand gjson.Result) error {
	switch name := path.Field.Name; {
	case name == objectIDField && strings.Contains(operand.Str, "$"):
		return Errorf(InvalidQuery, "objectId holds a bare id, with no class before it.")
	case name != objectIDField && isDefaultField(name) && isWholeDay(operand):
		return Errorf(InvalidQuery, "%s is an instant, so it never equals a whole day. Use $gte with that day and $lt with the next.", path)
	}
	return nil
}

func (p whereParser) list(path Path, op Operator, operand gjson.Result) (Filter, error) {
	items := operand.Array()
	onArray := op == ContainsAll || op == ContainedBy
	switch {
	case !operand.IsArray():
		return nil, Errorf(InvalidQuery, "%s on %s takes a list of values.", op, path)
	case len(items) > maxListValues:
		return nil, Errorf(InvalidQuery, "%s on %s has more than %d values. Split the call.", op, path, maxListValues)
	case onArray && !path.Nested() && path.Field.Type != "":
		return nil, Errorf(InvalidQuery, "%s applies to arrays, and %s is a %s. Use $in.", op, path, path.Field.Type)
	case op == ContainsAll && len(items) == 0:
		return nil, Errorf(InvalidQuery, "$all on %s needs at least one value.", path)
	case op == ContainsAll && member(items[0], "$regex").Exists():
		return p.allPatterns(path, items)
	}
	values := make([]Value, len(items))
	for i, item := range items {
		var err error
		if values[i], err = p.value(path, item); err == nil {
			err = checkCanEqual(path, item)
		}
		if err != nil {
			return nil, err
		}
	}
	if op != ContainsAll {
		values = withDateTwins(path, values)
	}
	return p.checked(Condition{path, op, values})
}

// allPatterns parses what Parse's SDKs send for containsAllStartingWith.
func (p whereParser) allPatterns(path Path, items []gjson.Result) (Filter, error) {
	if p.spent.conditions += len(items); p.spent.conditions > maxConditions {
		return nil, Errorf(InvalidQuery, "$all on %s has too many patterns.", path)
	}
	var parts []Filter
	for _, item := range items {
		if err := onlyKeys("a pattern in $all", item, "$regex"); err != nil {
			return nil, err
		}
		part, err := p.regex(path, member(item, "$regex"), gjson.Result{})
		if err != nil {
			return nil, err
		}
		parts = append(parts, part)
	}
	return And(parts...), nil
}

func (p whereParser) exists(path Path, operand gjson.Result) (Filter, error) {
	if !operand.IsBool() {
		return nil, Errorf(InvalidQuery, "$exists on %s takes true or false.", path)
	}
	// Parse omits a null pointer from its rows, so in memory it cannot be told from a missing one.
	// Policy must give one answer on both sides.
	if p.byOperator && path.Field.Type == TypePointer {
		return Condition{path, map[bool]Operator{true: NotEqual, false: Equal}[operand.Bool()], []Value{nil}}, nil
	}
	return p.checked(Condition{path, Exists, []Value{operand.Bool()}})
}

// checked applies the rules that concern a condition as a whole.
func (p whereParser) checked(c Condition) (Filter, error) {
	if c.Path.Field.Type == TypeRelation && (c.Op == Exists || slices.Contains(c.Values, nil)) {
		return nil, Errorf(InvalidQuery, "The Relation %s can only be compared with object ids, to test for a member.", c.Path)
	}
	if c.Path.Field.Type == TypeRelation {
		// Each is a query of its own, which may find as much as a sub-query does.
		if p.spent.subQueries++; p.spent.subQueries > maxSubQueries {
			return nil, Errorf(InvalidQuery, "The filter has more than %d sub-queries and conditions on Relations. Use $in for lists of ids.", maxSubQueries)
		}
	}
	if p.byOperator || c.Path.Field.Name != p.view.tenantColumn || c.Op != Equal && c.Op != In {
		return c, nil
	}
	for _, value := range c.Values {
		if pointer, ok := value.(Pointer); ok {
			value = pointer.ID
		}
		if tenant, ok := value.(string); ok && !slices.Contains(p.view.tenants, tenant) {
			return nil, Denied(TenantDenied, "The filter on %s names a tenant that is not yours. Leave it out: only your own rows are searched.", c.Path)
		}
	}
	return c, nil
}

// onlyKeys refuses anything but an object with no keys other than the given ones.
func onlyKeys(what string, object gjson.Result, allowed ...string) error {
	valid := object.IsObject()
	for key := range object.ForEach {
		valid = valid && slices.Contains(allowed, key.Str)
	}
	if !valid {
		return Errorf(InvalidQuery, "Write %s as an object with only these keys: %s.", what, strings.Join(allowed, ", "))
	}
	return nil
}

// member returns the value of exactly this key, which gjson's own Get would read as a path.
func member(object gjson.Result, key string) gjson.Result {
	if object.IsObject() {
		for name, value := range object.ForEach {
			if name.Str == key {
				return value
			}
		}
	}
	return gjson.Result{}
}
