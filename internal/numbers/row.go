package numbers

import (
	"strconv"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
)

// A row that a reader yields holds a number that is not finite as {"$numberDouble": "NaN"}, so that
// it can be told from text. Parse Server stores no key with a $. A caller is shown the bare name.
const nonFiniteKey = "$numberDouble"

// AppendToRow appends a double as a reader's row holds it.
func AppendToRow(out []byte, number float64) []byte {
	name := Name(number)
	if name == "" {
		return AppendJSON(out, number)
	}
	out = append(out, `{"`+nonFiniteKey+`":`...)
	return append(strconv.AppendQuote(out, name), '}')
}

// InRow returns the number that a value of a reader's row is, finite or not.
func InRow(value gjson.Result) (float64, bool) {
	if value.Type == gjson.Number {
		return value.Num, true
	}
	for key, name := range compactjson.Members(value.Raw) {
		if compactjson.Unquote(key) == nonFiniteKey {
			return NonFinite(compactjson.Unquote(name))
		}
		break
	}
	return 0, false
}

// Printed returns the number that a value of a result is: a JSON number, or the name of one that is
// not finite.
func Printed(value gjson.Result) (float64, bool) {
	if value.Type == gjson.Number {
		return value.Num, true
	}
	return NonFinite(value.Str)
}
