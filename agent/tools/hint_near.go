package tools

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/search/words"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// The database is asked for near values by a pattern, so that one is found however rare it is.

const (
	nearRows      = 25
	maxNearValues = 3
	maxNearBytes  = 200
	// The lengths of text, in characters, for which a pattern is made.
	maxRespeltLength  = 64
	minMistypedLength = 4
	maxMistypedLength = 40
)

// gap matches what may stand between two letters: spaces, their stand-ins, and accents written apart.
const gap = "[\\s\u00a0_\u0300-\u036f-]*"

// nearValues returns, as JSON, values at the path that are nearly one of the condition's strings.
func (p *prober) nearValues(ctx context.Context, c condition, path security.Path, others []condition) []string {
	if path.Field.Type != security.TypeString && path.Field.Type != unknownType && !path.Nested() {
		return nil
	}
	if !p.canQuery(ctx) {
		return nil
	}
	among, err := p.parse(others)
	if err != nil {
		return nil
	}
	near := p.valuesLike(ctx, path, among, c.texts(), respelt)
	// An id that is a letter off is another row's.
	if near == nil && path.Field.Name != "objectId" {
		return p.valuesLike(ctx, path, among, c.texts(), mistyped)
	}
	return near
}

// valuesLike returns the values, other than the texts, that match the pattern made from one of them.
func (p *prober) valuesLike(
	ctx context.Context, path security.Path, among security.Filter, texts []string, patternOf func(string) string,
) []string {
	pattern := anyOf(texts, patternOf)
	if pattern == nil {
		return nil
	}
	regex := security.Regex{Pattern: strings.TrimPrefix(pattern.String(), ignoreCase), Options: "i"}
	like := security.Condition{Path: path, Op: security.Matches, Values: []security.Value{regex}}
	rows, _ := p.read(ctx, security.And(among, like), path.Field.Name, nearRows)
	var near []string
	for _, row := range rows {
		// Only what a row shows is repeated: a trigger may have changed what the database matched.
		for _, text := range stringsIn(valueAt(row, path.String())) {
			if len(text) <= maxNearBytes && pattern.MatchString(text) && !slices.Contains(texts, text) {
				near = append(near, text)
			}
		}
	}
	slices.Sort(near)
	near = slices.Compact(near)
	var shown []string
	for _, text := range near[:min(len(near), maxNearValues)] {
		// Its escapes could hide a canary from the screening of the whole hint.
		if p.call.PassesScreening(ctx, text) {
			shown = append(shown, jsonText(security.Defuse(text)))
		}
	}
	return shown
}

const ignoreCase = "(?i)"

// anyOf joins the patterns of the texts into one for a whole value. It returns nil if none has a pattern.
func anyOf(texts []string, patternOf func(string) string) *regexp.Regexp {
	var patterns []string
	for _, text := range texts {
		if pattern := patternOf(text); pattern != "" && !strings.ContainsRune(text, 0) {
			patterns = append(patterns, pattern)
		}
	}
	if patterns == nil {
		return nil
	}
	compiled, err := regexp.Compile(ignoreCase + "^(?:" + strings.Join(patterns, "|") + ")$")
	if err != nil {
		return nil
	}
	return compiled
}

// stringsIn returns a string, or the strings of a list.
func stringsIn(value gjson.Result) []string {
	if value.Type == gjson.String {
		return []string{value.Str}
	}
	var texts []string
	if value.IsArray() {
		for _, item := range value.ForEach {
			texts = append(texts, stringsIn(item)...)
		}
	}
	return texts
}

// respelt returns the pattern of a text in any case, with any accents and any spacing, or "".
func respelt(text string) string {
	letters := slices.DeleteFunc([]rune(text), isGap)
	if len(letters) == 0 || len(letters) > maxRespeltLength {
		return ""
	}
	var pattern strings.Builder
	for _, letter := range letters {
		pattern.WriteString(gap)
		if forms := letterForms()[folded(letter)]; strings.ContainsRune(forms, letter) {
			pattern.WriteString("[" + forms + "]")
		} else {
			pattern.WriteString(regexp.QuoteMeta(string(letter)))
		}
	}
	return pattern.String() + gap
}

func isGap(r rune) bool {
	return unicode.IsSpace(r) || r == '_' || r == '-' || '\u0300' <= r && r <= '\u036f'
}

// folded returns a letter as keyword search compares it.
func folded(letter rune) string {
	for word := range words.In(string(letter)) {
		return word.Folded
	}
	return ""
}

// letterForms gives the Latin, Greek and Cyrillic letters that fold alike.
var letterForms = sync.OnceValue(func() map[string]string {
	forms := map[string]string{}
	for _, block := range [][2]rune{{'A', '\u024f'}, {'\u0370', '\u04ff'}, {'\u1ea0', '\u1eff'}} {
		for letter := block[0]; letter <= block[1]; letter++ {
			if base := folded(letter); base != "" && unicode.IsLetter(letter) {
				forms[base] += string(letter)
			}
		}
	}
	return forms
})

// mistyped returns the pattern of a text with one letter added, dropped, changed or swapped with the
// next, or "". Digits stay, since another number is another thing and no slip.
func mistyped(text string) string {
	letters := []rune(strings.TrimSpace(text))
	if len(letters) < minMistypedLength || len(letters) > maxMistypedLength {
		return ""
	}
	const other = "[^0-9]"
	literal := func(runes ...rune) string { return regexp.QuoteMeta(string(runes)) }
	slips := []string{literal(letters...) + other}
	for i, letter := range letters {
		if unicode.IsDigit(letter) {
			continue
		}
		before := literal(letters[:i]...)
		after := literal(letters[i+1:]...)
		slips = append(slips, before+other+"?"+literal(letter)+"?"+after)
		if i+1 < len(letters) && !unicode.IsDigit(letters[i+1]) {
			slips = append(slips, before+literal(letters[i+1], letter)+literal(letters[i+2:]...))
		}
	}
	return strings.Join(slips, "|")
}
