package caddymodule

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

// options is the grammar of a block that fills a T.
type options[T any] map[string]option[T]

type option[T any] struct {
	// usage is what follows the name, and is enforced: <required> [<optional>] <many>... {block}.
	usage  string
	repeat repetition
	parse  func(*T, *line) error
}

type repetition int

const (
	once    repetition = iota
	perName            // once for each first argument
	freely
)

// A line is one option as written. Its Dispenser stands before the block, if there is one.
type line struct {
	*caddyfile.Dispenser
	args  []string
	where *position
}

// A position is where an option was written, and the options in its block.
type position struct {
	token  caddyfile.Token
	inside map[string]*position // by name, and by name and first argument
}

func newLine(d *caddyfile.Dispenser) *line {
	return &line{Dispenser: d, where: &position{token: d.Token(), inside: map[string]*position{}}}
}

// A lineError already names its line.
type lineError struct{ error }

// wrap adds the line of the innermost option that err names.
func (p *position) wrap(err error) error {
	if _, done := errors.AsType[lineError](err); done || err == nil {
		return err
	}
	for inner, ok := errors.AsType[*optionError](err); ok && p.inside[inner.option] != nil; {
		p = p.inside[inner.option]
		inner, ok = errors.AsType[*optionError](inner.err)
	}
	d := caddyfile.NewDispenser([]caddyfile.Token{p.token})
	d.Next()
	return lineError{d.WrapErr(err)}
}

// parseBlock fills target from the block that follows parent's arguments.
func (table options[T]) parseBlock(parent *line, target *T) error {
	for nesting := parent.Nesting(); parent.NextBlock(nesting); {
		d := parent.NewFromNextSegment()
		d.Next()
		l := newLine(d)
		if err := table.parseLine(l, parent.where, target); err != nil {
			return l.where.wrap(err)
		}
	}
	return nil
}

func (table options[T]) parseLine(l *line, block *position, target *T) (err error) {
	name := l.Val()
	opt, known := table[name]
	if !known {
		valid := slices.Sorted(maps.Keys(table))
		hint := names.DidYouMean(name, valid)
		if hint == "" {
			hint = " The options here are " + strings.Join(valid, ", ")
		}
		return fmt.Errorf("unknown option %s.%s", names.Quote(name), hint)
	}
	if l.args, err = readArgs(l.Dispenser, opt.usage); err != nil {
		return lineError{err}
	}
	id := name
	if opt.repeat != once && len(l.args) > 0 {
		id += " " + l.args[0]
	}
	if first := block.inside[id]; first != nil && opt.repeat != freely {
		return fmt.Errorf("%s is already set on line %d", id, first.token.Line)
	}
	block.inside[name], block.inside[id] = l.where, l.where

	err = opt.parse(target, l)
	if _, done := errors.AsType[lineError](err); done {
		return err
	}
	return inOption(id, err)
}

// readArgs reads the arguments after the current token and holds them to usage. It never repeats
// one in an error, since it may be a secret.
func readArgs(d *caddyfile.Dispenser, usage string) ([]string, error) {
	name, args := d.Val(), d.RemainingArgs()
	grammar, _, takesBlock := strings.Cut(usage, "{")
	words := strings.Fields(grammar)
	least := len(slices.DeleteFunc(slices.Clone(words), func(word string) bool { return word[0] == '[' }))
	form := strings.TrimSpace(name + " " + usage)

	switch {
	case len(args) < least:
		return nil, d.Errf("too few arguments: write %s", form)
	case len(args) > len(words) && !strings.Contains(grammar, "..."):
		return nil, d.Errf("too many arguments: write %s, with `backticks` around a value that has spaces", form)
	case slices.ContainsFunc(args, func(arg string) bool { return strings.TrimSpace(arg) == "" }):
		return nil, d.Errf("an argument is empty: write %s", form)
	case !takesBlock && d.NextBlock(d.Nesting()):
		d.Prev()
		return nil, d.Errf("unexpected block: write %s", form)
	}
	return args, nil
}

// text is an option that sets a string.
func text[T any](usage string, field func(*T) *string) option[T] {
	return option[T]{usage, once, func(target *T, l *line) error {
		*field(target) = l.args[0]
		return nil
	}}
}

// list is an option that sets a list of strings.
func list[T any](usage string, field func(*T) *[]string) option[T] {
	return option[T]{usage, once, func(target *T, l *line) error {
		*field(target) = l.args
		return nil
	}}
}

// number is an option that sets a positive int.
func number[T any](field func(*T) *int) option[T] {
	return option[T]{"<number>", once, func(target *T, l *line) (err error) {
		*field(target), err = parsePositive(l.args[0])
		return err
	}}
}

// rateLimit is the rate_limit option.
func rateLimit[T any](field func(*T) **RateLimit) option[T] {
	return option[T]{"<calls>|off [<window>]", once, func(target *T, l *line) (err error) {
		limit := &RateLimit{Off: slices.Equal(l.args, []string{"off"})}
		*field(target) = limit
		switch {
		case limit.Off:
			return nil
		case len(l.args) == 1:
			return errors.New("write calls and a window, such as 60 1m, or else off")
		}
		if limit.Calls, err = parsePositive(l.args[0]); err == nil {
			limit.Window, err = parseDuration(l.args[1])
		}
		return err
	}}
}

func parsePositive(text string) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n <= 0 {
		return 0, fmt.Errorf("%s is not a positive whole number in plain digits", names.Quote(text))
	}
	return n, nil
}

func parseDuration(text string) (caddy.Duration, error) {
	d, err := caddy.ParseDuration(text)
	if err != nil || d < 0 {
		return 0, fmt.Errorf("%s is not a duration such as 30s, 5m or 1h", names.Quote(text))
	}
	return caddy.Duration(d), nil
}

// put sets a key of a map that may be nil.
func put[V any](m *map[string]V, key string, value V) {
	if *m == nil {
		*m = map[string]V{}
	}
	(*m)[key] = value
}

// from returns the arguments from position i on, or nil if there are none.
func (l *line) from(i int) []string { return append([]string(nil), l.args[i:]...) }
