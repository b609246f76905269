package caddymodule

import (
	"maps"
	"slices"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/internal/option"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/admit"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// A reader takes the placeholders out of options. It keeps the first mistake that it meets, so that
// a whole block can be read before anything is checked.
type reader struct {
	// draft leaves {env.X} and {file.X} unread, since "caddy adapt" may not have them.
	draft bool
	err   error
}

// block returns a reader for the options inside another, whose mistakes need that option's name.
func (r *reader) block() *reader { return &reader{draft: r.draft} }

// fail records a mistake, unless err is nil.
func (r *reader) fail(err error) {
	if r.err == nil {
		r.err = err
	}
}

// fixed reads an option that takes {env.X} and {file.X}, and may be left out.
func (r *reader) fixed(name, text string) string {
	if text == "" {
		return ""
	}
	return r.nonEmpty(name, text)
}

func (r *reader) nonEmpty(name, text string) string {
	if r.draft {
		r.fail(option.In(name, checkFixed(text)))
		return text
	}
	value, err := loadFixed(text)
	r.fail(option.In(name, err))
	return value
}

// fixedList keeps an empty list apart from one that was left out.
func (r *reader) fixedList(name string, texts []string) []string {
	values := slices.Clone(texts)
	for i, text := range texts {
		values[i] = r.nonEmpty(name, text)
	}
	return values
}

// checked is fixed for an option of a built-in module, which also checks the value once it is known.
func (r *reader) checked(name, text string, check func(string) error) string {
	value := r.fixed(name, text)
	unread := r.draft && hasPlaceholder(text)
	if value != "" && !unread {
		r.fail(option.In(name, check(value)))
	}
	return value
}

// value reads an option that takes a request's placeholders too.
func (r *reader) value(name, text string) admit.Value {
	value := admit.Value{Written: text}
	if r.draft {
		_, err := parseTemplate(text)
		r.fail(option.In(name, err))
		return value
	}
	t, err := loadTemplate(text)
	r.fail(option.In(name, err))
	if t.perRequest() {
		value.FromRequest = t.expand
	} else {
		value.Fixed = t.expand(nil)
	}
	return value
}

// valueOrUser is value for an option that may be the user's id. That is known only once the caller is
// admitted, so here it comes out empty.
func (r *reader) valueOrUser(name, text string) admit.Value {
	const partOfText = security.UserIDPlaceholder + " must be the whole value, with no text around it"
	if !strings.Contains(text, security.UserIDPlaceholder) {
		return r.value(name, text)
	}
	r.fail(option.FailIf(text != security.UserIDPlaceholder, name, partOfText))
	return admit.Value{Written: text}
}

// policy refuses placeholders in the classes' JSON, which would be taken literally.
func (r *reader) policy(policy security.Policy) security.Policy {
	const inACL = "takes no placeholder: the key currentUser stands for the creator"
	for _, name := range slices.Sorted(maps.Keys(policy.Classes)) {
		class := policy.Classes[name]
		r.fail(option.In("class "+name, option.First(
			option.FailIf(placeholderInJSON.Match(class.CreateACL), "create_acl", inACL),
			option.In("canonical_filter", checkNoPlaceholder(class.CanonicalFilter)),
		)))
	}
	return policy
}
