package pipeline

import (
	"math"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongolayout"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

type entry struct {
	key   string
	value gjson.Result
}

// asObject returns the JSON object that holds only this member. The value stays as the caller
// wrote it, because errors quote it.
func (e entry) asObject() string {
	return "{" + string(gjson.AppendJSONString(nil, e.key)) + ":" + e.value.Raw + "}"
}

// entries returns the members of an object in order, and none for anything else.
func entries(object gjson.Result) []entry {
	var members []entry
	if object.IsObject() {
		for key, value := range object.ForEach {
			members = append(members, entry{key.Str, value})
		}
	}
	return members
}

// options returns the members of a stage's object, all of which must be among the known ones.
func options(stage string, spec gjson.Result, known ...string) (map[string]gjson.Result, error) {
	if !spec.IsObject() {
		return nil, invalid("%s takes an object with: %s.", stage, strings.Join(known, ", "))
	}
	found := map[string]gjson.Result{}
	for _, e := range entries(spec) {
		if !slices.Contains(known, e.key) {
			return nil, invalid("%s has no option %s. It takes: %s.", stage, names.Quote(e.key),
				strings.Join(known, ", "))
		}
		found[e.key] = e.value
	}
	return found, nil
}

// optionsOrFirst is options for a stage that also takes the value of its first option alone.
func optionsOrFirst(stage string, spec gjson.Result, known ...string) (map[string]gjson.Result, error) {
	if !spec.IsObject() {
		return map[string]gjson.Result{known[0]: spec}, nil
	}
	return options(stage, spec, known...)
}

// plain converts JSON as it stands, for places where MongoDB reads a constant.
func plain(value gjson.Result) any {
	switch {
	case value.IsArray():
		list := bson.A{}
		for _, item := range value.Array() {
			list = append(list, plain(item))
		}
		return list
	case value.IsObject():
		doc := bson.D{}
		for _, e := range entries(value) {
			doc = with(doc, e.key, plain(e.value))
		}
		return doc
	case isWhole(value):
		return value.Int()
	case value.Type == gjson.Number:
		return mongolayout.Number(value.Raw)
	}
	return value.Value()
}

func isWhole(value gjson.Result) bool {
	return value.Type == gjson.Number && value.Num == math.Trunc(value.Num) && math.Abs(value.Num) <= barrierLimit
}

// op returns {name: argument}, or with several arguments {name: [arguments]}.
func op(name string, arguments ...any) bson.D {
	if len(arguments) == 1 {
		return bson.D{{Key: name, Value: arguments[0]}}
	}
	return bson.D{{Key: name, Value: bson.A(arguments)}}
}

// document returns the keys and values that alternate in its arguments.
func document(pairs ...any) bson.D {
	doc := make(bson.D, 0, len(pairs)/2)
	for pair := range slices.Chunk(pairs, 2) {
		key, _ := pair[0].(string)
		doc = with(doc, key, pair[1])
	}
	return doc
}

func with(doc bson.D, key string, value any) bson.D {
	return append(doc, bson.E{Key: key, Value: value})
}

func hasType(value any, types ...any) bson.D {
	if len(types) == 1 {
		return op("$eq", op("$type", value), types[0])
	}
	return op("$in", op("$type", value), literal(bson.A(types)))
}

func eachOf(list, in any) bson.D { return op("$map", document("input", list, "in", in)) }

func keepIf(list, condition any) bson.D {
	return op("$filter", document("input", list, "cond", condition))
}

func fold(list, initial, in any) bson.D {
	return op("$reduce", document("input", list, "initialValue", initial, "in", in))
}

// flattened returns a list in which each member that is a list is replaced by its own members.
func flattened(list any) bson.D {
	joined := fold("$$list", bson.A{}, op("$concatArrays", "$$value", asList("$$this")))
	members := op("$sum", eachOf("$$list", op("$size", asList("$$this"))))
	joined = withinPairs(op("$multiply", op("$size", "$$list"), members), maxPairs*copiesPerPair, joined)
	return let("list", list, op("$cond", holdsType("$$list", "array"), joined, "$$list"))
}

// holdsType tests whether a list has a member of a type.
func holdsType(list any, kind string) bson.D {
	return op("$in", kind, eachOf(list, op("$type", "$$this")))
}

func isEmpty(list any) bson.D { return op("$eq", list, bson.A{}) }

func isPointer(variable string) bson.D { return op("$eq", variable+".__type", "Pointer") }

func literal(value any) bson.D { return document("$literal", value) }

func branch(test, then any) bson.D { return document("case", test, "then", then) }

func choose(branches bson.A, otherwise any) bson.D {
	return op("$switch", document("branches", branches, "default", otherwise))
}

// let hides any variable of the caller's with that name, so "in" must hold nothing that they wrote.
func let(name string, value, in any) bson.D { return letAll(document(name, value), in) }

func letAll(variables bson.D, in any) bson.D {
	return op("$let", document("vars", variables, "in", in))
}
