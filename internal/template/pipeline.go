package template

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/extjson"
)

// Pipeline fills a list of stages. A $match is filled as by [Where], and a $limit or a $skip whose
// param was left out does nothing. Anywhere else a param must have a value, and is a literal.
func Pipeline(written json.RawMessage, source Source) (json.RawMessage, error) {
	root, err := parse(written)
	if err != nil {
		return nil, err
	}
	if !root.IsArray() || len(root.Array()) == 0 {
		return nil, errors.New(`is not a pipeline: write a list of stages, like [{"$count": "rows"}]`)
	}
	text, err := query{source}.stages(root)
	return json.RawMessage(text), err
}

func (q query) stages(list gjson.Result) (string, error) {
	if !list.IsArray() {
		return fixed(list)
	}
	members, err := fillMembers(list, func(_ string, stage gjson.Result) (string, error) {
		if !stage.IsObject() || len(stage.Map()) != 1 {
			return "", errors.New(`each stage is an object with one key, like {"$match": {…}}`)
		}
		members, err := fillMembers(stage, q.stage)
		return cmp.Or(members.ifWhole(), `{"$match":{}}`), err
	})
	return members.text, err
}

func (q query) stage(name string, spec gjson.Result) (string, error) {
	switch name {
	case "$match":
		return q.filter(spec)
	case "$limit", "$skip":
		return q.count(spec)
	case "$sort", "$unwind", "$unset", "$count":
		return fixed(spec)
	case "$replaceWith", "$sortByCount", "$redact":
		return q.required(spec, false)
	}
	if !spec.IsObject() {
		return fixed(spec)
	}
	members, err := fillMembers(spec, func(key string, value gjson.Result) (string, error) {
		return q.stageOption(name, key, value)
	})
	return members.text, err
}

func (q query) stageOption(stage, key string, value gjson.Result) (string, error) {
	switch stage {
	case "$project", "$addFields", "$set", "$group":
		return q.required(value, stage == "$project")
	case "$facet":
		return q.stages(value)
	}
	switch key {
	case "pipeline":
		return q.stages(value)
	case "restrictSearchWithMatch":
		text, err := q.filter(value)
		return cmp.Or(text, "{}"), err
	case "let", "startWith", "newRoot", "groupBy", "boundaries", "default", "output", "partitionBy":
		return q.required(value, false)
	case "size", "buckets", "maxDepth":
		text, err := q.count(value)
		if err == nil && text == "" {
			err = errNeeded(value)
		}
		return text, err
	}
	return fixed(value)
}

// count fills a place that takes only a number.
func (q query) count(value gjson.Result) (string, error) {
	text, err := q.scalar("", value)
	if err == nil && text != "" && text != value.Raw && gjson.Parse(text).Type != gjson.Number {
		return "", fmt.Errorf("%s stands where a number goes: give it the type integer", value.Str)
	}
	if value.Type == gjson.JSON {
		return fixed(value)
	}
	return text, err
}

func errNeeded(value gjson.Result) error {
	return fmt.Errorf("a param that may be left out can only be in a condition, and one is in %s: "+
		"make it required, or give it a default", value.Raw)
}

// required fills an expression that cannot be dropped.
func (q query) required(value gjson.Result, inProjection bool) (string, error) {
	text, err := q.expression("", value, inProjection)
	if err == nil && text == "" {
		return "", errNeeded(value)
	}
	return text, err
}

// test fills the expression of $expr, where $and and $or lose members as they do in a filter.
func (q query) test(value gjson.Result) (string, error) {
	given := value.Map()
	if len(given) != 1 || !given["$and"].IsArray() && !given["$or"].IsArray() {
		return q.expression("", value, false)
	}
	members, err := fillMembers(value, func(_ string, list gjson.Result) (string, error) {
		tests, err := fillMembers(list, func(_ string, item gjson.Result) (string, error) { return q.test(item) })
		return tests.unlessEmptied(), err
	})
	return members.ifWhole(), err
}

var (
	// namingOptions are the arguments of operators that name a field or a variable, or change a pattern.
	namingOptions  = []string{"as", "field", "sortBy", "options"}
	regexOperators = []string{"$regexMatch", "$regexFind", "$regexFindAll"}
)

// expression fills the value under a key. In a projection, 1 and true would ask for a stored field.
func (q query) expression(key string, value gjson.Result, inProjection bool) (string, error) {
	switch {
	case key == "$literal", slices.Contains(dateKeys, key) && value.Type != gjson.JSON:
		return q.operand(key, value)
	case value.Get("__type").Exists():
		return q.operand(key, value)
	case key == "$getField" && (!value.IsObject() || extjson.HasDollarKey(value)):
		return fixed(value)
	case value.Type != gjson.JSON:
		return q.constant(value, inProjection)
	}
	isOperand := strings.HasPrefix(key, "$")
	members, err := fillMembers(value, func(inner string, child gjson.Result) (string, error) {
		switch {
		case isOperand && slices.Contains(namingOptions, inner):
			return fixed(child)
		case inner == "regex" && slices.Contains(regexOperators, key):
			return q.pattern(child)
		}
		return q.expression(inner, child, inProjection && inner != "" && !strings.HasPrefix(inner, "$"))
	})
	return members.ifWhole(), err
}

// constant puts $literal around whatever an expression would otherwise read as more than a value.
func (q query) constant(value gjson.Result, inProjection bool) (string, error) {
	text, err := q.scalar("", value)
	if err != nil || text == "" || len(Find(value.Str)) == 0 {
		return text, err
	}
	given := gjson.Parse(text)
	if given.Get("$date").Exists() || !holdsDollar(given) && (!inProjection || given.Type == gjson.String) {
		return text, nil
	}
	return `{"$literal":` + text + "}", nil
}

func holdsDollar(value gjson.Result) bool {
	if value.Type != gjson.JSON {
		return strings.HasPrefix(value.Str, "$")
	}
	for _, child := range value.ForEach {
		if holdsDollar(child) {
			return true
		}
	}
	return false
}
