// Package extjson reads the spellings of values: Parse's tags, and what models bring from MongoDB, which
// is Extended JSON, the shell's constructors and JavaScript's patterns. It knows nothing of columns.
package extjson

import (
	"encoding/json"
	"regexp"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/calendar"
)

// maxMilliseconds is the end of the year 9999.
const maxMilliseconds = 253402300799999

var wrapperKeys = regexp.MustCompile(`"\$(?:oid|number|date|regularExpression|binary)`)

// Unwrap replaces Extended JSON's wrappers, at any depth. An $oid becomes a string and a $numberLong
// or its kin a number with the same digits, or a string if it is not finite. A $date gets ISO text,
// a $regularExpression becomes $regex and $options, and a $binary Parse's Bytes. The caller bounds
// the depth.
func Unwrap(value gjson.Result) gjson.Result {
	if value.Type != gjson.JSON || !wrapperKeys.MatchString(value.Raw) {
		return value
	}
	var members []string
	for key, child := range value.ForEach {
		member := Unwrap(child).Raw
		if value.IsObject() {
			member = key.Raw + ":" + member
		}
		members = append(members, member)
	}
	if value.IsArray() {
		return gjson.Parse("[" + strings.Join(members, ",") + "]")
	}
	object := gjson.Parse("{" + strings.Join(members, ",") + "}")
	if len(members) > 1 {
		return object
	}
	for key, content := range object.ForEach {
		if plain, ok := unwrapOne(key.Str, content); ok {
			return plain
		}
	}
	return object
}

func unwrapOne(key string, content gjson.Result) (gjson.Result, bool) {
	switch key {
	case "$oid":
		return content, content.Type == gjson.String
	case "$numberInt", "$numberLong", "$numberDouble", "$numberDecimal":
		return number(content), content.Type == gjson.String || content.Type == gjson.Number
	case "$date":
		return dateAt(content)
	case "$regularExpression":
		pattern := content.Get("pattern")
		operators := map[string]string{"$regex": pattern.Str, "$options": content.Get("options").Str}
		return encode(operators), pattern.Type == gjson.String
	case "$binary":
		data := content.Get("base64")
		return encode(map[string]string{"__type": "Bytes", "base64": data.Str}), data.Type == gjson.String
	}
	return gjson.Result{}, false
}

// number takes a number out of its quotes, if JSON can spell it.
func number(content gjson.Result) gjson.Result {
	bare := gjson.Parse(content.Str)
	if bare.Type == gjson.Number && json.Valid([]byte(content.Str)) {
		return bare
	}
	return content
}

func dateAt(milliseconds gjson.Result) (gjson.Result, bool) {
	if milliseconds.Type != gjson.Number || max(milliseconds.Num, -milliseconds.Num) > maxMilliseconds {
		return gjson.Result{}, false
	}
	return date(calendar.Print(time.UnixMilli(milliseconds.Int()))), true
}

func date(text string) gjson.Result { return encode(map[string]string{"$date": text}) }

// encode takes only strings and maps of them, on which Marshal cannot fail.
func encode[T string | map[string]string](value T) gjson.Result {
	text, _ := json.Marshal(value)
	return gjson.ParseBytes(text)
}

var constructor = regexp.MustCompile(
	`^(?:new )?(ObjectI[dD]|ISODate|Date|NumberInt|NumberLong|NumberDecimal)\(\s*["']?([^"'()]*?)["']?\s*\)$`)

// Constructed returns the value that text such as ObjectId("a") or ISODate("2025-08-01") builds in
// MongoDB's shell, spelled as [Unwrap] would.
func Constructed(text string) (gjson.Result, bool) {
	if !strings.HasSuffix(text, ")") {
		return gjson.Result{}, false
	}
	parts := constructor.FindStringSubmatch(text)
	if parts == nil {
		return gjson.Result{}, false
	}
	name, argument := parts[1], parts[2]
	switch {
	case strings.HasPrefix(name, "ObjectI"):
		return encode(argument), argument != ""
	case strings.HasPrefix(name, "Number"):
		return number(encode(argument)), argument != ""
	case argument == "":
		return date("now"), true
	case !strings.ContainsAny(text, `"'`):
		return dateAt(number(encode(argument)))
	}
	return date(argument), true
}

// Pattern is a regular expression as JavaScript writes it, between slashes.
type Pattern struct {
	Source string
	// Options holds the flags that change what matches, from "ims".
	Options string
	// Sure is set if the text could hardly be meant with its slashes, as /usr/ and /img/s could.
	Sure bool
	// IsLiteral is set if the text is to be read so where a pattern is expected. There, any flags
	// settle it that are in JavaScript's own order, as those of /static/img are not.
	IsLiteral bool
}

var slashed = regexp.MustCompile(`^/((?:\\.|\[(?:\\.|[^\]\\])*\]|[^/\\])+)/([gimsu]{0,5})$`)

// Slashed reads text such as /late/i.
func Slashed(text string) (Pattern, bool) {
	if !strings.HasPrefix(text, "/") {
		return Pattern{}, false
	}
	parts := slashed.FindStringSubmatch(text)
	if parts == nil {
		return Pattern{}, false
	}
	source, flags := parts[1], strings.ReplaceAll(parts[2], "g", "")
	isAnchored := strings.HasPrefix(source, "^") || strings.HasSuffix(source, "$") && !strings.HasSuffix(source, `\$`)
	pattern := Pattern{Source: source, Options: strings.ReplaceAll(flags, "u", ""), Sure: isAnchored || flags == "i"}
	pattern.IsLiteral = pattern.Sure || parts[2] != "" && orderedFlags.MatchString(parts[2])
	return pattern, true
}

var orderedFlags = regexp.MustCompile(`^g?i?m?s?u?$`)
