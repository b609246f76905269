// Package inspect answers an operator's questions about a live app: what configuration to start
// from, whether one fits the app, and what it lets a caller reach. It asks through the Endpoint
// that would serve, and builds no client of its own. It prints no key or token. Only [Call], which
// runs a tool, can change the app or show the value of a row.
package inspect

import (
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

// explain words an error for a sentence to the operator. That is its [fault.Cause], except where
// the message says more: the cause of a refusal by Parse Server is only its number, and that of a
// timeout only the context's.
func explain(err error) string {
	text := fault.Cause(err).Error()
	if known, ok := errors.AsType[*fault.Error](err); ok {
		if known.Code == fault.ParseError || known.Code == fault.Timeout {
			text = err.Error()
		}
	}
	return strings.TrimSuffix(text, ".")
}

// printable keeps text from the app's source from ending a line, or steering a terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return unicode.ReplacementChar
	}, text)
}

// refusedByParse reports whether Parse Server answered with an error code of its own.
func refusedByParse(err error) bool {
	return err != nil && fault.AsError(err).Code == fault.ParseError
}

// count is like "1 row" and "2 rows".
func count(n int, noun string) string {
	switch {
	case n == 1:
		return "1 " + noun
	case strings.HasSuffix(noun, "s"):
		return fmt.Sprintf("%d %ses", n, noun)
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

const maxExamples = 3

// examples lists the first few names.
func examples(names []string) string {
	if len(names) > maxExamples {
		return strings.Join(names[:maxExamples], ", ") + " and others"
	}
	return strings.Join(names, ", ")
}

// each returns the text of each value.
func each[T any](values []T, text func(T) string) []string {
	texts := make([]string, len(values))
	for i, value := range values {
		texts[i] = text(value)
	}
	return texts
}
