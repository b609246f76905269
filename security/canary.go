package security

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Canaries finds telltale text in results, whatever its case and the invisible characters in it.
// It is safe for concurrent use.
type Canaries struct {
	phrases  []phrase
	patterns []pattern
}

type phrase struct {
	written string
	folded  []byte
}

type pattern struct {
	written string
	*regexp.Regexp
}

// NewCanaries takes substrings, and regular expressions in RE2 syntax. With none it returns nil,
// which finds nothing.
func NewCanaries(phrases, patterns []string) (*Canaries, error) {
	if len(phrases) == 0 && len(patterns) == 0 {
		return nil, nil
	}
	c := &Canaries{}
	for _, written := range phrases {
		if strings.TrimSpace(stripInvisible(written)) == "" {
			return nil, errors.New("a blank canary would match nearly every result")
		}
		c.phrases = append(c.phrases, phrase{written, appendFolded(nil, []byte(written))})
	}
	for _, written := range patterns {
		compiled, err := regexp.Compile("(?i)" + written)
		if err != nil {
			return nil, fmt.Errorf("a canary's pattern is not in RE2 syntax: %w", err)
		}
		if compiled.MatchString("") {
			return nil, fmt.Errorf("the canary %s matches empty text: give it at least one character to look for",
				written)
		}
		c.patterns = append(c.patterns, pattern{written, compiled})
	}
	return c, nil
}

// Find returns a phrase or pattern, as written, that some string or key of valid JSON holds, or "".
func (c *Canaries) Find(result json.RawMessage) string {
	if c == nil {
		return ""
	}
	var folded []byte
	for start, end := range literals(result) {
		text := result[start+1 : end-1]
		if bytes.IndexByte(text, '\\') >= 0 {
			text = []byte(unquote(result[start:end]))
		}
		folded = appendFolded(folded[:0], text)
		for _, p := range c.phrases {
			if bytes.Contains(folded, p.folded) {
				return p.written
			}
		}
		if p := c.matchPattern(text); p != "" {
			return p
		}
	}
	return ""
}

// matchPattern tries the text as it is too, since a pattern may look for invisible characters.
func (c *Canaries) matchPattern(text []byte) string {
	if len(c.patterns) == 0 {
		return ""
	}
	hides := bytes.ContainsFunc(text, isInvisible)
	for _, p := range c.patterns {
		if p.Match(text) {
			return p.written
		}
		if hides && p.MatchString(stripInvisible(string(text))) {
			return p.written
		}
	}
	return ""
}

// appendFolded appends the visible characters of text, in one case.
func appendFolded(to, text []byte) []byte {
	for _, r := range string(text) {
		switch {
		case 'a' <= r && r <= 'z':
			to = append(to, byte(r))
		case !isInvisible(r):
			to = utf8.AppendRune(to, unicode.ToLower(unicode.ToUpper(r)))
		}
	}
	return to
}
