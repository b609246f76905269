package security

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/extjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/internal/regexcost"
)

const (
	// maxFilterDepth counts filters inside logical operators and sub-queries.
	maxFilterDepth = 8
	// maxJSONDepth leaves room for the deepest filter, in which each level takes up to four.
	maxJSONDepth  = 4*maxFilterDepth + 8
	maxConditions = 500
	maxSubQueries = 10
)

// Where parses a caller's filter. An empty one gives nil.
func (v *View) Where(where json.RawMessage) (Filter, error) {
	if len(where) == 0 {
		return nil, nil
	}
	return whereParser{view: v}.parse(where)
}

// whereParser turns JSON into a Filter over one View.
type whereParser struct {
	view  *View
	depth int
	spent *whereBudget
	// byOperator admits every column, but only operators that can be evaluated in memory.
	byOperator bool
	// concealedTargets admits a caller's pointers to classes that they cannot see.
	concealedTargets bool
	// absentColumns reads a column that the class lacks as missing from every row.
	absentColumns bool
	// untyped accepts any spelling of a value, since the column's type is not known yet.
	untyped bool
	// takesUserID reads [UserIDPlaceholder] as the principal's id.
	takesUserID bool
	// within stands for one member of a list, inside $elemMatch.
	within *Field
}

// whereBudget counts what one filter has used, with its sub-queries.
type whereBudget struct {
	conditions, subQueries, userIDs, spans, wholeParts int
	// listed counts the values of all lists.
	listed   int
	patterns regexcost.Budget
	// references is nil until the filter has a [Reference].
	references *referenceScope
}

func (p whereParser) parse(where json.RawMessage) (Filter, error) {
	if !json.Valid(where) {
		return nil, Errorf(InvalidQuery, `The filter is not valid JSON. Write it like {"status": "open"}.`)
	}
	root := gjson.ParseBytes(where)
	if err := checkKeys(root, 0); err != nil {
		return nil, err
	}
	if !p.byOperator {
		root = extjson.Unwrap(root)
	}
	p.spent = &whereBudget{}
	filter, err := p.filter(root)
	if err != nil {
		return nil, err
	}
	if p.takesUserID && p.spent.userIDs != countUserIDs(root) {
		return nil, errMisplacedUserID()
	}
	if p.byOperator {
		return filter, nil
	}
	if err := p.spent.checkCost(filter); err != nil {
		return nil, err
	}
	return filter, nil
}

