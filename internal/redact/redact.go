// Package redact takes out of a function's result, and out of its errors, what a model must not be
// given: the values that the server added to the call, keys that sound like secrets, and whatever the
// operator did not ask for. It works on results that policy has shaped, and decides no policy itself.
package redact

import (
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

// Withheld stands in for a value that is taken out.
const Withheld = "[withheld]"

const (
	// distinctive is the length from which a text is taken for an echo wherever it turns up.
	distinctive = 8
	// leastWord is the length from which a secret is looked for as a word of its own.
	leastWord = 4
)

// plainWord matches what results hold by chance, such as approved or in_progress.
var plainWord = regexp.MustCompile(`^[A-Za-z_]{1,20}$`)

// Echoes is what one call sent that must not come back. The zero value holds nothing.
type Echoes struct {
	// secrets are withheld everywhere, and bound values outside rows. Each list has its longest first.
	secrets, bound []string
	shortSecrets   []*regexp.Regexp
	// byKey holds each value by the name that it was sent under, in lower case.
	byKey map[string]gjson.Result
}

// AddSecret withholds a text everywhere, as it is and in the encodings that code commonly gives it.
func (e *Echoes) AddSecret(text string) {
	if len(text) >= leastWord && len(text) < distinctive {
		e.shortSecrets = append(e.shortSecrets, regexp.MustCompile(`(^|\W)`+regexp.QuoteMeta(text)+`(\W|$)`))
	}
	e.secrets = withEncodings(e.secrets, text)
	// What follows "Bearer " or a session token's "r:" is the secret itself.
	if i := strings.LastIndexAny(text, " :"); i >= 0 {
		e.secrets = withEncodings(e.secrets, text[i+1:])
	}
}

// AddBound withholds the distinctive texts of a value, outside rows. A plain word, a number or a boolean
// is as likely the function's own answer as an echo, and is withheld only if its key sounds like a secret.
func (e *Echoes) AddBound(key string, value gjson.Result) {
	isSecret := names.SoundsSecret(key)
	if isSecret {
		e.AddUnderKey(key, value)
	}
	switch {
	case value.Type == gjson.JSON:
		for inner, child := range value.ForEach {
			if !slices.Contains([]string{"_type", "class"}, inner.Str) {
				e.AddBound(cmp.Or(inner.Str, key), child)
			}
		}
	case isSecret || value.Type == gjson.String && !plainWord.MatchString(value.Str):
		e.bound = withSpellings(e.bound, value.String())
	}
}

// AddHeader withholds a header under its own name, and everywhere if that name says that it is a credential.
func (e *Echoes) AddHeader(name, text string) {
	value := gjson.Parse(compactjson.String(text))
	e.AddUnderKey(name, value)
	e.AddBound(name, value)
	if names.SoundsSecret(name) || strings.Contains(strings.ToLower(name), "auth") {
		e.AddSecret(text)
	}
}

// AddUnderKey withholds a value, however short, outside rows where it has the key that it was sent under.
func (e *Echoes) AddUnderKey(key string, value gjson.Result) {
	if e.byKey == nil {
		e.byKey = map[string]gjson.Result{}
	}
	e.byKey[strings.ToLower(key)] = value
}

func withSpellings(list []string, text string) []string {
	if len(text) < distinctive {
		return list
	}
	quoted, _ := compactjson.Marshal(text) // Strings always encode.
	return with(list,
		text, string(quoted[1:len(quoted)-1]), strings.ReplaceAll(url.QueryEscape(text), "+", "%20"),
		base64.RawStdEncoding.EncodeToString([]byte(text)), base64.RawURLEncoding.EncodeToString([]byte(text)))
}

// withEncodings adds to a secret's spellings its hex, and its base64 as part of a longer text, such as
// a JWT. That is one of three, since base64 takes three bytes at a time.
func withEncodings(list []string, text string) []string {
	if len(text) < distinctive {
		return list
	}
	const group = 3
	encodings := []string{hex.EncodeToString([]byte(text))}
	for start := range group {
		rest := []byte(text[start:])
		whole := rest[:len(rest)-len(rest)%group]
		encodings = append(encodings,
			base64.RawStdEncoding.EncodeToString(whole), base64.RawURLEncoding.EncodeToString(whole))
	}
	return with(withSpellings(list, text), encodings...)
}

// with adds texts to a list that has each once, and its longest first.
func with(list []string, texts ...string) []string {
	for _, text := range texts {
		if !slices.Contains(list, text) {
			list = append(list, text)
		}
	}
	slices.SortStableFunc(list, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	return list
}

// Text returns a message without any of the echoes.
func (e *Echoes) Text(text string) string { return withoutAny(e.withoutSecrets(text), e.bound) }

func (e *Echoes) withoutSecrets(text string) string {
	text = withoutAny(text, e.secrets)
	for _, word := range e.shortSecrets {
		// Two in a row share the character between them.
		for range 2 {
			text = word.ReplaceAllString(text, "${1}"+Withheld+"${2}")
		}
	}
	return text
}

func withoutAny(text string, echoes []string) string {
	for _, echo := range echoes {
		if len(echo) <= len(text) {
			text = strings.ReplaceAll(text, echo, Withheld)
		}
	}
	return text
}

// isEcho reports whether a member repeats what was sent under its key.
func (e *Echoes) isEcho(key string, value gjson.Result) bool {
	if len(e.byKey) == 0 {
		return false
	}
	sent, found := e.byKey[strings.ToLower(key)]
	return found && sent.Type == value.Type && value.Type != gjson.Null && sent.String() == value.String()
}
