package parse

import (
	"regexp"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// regexTokens finds quoted runs, escapes, character classes and dots.
var regexTokens = regexp.MustCompile(`(?s)\\Q.*?(?:\\E|$)|\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]\\])*\]|\.`)

// postgresTokens gives PostgreSQL's spelling of what means something else there.
var postgresTokens = map[string]string{`.`: `[^\n]`, `\b`: `\y`, `\B`: `\Y`, `\z`: `\Z`}

// byCodePoint spells the characters that the adapter's own escaping would alter.
var byCodePoint = strings.NewReplacer(`\\`, `\u005c`, `\'`, `\u0027`, `'`, `\u0027`)

// adaptRegex rewrites a pattern from MongoDB's dialect into PostgreSQL's.
func adaptRegex(c security.Condition, regex security.Regex) security.Filter {
	pattern := regexTokens.ReplaceAllStringFunc(regex.Pattern, func(token string) string {
		if token == "." && strings.Contains(regex.Options, "s") {
			// There a dot matches a line break anyway.
			return token
		}
		return adaptToken(token)
	})
	pattern = byCodePoint.Replace(pattern)
	if pattern == "" {
		return notNull(c.Path)
	}
	if strings.Contains(regex.Options, "m") {
		pattern = "(?w)" + pattern // The adapter ignores the option.
	}
	regex.Pattern = pattern
	return compare(c.Path, security.Matches, regex)
}

func adaptToken(token string) string {
	if literal, quoted := strings.CutPrefix(token, `\Q`); quoted {
		escaped := regexp.QuoteMeta(strings.TrimSuffix(literal, `\E`))
		return strings.ReplaceAll(escaped, " ", `\u0020`)
	}
	if spelling, differs := postgresTokens[token]; differs {
		return spelling
	}
	return token
}
