package cloudcode

import (
	"encoding/json"
	"strconv"
	"strings"

	"github.com/tdewolff/parse/v2/js"
)

// A value is what the source shows an expression to be. It is nil if that is unknown, and else one
// of: a string, float64 or bool, a *Param, or one of the types below.
type value any

// A symbol is one of the things whose uses are being looked for.
type symbol int

const (
	parseCloud symbol = iota
	define
	request
	requestParams
	requestHeaders
)

// A global is a name that the folder does not declare, or a member of one, such as Object.entries.
type global string

// A list is an array. An unknown element may stand for any number of them.
type list struct{ elements []value }

// An object is an object literal, a class, or what a module exports.
type object struct {
	keys    []string
	members map[string]value
	// hasMore is set if it may have members whose keys are unknown.
	hasMore bool
}

// A closure is a function, with the variables that it can see.
type closure struct {
	params *js.Params
	body   *js.BlockStmt
	outer  *frame
	// entered is set once its body has been read.
	entered bool
}

// A wrapped is what code that was not read made of a function, as in asyncHandler(handler).
type wrapped struct{ inner *closure }

// These keep a value that is doubled again and again from filling the memory.
const (
	maxElements  = 5000
	maxTextBytes = 1000
)

func (l *list) add(elements ...value) {
	if len(l.elements)+len(elements) > maxElements {
		elements = []value{nil}
	}
	if len(l.elements) <= maxElements {
		l.elements = append(l.elements, elements...)
	}
}

// elementsOf returns what a loop over a value would meet.
func elementsOf(v value) []value {
	if known, ok := v.(*list); ok {
		return known.elements
	}
	return []value{nil}
}

func at(values []value, i int) value {
	if i < len(values) {
		return values[i]
	}
	return nil
}

func newObject() *object { return &object{members: map[string]value{}} }

func (o *object) set(key, member value) {
	name, isKnown := key.(string)
	if !isKnown {
		o.hasMore = true
		return
	}
	if _, exists := o.members[name]; !exists {
		o.keys = append(o.keys, name)
	}
	o.members[name] = member
}

// merge copies the members of another object.
func (o *object) merge(from value) {
	other, isKnown := from.(*object)
	if !isKnown || len(other.keys) > maxElements {
		o.hasMore = true
		return
	}
	for _, key := range other.keys {
		o.set(key, other.members[key])
	}
	o.hasMore = o.hasMore || other.hasMore
}

// listMembers is Object.keys, Object.values or Object.entries, according to pick.
func listMembers(v value, pick func(key string, member value) value) value {
	known, isKnown := v.(*object)
	if !isKnown {
		return nil
	}
	members := new(list)
	for _, key := range known.keys {
		members.add(pick(key, known.members[key]))
	}
	if known.hasMore {
		members.add(nil)
	}
	return members
}

func pickKey(key string, _ value) value        { return key }
func pickValue(_ string, member value) value   { return member }
func pickEntry(key string, member value) value { return &list{elements: []value{key, member}} }

// concatenate is + on two strings.
func concatenate(a, b value) value {
	left, leftIsText := a.(string)
	right, rightIsText := b.(string)
	if !leftIsText || !rightIsText || len(left)+len(right) > maxTextBytes {
		return nil
	}
	return left + right
}

func literal(expr *js.LiteralExpr) value {
	switch expr.TokenType {
	case js.StringToken:
		return unquote(expr.Data)
	case js.TrueToken:
		return true
	case js.FalseToken:
		return false
	case js.DecimalToken, js.IntegerToken:
		if number, err := strconv.ParseFloat(string(expr.Data), 64); err == nil {
			return number
		}
	}
	return nil
}

func unquote(quoted []byte) value { return unescape(string(quoted[1:len(quoted)-1]), quoted[0]) }

// unescape knows the escapes that Go shares, which are nearly all that esbuild writes.
func unescape(escaped string, quote byte) value {
	var text strings.Builder
	for escaped != "" {
		character, _, rest, err := strconv.UnquoteChar(escaped, quote)
		if err != nil {
			return nil
		}
		text.WriteRune(character)
		escaped = rest
	}
	return text.String()
}

// typeOf returns a [Param.Type].
func typeOf(v value) string {
	switch v.(type) {
	case string:
		return "string"
	case float64:
		return "number"
	case bool:
		return "boolean"
	case *list:
		return "array"
	case *object:
		return "object"
	}
	return ""
}

// scalarJSON returns nil for all but a string, a number or a boolean.
func scalarJSON(v value) json.RawMessage {
	switch v.(type) {
	case string, float64, bool:
		encoded, _ := json.Marshal(v) // None of these can fail, since no literal is infinite.
		return encoded
	}
	return nil
}
