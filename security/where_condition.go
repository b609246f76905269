package security

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/extjson"
)

const maxListValues = 10_000

var fieldOperators = []string{
	"$eq", "$ne", "$lt", "$lte", "$gt", "$gte", "$in", "$nin", "$exists", "$all", "$containedBy", "$regex",
	"$text", "$inQuery", "$notInQuery", "$select", "$dontSelect",
	"$nearSphere", "$within", "$geoWithin", "$geoIntersects",
}

var operatorAliases = map[string]Operator{"$containedIn": In, "$containsAll": ContainsAll}

// constraints parses what a filter says about one path: a bare value, or an object of operators.
func (p whereParser) constraints(path Path, value gjson.Result) (Filter, error) {
	if !holdsOperators(value) {
		return p.anyConstraint(path, string(Equal), value, gjson.Result{})
	}
	var parts []Filter
	for key, operand := range value.ForEach {
		part, err := p.anyConstraint(path, key.Str, operand, value)
		if err != nil {
			return nil, err
		}
		parts = append(parts, part)
	}
	return And(parts...), nil
}

func holdsOperators(value gjson.Result) bool {
	return extjson.HasDollarKey(value, "$date", "$relativeTime")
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
		return nil, unknownOperator(key, p.knownOperators())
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
	return Errorf(InvalidQuery, "%s cannot be used in a policy filter, which must be checkable on a single row.",
		operator)
}

func requireSibling(key string, siblings gjson.Result, needed string) error {
	if member(siblings, needed).Exists() {
		return nil
	}
	return Errorf(InvalidQuery, "%s goes beside %s.", key, needed)
}

func (p whereParser) comparison(path Path, op Operator, operand gjson.Result) (Filter, error) {
	if p.isUserID(operand) {
		return p.comparedWithUser(path, op, operand)
	}
	value, err := p.comparand(path, operand)
	if err != nil {
		return nil, err
	}
	if op == Equal || op == NotEqual {
		return p.equality(path, op, operand, value)
	}
	if !isOrdered(boundOf(op, value)) {
		return nil, Errorf(InvalidQuery, "%s on %s takes a number, a string or a date, on a field of that type.",
			op, path)
	}
	return p.inRange(path, op, operand, value), nil
}

func (p whereParser) equality(path Path, op Operator, operand gjson.Result, value Value) (Filter, error) {
	if err := p.checkCanEqual(path, operand); err != nil {
		return nil, err
	}
	values := p.withOtherReadings(path, []Value{value})
	switch {
	case len(values) == 1:
		return p.checked(Condition{path, op, values})
	case op == Equal:
		return p.checked(Condition{path, In, values})
	}
	return p.checked(Condition{path, NotIn, values})
}

