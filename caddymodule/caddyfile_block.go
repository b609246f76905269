package caddymodule

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/internal/option"
)

// A grammar is the options of a block that fills a T, by name.
type grammar[T any] map[string]syntax[T]

// A syntax is how one option is written and read.
type syntax[T any] struct {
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

func hasLine(err error) bool {
	_, found := errors.AsType[lineError](err)
	return found
}

// wrap adds the line of the innermost option that err names.
func (p *position) wrap(err error) error {
	if err == nil || hasLine(err) {
		return err
	}
	for _, name := range option.Path(err) {
		if p.inside[name] == nil {
			break
		}
		p = p.inside[name]
	}
	d := caddyfile.NewDispenser([]caddyfile.Token{p.token})
	d.Next()
	return lineError{d.WrapErr(err)}
}

// parseBlock fills target from the block that follows parent's arguments.
func (table grammar[T]) parseBlock(parent *line, target *T) error {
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

// parseModule fills target from the block of a built-in module, at whose kind d is about to stand.
// The mistake that check then finds is given its line.
func (table grammar[T]) parseModule(d *caddyfile.Dispenser, target *T, check func(*reader) error) error {
	d.Next()
	l := newLine(d)
	if _, err := readArgs(d, "{…}"); err != nil {
		return err
	}
	if err := table.parseBlock(l, target); err != nil {
		return err
	}
	return l.where.wrap(check(&reader{draft: true}))
}

func (table grammar[T]) parseLine(l *line, block *position, target *T) (err error) {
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
	l.args, err = readArgs(l.Dispenser, opt.usage)
	if err != nil {
		return lineError{err}
	}
	id := name
	if opt.repeat != once && len(l.args) > 0 {
		id += " " + l.args[0]
	}
	if first := block.inside[id]; first != nil && opt.repeat != freely {
		return fmt.Errorf("%s is already set on line %d", id, first.token.Line)
	}
	block.inside[name] = l.where
	block.inside[id] = l.where

	err = opt.parse(target, l)
	if hasLine(err) {
		return err
	}
	return option.In(id, err)
}

// readArgs reads the arguments after the current token and holds them to usage. It never repeats
// one in an error, since it may be a secret.
func readArgs(d *caddyfile.Dispenser, usage string) ([]string, error) {
	name := d.Val()
	args := d.RemainingArgs()
	arguments, _, takesBlock := strings.Cut(usage, "{")
	words := strings.Fields(arguments)
	least := 0
	for _, word := range words {
		if !strings.HasPrefix(word, "[") {
			least++
		}
	}
	form := strings.TrimSpace(name + " " + usage)

	switch {
	case len(args) < least:
		return nil, d.Errf("too few arguments: write %s", form)
	case len(args) > len(words) && !strings.Contains(arguments, "..."):
		return nil, d.Errf("too many arguments: write %s, with `backticks` around a value that has spaces", form)
	case slices.ContainsFunc(args, func(arg string) bool { return strings.TrimSpace(arg) == "" }):
		return nil, d.Errf("an argument is empty: write %s", form)
	case takesBlock:
		return args, nil
	}
	hasBlock := d.NextBlock(d.Nesting())
	if hasBlock {
		d.Prev()
		return nil, d.Errf("unexpected block: write %s", form)
	}
	return args, nil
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

// arg returns the argument at position i, or "" if there is none.
func (l *line) arg(i int) string {
	if i >= len(l.args) {
		return ""
	}
	return l.args[i]
}

// noArguments gives a module that has no options its Caddyfile form.
type noArguments struct{}

// UnmarshalCaddyfile accepts the kind alone.
func (noArguments) UnmarshalCaddyfile(d *caddyfile.Dispenser) error {
	d.Next()
	_, err := readArgs(d, "")
	return err
}
