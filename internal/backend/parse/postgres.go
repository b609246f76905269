package parse

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// forPostgres returns a query's filter and its View's narrowing in terms that Parse Server's
// PostgreSQL adapter reads as MongoDB would, or refuses. Left alone, that adapter loses rows with
// a missing value under any negation, reads an empty list as "is null", shifts its parameters
// past a null in a list, and answers most operators on a dotted path with no rows.
//
// A filter that means the same on both databases comes back unchanged.
func forPostgres(q security.Query) (security.Filter, error) {
	where, err := adapter{}.adapt(q.Where)
	if err != nil {
		return nil, fault.Errorf(fault.InvalidQuery,
			"Parse Server on PostgreSQL cannot evaluate %v. Leave that condition out, or test for equality.", err)
	}
	narrowing, err := adapter{policy: true}.adapt(q.View.Narrowing())
	if err != nil {
		cause := fmt.Errorf("the PostgreSQL adapter of Parse Server cannot evaluate %w", err)
		return nil, errClosed(q.View.Class(), cause)
	}
	return security.And(where, narrowing), nil
}

// adapter rewrites a filter. Its errors name the part that cannot be rewritten, and no value.
type adapter struct {
	// negated marks the inside of an odd number of negations, where SQL's unknown must be made false.
	negated bool
	// policy refuses a rewriting that could admit a row more.
	policy bool
}

func (a adapter) adapt(filter security.Filter) (security.Filter, error) {
	switch node := filter.(type) {
	case nil, security.Text, security.RelatedTo:
		return filter, nil
	case security.All:
		members, err := a.each(node)
		return security.All(members), err
	case security.Any:
		members, err := a.each(node)
		return security.Any(members), err
	case security.None:
		a.negated = !a.negated
		members, err := a.each(node)
		return security.None(members), err
	case security.Geo:
		return a.definite(security.Path{Field: node.Field}, node), nil
	case security.Condition:
		return a.condition(node)
	case security.SubQuery:
		return a.subQuery(node)
	}
	return nil, fmt.Errorf("a %T", filter)
}

func (a adapter) each(filters []security.Filter) ([]security.Filter, error) {
	adapted := slices.Clone(filters)
	for i, filter := range filters {
		member, err := a.adapt(filter)
		if err != nil {
			return nil, err
		}
		adapted[i] = member
	}
	return adapted, nil
}

func compare(path security.Path, op security.Operator, values ...security.Value) security.Condition {
	return security.Condition{Path: path, Op: op, Values: values}
}

func isNull(path security.Path) security.Filter { return compare(path, security.Equal, nil) }

func notNull(path security.Path) security.Filter { return security.None{isNull(path)} }

// definite makes a test of a missing value false, where SQL's unknown would survive a negation.
func (a adapter) definite(path security.Path, test security.Filter) security.Filter {
	if !a.negated {
		return test
	}
	return security.All{test, notNull(path)}
}

func (a adapter) condition(c security.Condition) (security.Filter, error) {
	if c.Path.Field.Type == security.TypeRelation {
		return c, nil // Parse turns it into a list of object ids.
	}
	if len(c.Path.Inside) > 0 && c.Path.Field.Type == security.TypeArray {
		return nil, fmt.Errorf("the path %s into an Array", c.Path)
	}
	switch c.Op {
	case security.Equal, security.In:
		return a.oneOf(c)
	case security.NotEqual, security.NotIn:
		if c.Op == security.NotEqual && isPlainColumn(c.Path) && (c.Values[0] == nil || isListable(c.Values[0])) {
			return c, nil
		}
		return a.adapt(security.None{compare(c.Path, security.In, c.Values...)})
	case security.ContainsAll:
		all := make(security.All, len(c.Values))
		for i, value := range c.Values {
			all[i] = compare(c.Path, security.In, value)
		}
		return a.adapt(all)
	case security.Exists:
		return a.exists(c)
	}
	if isJSONPattern(c) {
		return a.definite(c.Path, c), nil
	}
	// Inside JSON, the adapter would cast or search the text of any value, in unreadable rows too.
	if len(c.Path.Inside) > 0 || c.Path.Nested() && c.Op != security.ContainedBy {
		return nil, fmt.Errorf("%s inside the field %s", c.Op, c.Path.Field.Name)
	}
	return a.onColumn(c), nil
}

// isPlainColumn reports whether the path is known to be a column of single values.
func isPlainColumn(path security.Path) bool { return path.Field.Type != "" && !path.Nested() }

// isListable reports whether the adapter converts the value in $in and $ne.
func isListable(value security.Value) bool {
	switch value.(type) {
	case string, float64, bool, security.Pointer:
		return true
	}
	return false
}

