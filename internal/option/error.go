// Package option holds the rules that configuration must meet, and the error that says which option
// broke one. The handler and the Go API both apply these rules, so each is written once. It reads
// neither the environment nor the network, and no error repeats a value that may be a secret.
package option

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

// Messages that several options share.
const (
	Required   = "is required"
	EmptyList  = "is an empty list, which would narrow nothing: name something, or leave it out"
	NeedsMongo = "needs the handler's mongo_uri"
)

// Error says which option a mistake is in.
type Error struct {
	// Option is its name, and its first argument if it can be repeated, as in "agent support".
	Option string
	// Err is another Error where the mistake is inside this option's block.
	Err error
}

// Error names the option once, even if the message begins with it.
func (e *Error) Error() string {
	message := e.Err.Error()
	if strings.HasPrefix(message, e.Option+":") || strings.HasPrefix(message, e.Option+" ") {
		return message
	}
	return e.Option + ": " + message
}

// Unwrap returns the mistake.
func (e *Error) Unwrap() error { return e.Err }

// In places err in an option. It returns nil if err is nil.
func In(option string, err error) error {
	if err == nil {
		return nil
	}
	return &Error{Option: option, Err: err}
}

// Path returns the options that err is in, from the outermost to the innermost.
func Path(err error) []string {
	var path []string
	for {
		inner, ok := errors.AsType[*Error](err)
		if !ok {
			return path
		}
		path = append(path, inner.Option)
		err = inner.Err
	}
}

// FailIf returns the message as an error in the option, or nil if there is no mistake.
func FailIf(mistaken bool, option, message string) error {
	if !mistaken {
		return nil
	}
	return In(option, errors.New(message))
}

// First returns the first of several checks that failed. All of them have run by then, so none may
// have an effect or rely on another's success.
func First(results ...error) error {
	for _, err := range results {
		if err != nil {
			return err
		}
	}
	return nil
}

// NotOneOf lists the valid words. It does not repeat the word, which may be a misplaced secret.
func NotOneOf(what, word string, valid []string) error {
	return fmt.Errorf("the %s must be one of %s.%s", what, strings.Join(valid, ", "), names.DidYouMean(word, valid))
}

// AllAmong refuses the first word that is not valid.
func AllAmong[S ~string](what string, words []S, valid []string) error {
	for _, word := range words {
		if !slices.Contains(valid, string(word)) {
			return NotOneOf(what, string(word), valid)
		}
	}
	return nil
}