// checkCanEqual refuses what the columns that every row has can never hold.
func (p whereParser) checkCanEqual(path Path, operand gjson.Result) error {
	name := path.Field.Name
	class, _, hasClass := strings.Cut(operand.Str, "$")
	switch {
	case name == objectIDField && hasClass && p.view.access.unalias(class) == p.view.Class():
		return Errorf(InvalidQuery, "objectId holds a bare id, with no class before it.")
	case p.byOperator && name != objectIDField && isDefaultField(name) && isWholeDay(operand):
		return Errorf(InvalidQuery,
			"%s is an instant, so it never equals a whole day. Use $gte with that day and $lt with the next.", path)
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
	p.spent.listed += len(items)
	standsAlone := func(item gjson.Result) bool { return p.isUserID(item) || p.hasSeveralReadings(path, item) }
	if op == ContainsAll && slices.ContainsFunc(items, standsAlone) {
		return p.equalsEach(path, items)
	}
	values := make([]Value, 0, len(items))
	for _, item := range items {
		read, err := p.listed(path, item)
		if err != nil {
			return nil, err
		}
		values = append(values, read...)
	}
	if op != ContainsAll {
		values = p.withOtherReadings(path, values)
	}
	return p.checked(Condition{path, op, values})
}

// listed returns the values that one member of a list stands for.
func (p whereParser) listed(path Path, item gjson.Result) ([]Value, error) {
	if p.isUserID(item) {
		return p.userValues(path, item)
	}
	value, err := p.comparand(path, item)
	if err != nil {
		return nil, err
	}
	return []Value{value}, p.checkCanEqual(path, item)
}

// equalsEach is $all as one condition for each value, so that each can have several spellings.
func (p whereParser) equalsEach(path Path, items []gjson.Result) (Filter, error) {
	var parts []Filter
	for _, item := range items {
		part, err := p.comparison(path, Equal, item)
		if err != nil {
			return nil, err
		}
		parts = append(parts, part)
	}
	return And(parts...), nil
}

// allPatterns parses what Parse's SDKs send for containsAllStartingWith.
func (p whereParser) allPatterns(path Path, items []gjson.Result) (Filter, error) {
	p.spent.conditions += len(items)
	if p.spent.conditions > maxConditions {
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
		if operand.Bool() {
			return Condition{path, NotEqual, []Value{nil}}, nil
		}
		return Condition{path, Equal, []Value{nil}}, nil
	}
	return p.checked(Condition{path, Exists, []Value{operand.Bool()}})
}

// checked applies the rules that concern a condition as a whole.
func (p whereParser) checked(c Condition) (Filter, error) {
	if err := p.checkRelation(c); err != nil {
		return nil, err
	}
	if err := p.checkTenants(c); err != nil {
		return nil, err
	}
	return p.withoutSpans(c)
}

// checkRelation holds a condition on a Relation to a test for members.
func (p whereParser) checkRelation(c Condition) error {
	if c.Path.Field.Type != TypeRelation {
		return nil
	}
	if c.Op == Exists || slices.Contains(c.Values, nil) {
		return Errorf(InvalidQuery,
			"The Relation %s can only be compared with object ids, to test for a member.", c.Path)
	}
	// Each is a query of its own, which may find as much as a sub-query does.
	p.spent.subQueries++
	if p.spent.subQueries > maxSubQueries {
		return Errorf(InvalidQuery,
			"The filter has more than %d sub-queries and conditions on Relations. Use $in for lists of ids.",
			maxSubQueries)
	}
	return nil
}

// checkTenants refuses a caller's condition that asks for the rows of another tenant.
func (p whereParser) checkTenants(c Condition) error {
	if p.byOperator || c.Path.Field.Name != p.view.tenantColumn {
		return nil
	}
	if c.Op != Equal && c.Op != In {
		return nil
	}
	for _, value := range c.Values {
		if tenant, ok := tenantIn(value); ok && !slices.Contains(p.view.tenants, tenant) {
			return Denied(TenantDenied,
				"The filter on %s names a tenant that is not yours. Leave it out: only your own rows are searched.",
				c.Path)
		}
	}
	return nil
}

// tenantIn returns the tenant that a value of the tenant column names.
func tenantIn(value Value) (string, bool) {
	if pointer, ok := value.(Pointer); ok {
		return pointer.ID, true
	}
	tenant, ok := value.(string)
	return tenant, ok
}

// onlyKeys refuses anything but an object with no keys other than the given ones.
func onlyKeys(what string, object gjson.Result, allowed ...string) error {
	if !hasOnlyKeys(object, allowed...) {
		return Errorf(InvalidQuery,
			"Write %s as an object with only these keys: %s.", what, strings.Join(allowed, ", "))
	}
	return nil
}

func hasOnlyKeys(object gjson.Result, allowed ...string) bool {
	if !object.IsObject() {
		return false
	}
	for key := range compactjson.Members(object.Raw) {
		if !slices.Contains(allowed, compactjson.Unquote(key)) {
			return false
		}
	}
	return true
}

// member and memberText are short names for what this package asks of every row and operand.
func member(object gjson.Result, key string) gjson.Result { return extjson.Member(object, key) }

func memberText(object gjson.Result, keys ...string) string {
	return extjson.MemberText(object, keys...)
}