func (a adapter) oneOf(c security.Condition) (security.Filter, error) {
	var tests security.Any
	var listed []security.Value
	for _, value := range c.Values {
		if file, ok := value.(security.File); ok {
			value = file.Name
		}
		_, isBytes := value.([]byte)
		switch {
		case isBytes:
			return nil, errors.New("a comparison of Bytes")
		case len(c.Path.Inside) > 0 || c.Path.Field.Type == security.TypeObject:
			test, err := a.equalsInside(c.Path, value)
			if err != nil {
				return nil, err
			}
			tests = append(tests, test...)
		case isListable(value) || c.Path.Field.Type == security.TypeArray:
			listed = append(listed, value)
		case value != nil:
			tests = append(tests, compare(c.Path, security.Equal, value))
		}
	}
	if listed != nil && c.Op == security.Equal && isPlainColumn(c.Path) {
		tests = append(tests, compare(c.Path, security.Equal, listed...))
	} else if listed != nil {
		tests = append(tests, compare(c.Path, security.In, listed...))
	}
	var branches security.Any
	if tests != nil {
		branches = append(branches, a.definite(c.Path, either(tests)))
	}
	if slices.ContainsFunc(c.Values, func(value security.Value) bool { return value == nil }) {
		branches = append(branches, isNull(c.Path))
	}
	return either(branches), nil
}

func either(branches security.Any) security.Filter {
	if len(branches) == 1 {
		return branches[0]
	}
	return branches
}

func (a adapter) exists(c security.Condition) (security.Filter, error) {
	wanted := c.Values[0] == true
	switch {
	case len(c.Path.Inside) == 0:
		return c, nil
	case a.policy && wanted == a.negated:
		return nil, fmt.Errorf("that %s is missing, as opposed to null", c.Path)
	case wanted:
		return notNull(c.Path), nil
	}
	return isNull(c.Path), nil
}

// onColumn adapts a range, a pattern or $containedBy.
func (a adapter) onColumn(c security.Condition) security.Filter {
	if c.Op == security.ContainedBy {
		return security.Any{c, isNull(c.Path)}
	}
	if regex, ok := c.Values[0].(security.Regex); ok {
		return a.definite(c.Path, adaptRegex(c, regex))
	}
	if c.Values[0] != "" {
		return a.definite(c.Path, c)
	}
	// The adapter takes an empty bound for none.
	switch c.Op {
	case security.Less:
		return security.Any{}
	case security.LessOrEqual:
		return a.definite(c.Path, compare(c.Path, security.Equal, ""))
	case security.Greater:
		return security.All{compare(c.Path, security.NotEqual, ""), notNull(c.Path)}
	}
	return notNull(c.Path)
}

// equalsInside returns the tests of which one holds if a place inside an Object is the value, or
// is a list that has it. There the adapter compares text, and its $in asks for a list.
func (a adapter) equalsInside(path security.Path, value security.Value) (security.Any, error) {
	part := func(key, text string) security.Filter {
		below := security.Path{Field: path.Field, Inside: append(slices.Clip(path.Inside), key)}
		return a.definite(below, compare(below, security.Equal, text))
	}
	var tests security.Any
	switch v := value.(type) {
	case nil:
	case time.Time:
		tests = append(tests, part("iso", security.FormatTime(v)))
	case security.Pointer:
		tests = append(tests, security.All{part("className", v.Class), part("objectId", v.ID)})
	default:
		if err := a.checkAsText(path, value); err != nil {
			return nil, err
		}
		tests = append(tests, compare(path, security.Equal, value))
	}
	if len(path.Inside) > 0 {
		tests = append(tests, compare(path, security.In, value))
	}
	return tests, nil
}

// checkAsText refuses a value whose text could stand for what it must not match.
func (a adapter) checkAsText(path security.Path, value security.Value) error {
	text, isText := value.(string)
	switch {
	case path.Field.Type == "" && isText:
		// With no schema, the renderer would send it as $in.
		return fmt.Errorf("the path %s without the app's schema", path)
	case isText && gjson.Valid(text) && (text[0] == '{' || text[0] == '['):
		return fmt.Errorf("JSON text as the value of %s", path)
	case a.policy && !a.negated && (!isText || gjson.Valid(text)):
		return fmt.Errorf("whether %s is a string, or a number or boolean that prints alike", path)
	}
	return nil
}

func (a adapter) subQuery(node security.SubQuery) (security.Filter, error) {
	isInside := len(node.Path.Inside) > 0 || node.Path.Field.Type == security.TypeObject
	if isInside || node.Key != nil && node.Key.Nested() {
		return nil, fmt.Errorf("a sub-query on %s that reaches inside an Object or Array", node.Path)
	}
	if node.Key != nil && node.Key.Field.Name != "objectId" {
		if node.Key.Field.Type != "" && !slices.Contains(listableTypes, node.Key.Field.Type) {
			return nil, fmt.Errorf("a $select of the %s %s", node.Key.Field.Type, node.Key)
		}
		node.Where = security.And(node.Where, compare(security.Path{Field: node.Key.Field}, security.Exists, true))
	}
	if node.Path.Field.Type == security.TypeRelation {
		return node, nil
	}
	negated := node.Negated
	node.Negated = false
	found := security.All{node, notNull(node.Path)}
	if negated {
		return security.None{found}, nil
	}
	return found, nil
}

var listableTypes = []security.FieldType{
	security.TypeString, security.TypeNumber, security.TypeBoolean, security.TypePointer,
}