// checkKeys refuses blocked keys wherever they are, before their siblings are looked at.
func checkKeys(value gjson.Result, depth int) error {
	if value.Type != gjson.JSON {
		return nil
	}
	if depth > maxJSONDepth {
		return errTooDeep()
	}
	for key, child := range value.ForEach {
		if err := checkKey(key.Str); err != nil {
			return err
		}
		if err := checkKeys(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// valueTags are the keys of typed values that begin with an underscore.
var valueTags = []string{"__type", "_type", "__redacted"}

func checkKey(key string) error {
	switch key {
	case "$where", "$function", "$accumulator":
		return Errorf(SecurityBlocked, "Operator %s is blocked. Compare fields with values.", key)
	}
	if slices.Contains(valueTags, key) {
		return nil
	}
	return checkPathKeys(key)
}

func checkPathKeys(path string) error {
	for segment := range strings.SplitSeq(path, ".") {
		if names.IsInternal(segment) {
			return Errorf(SecurityBlocked, "Field %s is internal and cannot be used.", names.Quote(segment))
		}
		if strings.HasPrefix(segment, "_") && segment != mongoIDKey {
			return Errorf(SecurityBlocked, "Key %s is blocked: use API field names, such as objectId and createdAt.",
				names.Quote(path))
		}
	}
	return nil
}

func errTooDeep() error {
	return Errorf(InvalidQuery, "The filter is nested more than %d deep. Flatten it.", maxFilterDepth)
}

func (p whereParser) filter(object gjson.Result) (Filter, error) {
	if !object.IsObject() {
		return nil, Errorf(InvalidQuery, `A filter is an object, like {"status": "open"}.`)
	}
	p.depth++
	if p.depth > maxFilterDepth {
		return nil, errTooDeep()
	}
	var parts []Filter
	for key, value := range object.ForEach {
		part, err := p.entry(key.Str, value)
		if err != nil {
			return nil, err
		}
		parts = append(parts, part)
	}
	return And(parts...), nil
}

func (p whereParser) spendCondition() error {
	p.spent.conditions++
	if p.spent.conditions > maxConditions {
		return Errorf(InvalidQuery, "The filter has more than %d conditions. Use $in for lists of values.",
			maxConditions)
	}
	return nil
}

func (p whereParser) entry(key string, value gjson.Result) (Filter, error) {
	if err := p.spendCondition(); err != nil {
		return nil, err
	}
	switch {
	case extjson.IsLogical(key):
		return p.logical(key, value)
	case key == "$relatedTo" && p.within == nil:
		return p.relatedTo(value)
	case key == "$expr":
		return p.expression(value)
	case key == "$not" && !p.byOperator:
		return denial(p.filter(value))
	case strings.HasPrefix(key, "$"):
		return nil, unknownOperator(key, []string{"$and", "$or", "$nor", "$relatedTo"})
	case !p.byOperator:
		return p.callerEntry(key, value)
	}
	path, err := p.path(key)
	if errors.Is(err, errAbsentColumn) {
		return p.onAbsentColumn(key, value)
	}
	if err != nil {
		return nil, err
	}
	return p.constraints(path, value)
}

func (p whereParser) logical(operator string, list gjson.Result) (Filter, error) {
	if !list.IsArray() || len(list.Array()) == 0 {
		return nil, Errorf(InvalidQuery,
			`%s takes a list of one or more filters, like [{"status": "open"}, {"status": "new"}].`, operator)
	}
	var branches []Filter
	for _, item := range list.Array() {
		branch, err := p.filter(item)
		if err != nil {
			return nil, err
		}
		branches = append(branches, branch)
	}
	if operator == "$and" {
		return And(branches...), nil
	}
	if slices.ContainsFunc(leaves(All(branches)), needsTopLevel) {
		return nil, Errorf(InvalidQuery, "$text and $nearSphere cannot be used inside %s.", operator)
	}
	if operator == "$or" {
		return or(branches), nil
	}
	return nor(branches), nil
}

func needsTopLevel(leaf Filter) bool {
	_, isText := leaf.(Text)
	return isText || isNear(leaf)
}

func isNear(leaf Filter) bool {
	geo, ok := leaf.(Geo)
	return ok && geo.Shape == Near
}

var errAbsentColumn = errors.New("absent column")

// onAbsentColumn settles a constraint on a column that no row of the class has.
func (p whereParser) onAbsentColumn(key string, value gjson.Result) (Filter, error) {
	p.untyped = true
	filter, err := p.constraints(Path{Field: Field{Name: key}}, value)
	if err != nil {
		return nil, err
	}
	if matches(filter, gjson.Parse("{}")) {
		// It holds of a row without the column, and so of every row.
		return nil, nil
	}
	return Any{}, nil
}

func (p whereParser) path(key string) (Path, error) {
	if p.within != nil {
		return p.pathInMember(key)
	}
	if !p.byOperator {
		return p.view.path(key)
	}
	segments := strings.Split(key, ".")
	if !names.IsField(segments[0]) || segments[0] == aclField {
		return Path{}, Errorf(InvalidQuery, "%s is not a field that a filter can use.", names.Quote(key))
	}
	field, exists := p.view.anyColumn(segments[0])
	switch {
	case !p.untyped && p.view.isAmbiguous(segments[0]):
		return Path{}, errAmbiguous(segments[0])
	case !exists && p.absentColumns:
		return Path{}, errAbsentColumn
	case !exists:
		return Path{}, Errorf(InvalidQuery, "a filter names %s, which is not a column", segments[0])
	case field.Type == TypeRelation:
		return Path{}, Errorf(InvalidQuery, "a filter names the Relation %s, which cannot be checked on a row",
			field.Name)
	}
	return pathInto(field, segments[1:], names.IsPlainKey)
}

// path resolves what a caller filters on or sorts by.
func (v *View) path(dotted string) (Path, error) {
	if err := checkPathKeys(dotted); err != nil {
		return Path{}, err
	}
	segments := strings.Split(dotted, ".")
	if segments[0] == mongoIDKey {
		segments[0] = objectIDField
	}
	field, err := v.Comparable(segments[0])
	if err != nil {
		return Path{}, err
	}
	if field.Name == "lastUsed" || field.Name == "timesUsed" {
		return Path{}, Errorf(InvalidQuery,
			"Parse Server cannot filter or sort by a field named %s: it looks under another name than it stores.",
			field.Name)
	}
	return callerPathInto(field, segments[1:])
}

func pathInto(field Field, inside []string, isKey func(string) bool) (Path, error) {
	path := Path{field, inside}
	switch {
	case len(inside) == 0:
		return Path{Field: field}, nil
	case !every(inside, isKey):
		return Path{}, Errorf(InvalidQuery, "%s is not a field path: put a key or a position between dots, with no $. "+
			"In a policy filter, a key has only letters, digits and underscores.", names.Quote(path.String()))
	case field.Type == TypePointer || field.Type == TypeRelation:
		return Path{}, Errorf(InvalidQuery,
			`A dot cannot follow the %s %s. Compare it with an object id, `+
				`or use {"%[2]s": {"$inQuery": {"className": …, "where": {…}}}}.`, field.Type, field.Name)
	case !path.Nested() && field.Type != "":
		return Path{}, Errorf(InvalidQuery,
			"A dot cannot follow %s, which is a %s. Only Object and Array fields have parts.", field.Name, field.Type)
	}
	return path, nil
}

// operatorAdvice gives the supported spelling of what models bring from other query languages.
var operatorAdvice = map[string]string{
	"$not":            "Use $nor.",
	"$elemMatch":      `Put it on a list: {"items": {"$elemMatch": {"sku": "a", "qty": 2}}}.`,
	"$size":           `Put it on a list: {"items": {"$size": 2}}.`,
	"$like":           "Use $regex.",
	"$ilike":          `Use $regex with "$options": "i".`,
	"$contains":       "Use $regex on a string, or a plain value on an array.",
	"$startsWith":     `Use $regex, like "^abc".`,
	"$between":        "Use $gte and $lte.",
	"$neq":            "Use $ne.",
	"$notEqualTo":     "Use $ne.",
	"$equalTo":        "Use $eq.",
	"$greaterThan":    "Use $gt.",
	"$lessThan":       "Use $lt.",
	"$notIn":          "Use $nin.",
	"$notContainedIn": "Use $nin.",
	"$near":           "Use $nearSphere.",
	"$text":           `Put it on a field: {"title": {"$text": {"$search": {"$term": "…"}}}}.`,
	"$or":             `Put it around whole filters: {"$or": [{"a": 1}, {"a": 2}]}.`,
	"$and":            `Put it around whole filters: {"$and": [{"a": 1}, {"b": 2}]}.`,
}

func unknownOperator(key string, known []string) error {
	advice, ok := operatorAdvice[key]
	if !ok {
		supported := " Supported here: " + strings.Join(known, " ") + "."
		advice = strings.TrimSpace(names.DidYouMean(key, known) + supported)
	}
	return Errorf(InvalidQuery, "Operator %s is not supported here. %s", names.Quote(key), advice)
}
