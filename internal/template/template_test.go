package template

import (
	"encoding/json"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// given has a value for the param v, and none for any other.
func given(value string) Source {
	return func(ref Ref) (json.RawMessage, error) {
		if ref.Param != "v" {
			return nil, nil
		}
		return json.RawMessage(value), nil
	}
}

// spell writes V for the param that has a value, and P for one that was left out.
var spell = strings.NewReplacer("V", `"{param.v}"`, "P", `"{param.p}"`, "'", `"`).Replace

func fill(written string, source Source) (json.RawMessage, error) {
	if strings.HasPrefix(written, "[") {
		return Pipeline(json.RawMessage(spell(written)), source)
	}
	return Where(json.RawMessage(spell(written)), source)
}

var fillings = []struct{ written, want string }{
	{`{'a': P, 'b': V}`, `{'b': '$x'}`},
	{`{'a': {'$gte': P, '$lt': 5}, 'b': {'$gte': P}}`, `{'a': {'$lt': 5}}`},
	{`{'$or': [{'a': P}, {'b': 1}], '$and': [{'a': P}], '$nor': [{'a': P, 'b': 2}]}`,
		`{'$or': [{'b': 1}], '$nor': [{'b': 2}]}`},
	{`{'$or': [{'$and': [{'a': P}]}, {'b': {'$not': {'$gt': P}}}]}`, `{}`},
	{`{'a': {'$in': [P, 1]}, 'b': {'$nin': [P]}, 'c': {'$in': []}}`, `{'a': {'$in': [1]}, 'c': {'$in': []}}`},
	{`{'a': {'$options': 'i', '$regex': '^{param.p}'}, 'b': {'$regex': 'a{2}{param.v}'}}`,
		`{'b': {'$regex': 'a{2}\\$x'}}`},
	{`{'a': {'$nearSphere': {'latitude': P, 'longitude': 1}, '$maxDistanceInMiles': 5}}`, `{}`},
	{`{'a': {'$elemMatch': {'b': P}}, 'c': {'__type': 'Date', 'iso': P}}`, `{}`},
	{`{'a': {'$notInQuery': {'className': 'A', 'where': {'b': P}}}}`, `{}`},
	{`{'a': {'$select': {'query': {'className': 'A', 'where': {'b': P}}, 'key': 'c'}}}`, `{}`},
	{`{'$expr': {'$and': [{'$eq': ['$a', P]}, {'$eq': ['$b', V]}]}}`,
		`{'$expr': {'$and': [{'$eq': ['$b', {'$literal': '$x'}]}]}}`},
	{`[{'$match': {'a': P}}, {'$limit': P}]`, `[{'$match': {}}, {'$match': {}}]`},
	{`[{'$group': {'_id': V, 'as': {'$push': [V, {'$literal': V}]}}}]`,
		`[{'$group': {'_id': {'$literal': '$x'}, 'as': {'$push': [{'$literal': '$x'}, {'$literal': '$x'}]}}}]`},
	{`[{'$lookup': {'from': 'A', 'let': {'v': V}, 'pipeline': [{'$match': {'a': V, 'b': P}}]}}]`,
		`[{'$lookup': {'from': 'A', 'let': {'v': {'$literal': '$x'}}, 'pipeline': [{'$match': {'a': '$x'}}]}}]`},
	{`[{'$facet': {'a': [{'$replaceWith': {'a': V}}]}}]`,
		`[{'$facet': {'a': [{'$replaceWith': {'a': {'$literal': '$x'}}}]}}]`},
}

func TestValuesAreLiteralsAndMissingOnesAreDropped(t *testing.T) {
	for _, test := range fillings {
		got, err := fill(test.written, given(`"$x"`))
		if err != nil || !reflect.DeepEqual(gjson.ParseBytes(got).Value(), gjson.Parse(spell(test.want)).Value()) {
			t.Errorf("%s\n got %s (%v)\nwant %s", test.written, got, err, test.want)
		}
	}
}

func TestAPlaceholderIsNeverANameOrACondition(t *testing.T) {
	for _, written := range []string{
		`{V: 1}`, `{'$or': V}`, `{'$or': [V]}`, `{'a': {'$not': V}}`, `{'a': {'$elemMatch': V}}`,
		`{'a': {'$regex': 'a', '$options': V}}`, `{'a': {'$inQuery': {'className': V}}}`, `{'a': 'x{param.v}'}`,
		`{'a': {'$inQuery': {'className': 'A', 'where': V}}}`, `{'a': {'__type': V}}`, `{'$relatedTo': V}`,
		`{'a': '{v}'}`, `{'a': {'$regex': '{parse_mcp.user_id}'}}`,
		`[V]`, `[{'$match': V}]`, `[{'$project': V}]`, `[{'$sort': {'a': V}}]`, `[{'$unwind': V}]`, `[{'$count': V}]`,
		`[{'$unset': [V]}]`, `[{'$limit': V}]`, `[{'$unionWith': V}]`, `[{'$lookup': {'from': V}}]`,
		`[{'$set': {'a': {'$getField': V}}}]`, `[{'$set': {'a': {'$getField': {'field': V}}}}]`,
		`[{'$set': {'a': {'$map': {'as': V}}}}]`, `[{'$set': {'a': P}}]`, `[{'$sample': {'size': P}}]`,
	} {
		if got, err := fill(written, given(`"a"`)); err == nil {
			t.Errorf("%s gave %s", written, got)
		}
	}
}

// Any text comes out as itself, wherever it goes.
func FuzzText(f *testing.F) {
	for _, text := range []string{"a", "$a", "me", "/a/i", `"}`, "{param.v}", "a b#c", "\\Q", "'😀"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		encoded, err := json.Marshal(text)
		if err != nil || !utf8.ValidString(text) {
			return
		}
		got, err := fill(`[{'$match': {'a': V, 'b': {'$regex': V}}}, {'$set': {'a': V}}]`, given(string(encoded)))
		if err != nil || !json.Valid(got) {
			t.Fatalf("got %s (%v)", got, err)
		}
		set := gjson.GetBytes(got, "1.$set.a")
		if strings.HasPrefix(text, "$") {
			set = set.Get("$literal")
		}
		pattern := regexp.MustCompile(gjson.GetBytes(got, "0.$match.b.$regex").Str)
		literal, _ := pattern.LiteralPrefix()
		isQuoted := literal == text || strings.ContainsRune(text, utf8.RuneError)
		if gjson.GetBytes(got, "0.$match.a").Str != text || set.Str != text || !isQuoted {
			t.Errorf("%q became %s", text, got)
		}
	})
}

// Whatever is accepted gives JSON with no placeholder left in it.
func FuzzTemplate(f *testing.F) {
	for _, test := range fillings {
		f.Add(spell(test.written))
	}
	f.Fuzz(func(t *testing.T, written string) {
		for _, fill := range []func(json.RawMessage, Source) (json.RawMessage, error){Value, Where, Pipeline} {
			got, err := fill(json.RawMessage(written), given(`"a"`))
			if err != nil || got == nil {
				continue
			}
			if !json.Valid(got) {
				t.Fatalf("%s gave %s", written, got)
			}
			MapStrings(got, func(text string) string {
				if strings.Contains(text, "{param.v}") {
					t.Errorf("%s gave %s", written, got)
				}
				return text
			})
		}
	})
}
