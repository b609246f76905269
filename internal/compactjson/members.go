package compactjson

import (
	"iter"
	"strings"

	"github.com/tidwall/gjson"
)

// Members yields the keys and values of a valid JSON object as they are spelled, or the items of an
// array with empty keys. It is for rows: gjson's ForEach unescapes every string that it passes, which
// for a large one holds a core for longer than all the rest of a call.
func Members(text string) iter.Seq2[string, string] {
	return func(yield func(key, value string) bool) {
		rest := skipSeparators(text)
		if rest == "" || (rest[0] != '{' && rest[0] != '[') {
			return
		}
		hasKeys := rest[0] == '{'
		rest = rest[1:]
		for {
			var key, value string
			if hasKeys {
				key, rest = cutValue(rest)
			}
			value, rest = cutValue(rest)
			if value == "" || !yield(key, value) {
				return
			}
		}
	}
}

// Span is a value as it is spelled, and where it starts in some text.
type Span struct {
	Text  string
	Start int
}

// Members is [Members] for those who rewrite the text. Each value's start counts from where the span's does.
func (s Span) Members() iter.Seq2[string, Span] {
	return func(yield func(key string, value Span) bool) {
		rest := skipSeparators(s.Text)
		if rest == "" {
			return
		}
		rest = rest[len("{"):]
		for key, value := range Members(s.Text) {
			rest = skipSeparators(rest)[len(key):]
			rest = skipSeparators(rest)
			if !yield(key, Span{value, s.Start + len(s.Text) - len(rest)}) {
				return
			}
			rest = rest[len(value):]
		}
	}
}

// IsObject reports whether the value is an object.
func (s Span) IsObject() bool { return strings.HasPrefix(s.Text, "{") }

// IsArray reports whether the value is an array.
func (s Span) IsArray() bool { return strings.HasPrefix(s.Text, "[") }

// Unquote returns the text of a JSON string, and "" for any other value.
func Unquote(value string) string {
	if len(value) < len(`""`) || value[0] != '"' {
		return ""
	}
	if strings.IndexByte(value, '\\') >= 0 {
		return gjson.Parse(value).Str
	}
	return value[1 : len(value)-1]
}

// cutValue returns the next value, which is empty at the end of an object or an array.
func cutValue(text string) (value, rest string) {
	text = skipSeparators(text)
	if text == "" {
		return "", ""
	}
	var end int
	switch text[0] {
	case '"':
		end = stringEnd(text)
	case '{', '[':
		end = containerEnd(text)
	default:
		end = literalEnd(text)
	}
	return text[:end], text[end:]
}

func isSeparator(c byte) bool { return c <= ' ' || c == ',' || c == ':' }

func skipSeparators(text string) string {
	for text != "" && isSeparator(text[0]) {
		text = text[1:]
	}
	return text
}

func stringEnd(text string) int {
	end := 1
	for {
		quote := strings.IndexByte(text[end:], '"')
		if quote < 0 {
			return len(text)
		}
		end += quote + 1
		backslashes := 0
		for text[end-2-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return end
		}
	}
}

func containerEnd(text string) int {
	depth := 0
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			i += stringEnd(text[i:]) - 1
		case '{', '[':
			depth++
		case '}', ']':
			depth--
			if depth == 0 {
				return i + 1
			}
		}
	}
	return len(text)
}

func literalEnd(text string) int {
	for i := range len(text) {
		if isSeparator(text[i]) || text[i] == '}' || text[i] == ']' {
			return i
		}
	}
	return len(text)
}
