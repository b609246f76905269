package security

import (
	"errors"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

const (
	maxRegexLength  = 256
	maxRegexOptions = 8
)

func (p whereParser) regex(path Path, pattern, options gjson.Result) (Filter, error) {
	switch {
	case pattern.Type != gjson.String:
		return nil, Errorf(InvalidQuery, "$regex on %s takes a string.", path)
	case options.Exists() && !p.isRegexOptions(options):
		return nil, Errorf(SecurityBlocked,
			"$options takes up to %d of the letters i, m, s and x, and in a policy not s.", maxRegexOptions)
	case utf8.RuneCountInString(pattern.Str) > maxRegexLength:
		return nil, Errorf(SecurityBlocked, "$regex is longer than %d characters. Shorten it, or use $in.",
			maxRegexLength)
	case !mayHoldText(path):
		return nil, Errorf(InvalidQuery, "$regex applies to strings, and %s is a %s.", path, path.Field.Type)
	}
	regex := Regex{Pattern: pattern.Str, Options: options.Str}
	if err := checkRegexSyntax(regex); err != nil {
		return nil, err
	}
	if err := p.spendPattern(regex); err != nil {
		return nil, err
	}
	if p.byOperator {
		compiled, err := regex.compile()
		if err != nil {
			return nil, Errorf(InvalidQuery,
				"A $regex in a policy filter must be in RE2 syntax, without the x option: %v.", err)
		}
		regex.compiled = compiled
	}
	return Condition{path, Matches, []Value{regex}}, nil
}

// spendPattern refuses a pattern that could take very long. An operator's is held only to the plainest rule.
func (p whereParser) spendPattern(regex Regex) error {
	var err error
	if !p.byOperator {
		err = p.spent.patterns.Spend(regex.Pattern, regex.Options)
		if err == nil {
			return nil
		}
	}
	if nestsQuantifiers(regex.Pattern, strings.Contains(regex.Options, "x")) {
		return fault.LimitQueryCost.Errorf(SecurityBlocked,
			"$regex repeats a group that itself holds + or *, which can take very long. Drop one of the two.")
	}
	return err
}

func (p whereParser) isRegexOptions(options gjson.Result) bool {
	if options.Type != gjson.String || len(options.Str) > maxRegexOptions {
		return false
	}
	if p.byOperator {
		return strings.Trim(options.Str, "imx") == ""
	}
	return strings.Trim(options.Str, "imsx") == ""
}

func mayHoldText(path Path) bool {
	switch path.Field.Type {
	case TypeString, TypeArray, "":
		return true
	}
	return len(path.Inside) > 0
}

// mistakesInPCRE are the complaints of Go's parser that MongoDB shares. The rest are features
// that Go lacks, such as look-ahead.
var mistakesInPCRE = []syntax.ErrorCode{
	syntax.ErrMissingBracket, syntax.ErrMissingParen, syntax.ErrUnexpectedParen,
	syntax.ErrTrailingBackslash, syntax.ErrMissingRepeatArgument, syntax.ErrInvalidCharRange,
}

func checkRegexSyntax(regex Regex) error {
	if strings.ContainsRune(regex.Pattern, 0) {
		return Errorf(InvalidQuery, `$regex cannot hold a NUL character. Write \x00.`)
	}
	_, err := syntax.Parse(regex.Pattern, syntax.Perl)
	mistake, ok := errors.AsType[*syntax.Error](err)
	if ok && slices.Contains(mistakesInPCRE, mistake.Code) {
		return Errorf(InvalidQuery,
			"$regex is malformed: %s. Put a backslash before punctuation that is meant literally.", mistake.Code)
	}
	return nil
}

// literalRuns are the parts of a pattern in which brackets and quantifiers mean nothing:
// quoted runs, escapes, character classes and comments.
var literalRuns = regexp.MustCompile(`(?s)\\Q.*?(?:\\E|$)|\\c.|\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]\\])*\]|\(\?#[^)]*\)`)

// ignoredRuns are what extended mode skips.
var ignoredRuns = regexp.MustCompile(`\s+|#[^\n]*`)

// nestsQuantifiers reports whether a repeated group holds an unbounded quantifier, as (a+)+ does.
func nestsQuantifiers(pattern string, extended bool) bool {
	pattern = literalRuns.ReplaceAllStringFunc(pattern, func(run string) string {
		if strings.HasPrefix(run, "(?#") || run == `\Q\E` {
			return ""
		}
		return "c"
	})
	// Extended mode can be switched on inside the pattern too, so then it is read both ways.
	if extended || strings.Contains(pattern, "(?") {
		return hasNestedRepeat(pattern) || hasNestedRepeat(ignoredRuns.ReplaceAllString(pattern, ""))
	}
	return hasNestedRepeat(pattern)
}

func hasNestedRepeat(pattern string) bool {
	// unbounded says, for each open group, whether it holds an unbounded quantifier so far.
	unbounded := []bool{false}
	for i := range len(pattern) {
		top := len(unbounded) - 1
		rest := pattern[i:]
		switch {
		case rest[0] == '(':
			unbounded = append(unbounded, false)
		case rest[0] == '+' || rest[0] == '*' || strings.HasPrefix(rest, ",}"):
			unbounded[top] = true
		case rest[0] == ')' && top > 0:
			if unbounded[top] && len(rest) > 1 && strings.IndexByte("+*{", rest[1]) >= 0 {
				return true
			}
			unbounded[top-1] = unbounded[top-1] || unbounded[top]
			unbounded = unbounded[:top]
		}
	}
	return false
}
